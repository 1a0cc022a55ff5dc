/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The events of a framework's caching allocator. PyTorch's allocators tell a block's size in their
 * report, and the rest in a trace entry that comes just before it on the same thread.
 */
#ifndef MS_ASCEND_CACHING_H
#define MS_ASCEND_CACHING_H

#include "ascend.h"

struct caching_pool {
    ms_probe_pool pool;
    uint64_t reserved[ASCEND_MAX_DEVICES]; /* as last sent; written under the allocator's lock */
    /* For an allocator with no trace, or NULL: fills in `caching_trace` as well as it can. */
    void (*_Atomic trace_request)(uint64_t address);
};

/* torch_npu's. The mstx source sends its blocks, and the torch source its trace and failures. */
MS_API struct caching_pool caching_pta;

/* What the trace has said of the block that the thread is about to report. */
struct caching_trace {
    uint64_t allocated; /* its address, or 0 */
    uint64_t requested_size;
    uint64_t stream;
    ms_key labels;
    uint64_t pending; /* the address of a block whose free has not completed, or 0 */
};

MS_API THREAD_LOCAL struct caching_trace caching_trace;

static inline bool caching_has_reported(const struct caching_pool *pool)
{
    return __atomic_load_n(&pool->pool.key, __ATOMIC_RELAXED);
}

static inline uint64_t *caching_reserved(struct caching_pool *pool, ms_device device)
{
    return &pool->reserved[MS_DEVICE_NUMBER(device) % ASCEND_MAX_DEVICES];
}

/* Sends the total only if it has changed. */
MS_API void caching_set_reserved(struct caching_pool *pool, ms_device device, uint64_t total);
MS_API void caching_alloc(struct caching_pool *pool, ms_device device, uint64_t address,
                          uint64_t size);
MS_API void caching_release(struct caching_pool *pool, uint64_t address);

#endif
