/* SPDX-License-Identifier: Apache-2.0 */
/* What the mstx probe sends to its other half, for the domains that need books to be kept. */
#ifndef MS_MSTX_PROTOCOL_H
#define MS_MSTX_PROTOCOL_H

#include <memscope/types.h>

#define WORKSPACE_DOMAIN "ptaWorkspace"
#define ATB_DOMAIN "atb"

enum mstx_change {
    MSTX_HEAP,          /* handle, device, address, size */
    MSTX_HEAP_END,      /* handle */
    MSTX_REGION,        /* handle, heap, device, address, size */
    MSTX_REGION_END,    /* handle */
    MSTX_REGION_END_AT, /* address */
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

#endif
