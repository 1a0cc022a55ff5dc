/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of the acl probe share. */
#ifndef MS_ACL_PROBE_H
#define MS_ACL_PROBE_H

#include "../ascend/hook.h"
#include "protocol.h"

extern ms_probe_pool device_pool, host_pool;

#define HAL_OUT_OF_MEMORY 6

/* The physical memory that the thread has created since it last mapped or released any. */
struct unmapped {
    uint64_t bytes;
    uint64_t first_sequence;
};

extern THREAD_LOCAL struct unmapped unmapped;

/* For each answer of the driver to a request for memory. */
void note_refusal(ms_device device, uint32_t module, uint64_t size);

static inline void note_answer(int result, ms_device device, uint32_t module, uint64_t size)
{
    if (result == HAL_OUT_OF_MEMORY)
        note_refusal(device, module, size);
    else if (ascend_thread.refusal.device == device)
        ascend_thread.refusal.report = NULL;
}

/* For the few driver calls that name no device: the one that the process last took memory on. */
ms_device latest_device(void);

#endif
