/* SPDX-License-Identifier: Apache-2.0 */
/* The memory calls of mstx. A domain and every handle is an opaque word to the client. */
#ifndef MS_MSTX_PROBE_H
#define MS_MSTX_PROBE_H

#include "../ascend/caching.h"
#include "protocol.h"

extern struct caching_pool mindspore_pool;
extern ms_device mindspore_device; /* 0 until that pool has reported a block */

struct range {
    uint32_t device;
    uint64_t address;
    uint64_t size;
};

/* torch_npu and MindSpore leave all but `range`, `count` and `ranges` of these uninitialised. */
struct heap {
    int usage;
    int type;
    const struct range *range;
};

struct regions {
    uint64_t heap;
    int type;
    size_t count;
    const struct range *ranges;
    uint64_t *handles;
};

struct reference {
    enum { BY_ADDRESS, BY_HANDLE } kind;
    uint64_t value;
};

struct references {
    size_t count;
    const struct reference *items;
};

/* To mstx.c. The default domain is 0. */
void send_message(uintptr_t domain, struct mstx_message message);

uintptr_t create_domain(const char *name);
uint64_t register_heap(uintptr_t domain, const struct heap *heap);
void unregister_heap(uintptr_t domain, uint64_t heap);
void register_regions(uintptr_t domain, const struct regions *regions);
void unregister_regions(uintptr_t domain, const struct references *references);

#endif
