/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of the acl probe share. */
#ifndef MS_ACL_PROBE_H
#define MS_ACL_PROBE_H

#include "../ascend/hook.h"
#include "protocol.h"

extern ms_probe_pool device_pool, host_pool;

#define HAL_OUT_OF_MEMORY 6

static inline void send_message(struct acl_message message, bool with_stack)
{
    ms_probe_send(ASCEND_KEY("acl"), &message, sizeof(message), with_stack);
}

/* The physical memory that the thread has created since it last mapped or released any. */
struct unmapped {
    uint64_t bytes;
    uint64_t first_sequence;
};

extern THREAD_LOCAL struct unmapped unmapped;

void note_refusal(ms_device device, uint32_t module, uint64_t size);

/* For each answer of the driver to a request for memory. */
static inline void note_answer(int result, ms_device device, uint32_t module, uint64_t size)
{
    if (result == HAL_OUT_OF_MEMORY)
        note_refusal(device, module, size);
    else if (ascend_thread.refusal.device == device)
        ascend_thread.refusal.report = NULL;
}

/* For the few driver calls that name no device: the one that the process last took memory on. */
ms_device latest_device(void);

/* Sends the device's size and free bytes. Not for hooks beneath the runtime. */
void sample_device(ms_device device);
/* That costs a system call, so this asks each device a few times a second at most. */
void sample_device_if_due(ms_device device);

#endif
