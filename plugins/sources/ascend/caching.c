/* SPDX-License-Identifier: Apache-2.0 */
#include "caching.h"

#include <memscope/caller.h>

struct caching_pool caching_pta = {{.name = "PTA", .level = MS_LEVEL_POOL}};
THREAD_LOCAL struct caching_trace caching_trace;

void caching_set_reserved(struct caching_pool *pool, ms_device device, uint64_t total)
{
    uint64_t *sent = caching_reserved(pool, device);
    if (__atomic_load_n(sent, __ATOMIC_RELAXED) == total)
        return;
    __atomic_store_n(sent, total, __ATOMIC_RELAXED);
    ms_probe_emit(&(ms_probe_event){
        .kind = MS_POOL_SIZE, .pool = &pool->pool, .device = device, .size = total});
}

void caching_alloc(struct caching_pool *pool, ms_device device, uint64_t address, uint64_t size)
{
    if (pool->trace_request)
        pool->trace_request(address);
    if (caching_trace.allocated != address)
        return ms_probe_alloc(&pool->pool, device, address, size, ms_probe_module_labels());
    caching_trace.allocated = 0;
    ms_probe_emit(&(ms_probe_event){.kind = MS_ALLOC,
                                    .pool = &pool->pool,
                                    .device = device,
                                    .address = address,
                                    .size = size,
                                    .value = caching_trace.requested_size,
                                    .stream = caching_trace.stream,
                                    .labels = caching_trace.labels ?: ms_probe_module_labels()});
}

void caching_release(struct caching_pool *pool, uint64_t address)
{
    if (caching_trace.pending != address)
        return ms_probe_free(&pool->pool, address);
    caching_trace.pending = 0;
    ms_probe_emit(&(ms_probe_event){
        .kind = MS_FREE, .flags = MS_EVENT_PENDING, .pool = &pool->pool, .address = address});
}
