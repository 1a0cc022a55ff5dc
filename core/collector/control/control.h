/* SPDX-License-Identifier: Apache-2.0 */
/* The collector's side of ms_probe_request(). */
#ifndef MS_CONTROL_CONTROL_H
#define MS_CONTROL_CONTROL_H

#include "host/host.h"

/* Returns whether it agreed. `*reply` stays NULL or gets text that the caller frees. */
bool ms_control_handle(struct ms_host *host, ms_process *process, const char *request,
                       char **reply);
/* The process that asks is in another shard: does only what concerns the folder and the plugins. */
ms_refusal ms_control_apply_to_run(struct ms_host *host, const char *request);

#endif
