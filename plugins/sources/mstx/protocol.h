/* SPDX-License-Identifier: Apache-2.0 */
/* What the mstx probe sends to its other half, for what needs state in the collector. */
#ifndef MS_MSTX_PROTOCOL_H
#define MS_MSTX_PROTOCOL_H

#include <memscope/types.h>

#define WORKSPACE_DOMAIN "ptaWorkspace"
#define ATB_DOMAIN "atb"
#define WORKSPACE_POOL "PTA_WORKSPACE"
#define MINDSPORE_POOL "MINDSPORE"

enum mstx_change {
    MSTX_HEAP,          /* handle, device, address, size */
    MSTX_HEAP_END,      /* handle */
    MSTX_REGION,        /* handle, heap, device, address, size */
    MSTX_REGION_END,    /* handle */
    MSTX_REGION_END_AT, /* address */
    /* MindSpore's pool has given up a request. */
    MSTX_DEVICE_FULL,   /* device, size */
    MSTX_LIMIT_REACHED, /* device, size: without a refusal by the driver */
};

struct mstx_message {
    uint32_t change;
    ms_device device;
    uint64_t domain; /* the key of its name */
    uint64_t handle; /* never used twice in a process */
    uint64_t heap;
    uint64_t address;
    uint64_t size;
};

static inline bool is_failure(const struct mstx_message *message)
{
    return message->change == MSTX_DEVICE_FULL || message->change == MSTX_LIMIT_REACHED;
}

#endif
