/* SPDX-License-Identifier: Apache-2.0 */
/* Which pool the report is about. */
#include "ledger/ledger.h"

#include <string.h>

/* Any interpreter has some heap, so it must be this much larger to beat a framework's pool. */
#define FRAMEWORK_BONUS_BYTES (UINT64_C(16) << 20)
/* A caching pool is chosen if its blocks, or its footprint, reach 1/N of the system pool. */
#define BLOCKS_DIVISOR 4
#define FOOTPRINT_DIVISOR 2

struct candidate {
    const ms_pool *pool;
    uint64_t weight;
};

/* Runs for each allocation. With a literal name, the compiler inlines the comparison. */
static inline bool is_named(const ms_pool *pool, const char *name)
{
    const ms_name *own = pool->allocator->name;
    return own->length == strlen(name) && memcmp(own->text, name, strlen(name)) == 0;
}

bool ms_pool_holds_tensors(const ms_pool *pool)
{
    return is_named(pool, "PTA") || is_named(pool, "TORCH") || is_named(pool, "MINDSPORE");
}

bool ms_pool_is_address_space(const ms_pool *pool)
{
    if (!is_named(pool, "MMAP"))
        return false;
    for (const ms_pool *heap = pool->process->pools; heap; heap = heap->next)
        if (is_named(heap, "HEAP"))
            return heap->sampled;
    return true;
}

bool ms_stack_is_import(const ms_stack *stack)
{
    if (!stack || !(stack->frame->flags & MS_FRAME_PYTHON))
        return false;
    for (; stack && stack->frame->flags & MS_FRAME_LIBRARY; stack = stack->caller)
        if (stack->frame->file && ms_starts_with(stack->frame->file->text, "<frozen importlib."))
            return true;
    return false;
}

/* A mapping may be mere address space. It cannot hold what the process never had resident. */
static uint64_t room_for_mappings(const ms_pool *mappings)
{
    uint64_t room = ms_state_of(mappings->process)->peak_resident_bytes ?: UINT64_MAX;
    for (const ms_pool *pool = mappings->process->pools; pool; pool = pool->next)
        if (pool != mappings && pool->device == MS_CPU && pool->allocator->level == MS_LEVEL_SYSTEM)
            room -= pool->peak_bytes < room ? pool->peak_bytes : room;
    return room;
}

static uint64_t weight_of(const ms_pool *pool)
{
    if (pool->device != MS_CPU)
        return pool->peak_bytes;
    if (!is_named(pool, "HEAP") && !is_named(pool, "PYTHON") && !is_named(pool, "MMAP"))
        return pool->peak_bytes + FRAMEWORK_BONUS_BYTES;
    uint64_t weight = pool->peak_bytes;
    /* Imports cannot be told from the rest of what came before the capture window. */
    for (const ms_site *site = pool->sites; site; site = site->next)
        if (ms_site_peak_bytes(site) && (site->hidden || ms_stack_is_import(site->stack)))
            weight -= ms_site_peak_bytes(site);
    uint64_t room = is_named(pool, "MMAP") ? room_for_mappings(pool) : UINT64_MAX;
    return weight < room ? weight : room;
}

static void consider(struct candidate *best, const ms_pool *pool)
{
    uint64_t weight = weight_of(pool);
    if (!best->pool ||
        (MS_ORDER(best->weight, weight) ?: ms_pools_highest_first(&pool, &best->pool)) < 0)
        *best = (struct candidate){pool, weight};
}

/* Accelerators, then the host, then pools that name no device. */
static uint32_t device_priority(ms_device device)
{
    return ms_device_is_accelerator(device) ? MS_DEVICE_CPU + 1 : MS_DEVICE_TYPE(device);
}

static const ms_pool *higher_pool(const ms_pool *known, const ms_pool *pool)
{
    if (!known)
        return pool;
    int order = MS_ORDER(device_priority(known->device), device_priority(pool->device))
                    ?: ms_pools_highest_first(&pool, &known);
    return order < 0 ? pool : known;
}

static bool is_wanted(const ms_pool *pool, ms_device device)
{
    return pool->allocations && (!device || pool->device == device);
}

const ms_pool *ms_main_pool(ms_instance *self, const ms_process *process, ms_device device)
{
    const ms_process *first = process ?: ms_processes(self);
    const ms_process *end = process ? process->next : NULL;
    const ms_pool *top = NULL;
    for (const ms_process *at = first; at != end; at = at->next)
        for (const ms_pool *pool = at->pools; pool; pool = pool->next)
            top = is_wanted(pool, device) ? higher_pool(top, pool) : top;
    struct candidate best[MS_LEVEL_FOREIGN + 1] = {0};
    for (const ms_process *at = first; top && at != end; at = at->next)
        for (const ms_pool *pool = at->pools; pool; pool = pool->next)
            if (is_wanted(pool, device) &&
                MS_DEVICE_TYPE(pool->device) == MS_DEVICE_TYPE(top->device))
                consider(&best[pool->allocator->level], pool);
    /* Tensors say more than the segments that they lie in, unless most bytes are elsewhere. */
    const struct candidate *system = &best[MS_LEVEL_SYSTEM];
    const ms_pool *caching = best[MS_LEVEL_POOL].pool;
    if (caching && (best[MS_LEVEL_POOL].weight >= system->weight / BLOCKS_DIVISOR ||
                    ms_pool_state(caching)->peak_footprint >= system->weight / FOOTPRINT_DIVISOR))
        return caching;
    return system->pool ?: best[MS_LEVEL_NESTED].pool ?: best[MS_LEVEL_FOREIGN].pool;
}
