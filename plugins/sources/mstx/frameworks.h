/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_MSTX_FRAMEWORKS_H
#define MS_MSTX_FRAMEWORKS_H

#include "protocol.h"

#include <memscope/plugin.h>

/* Takes MSTX_DEVICE_FULL and MSTX_LIMIT_REACHED. */
void publish_mindspore_failure(ms_instance *self, const ms_message *message);

bool is_torch_npu_segment(ms_instance *self, const ms_block *block);
/* For a process that has had such a segment. Says nothing if torch_npu's pools were reported. */
void explain_missing_pool(ms_instance *self, ms_process *process);

#endif
