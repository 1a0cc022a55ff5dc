/* SPDX-License-Identifier: Apache-2.0 */
/* The pools of a process. */
#include "ledger/ledger.h"

#include <stdlib.h>

/* Innermost first; memory that belongs to someone else last. */
static int search_rank(uint32_t level)
{
    return level == MS_LEVEL_FOREIGN ? -1 : (int)level;
}

struct ms_family *ms_family_add(struct ms_process_state *process, const ms_allocator *allocator)
{
    struct ms_family **link = &process->families;
    while (*link && search_rank((*link)->level) >= search_rank(allocator->level))
        link = &(*link)->next;
    struct ms_family *family = ms_alloc(1, sizeof *family);
    *family =
        (struct ms_family){.name = allocator->family, .level = allocator->level, .next = *link};
    ms_space_init(&family->space, &process->ledger->store);
    return *link = family;
}

struct ms_pool_state *ms_pool_add(const ms_event *event)
{
    struct ms_process_state *process = ms_state_of(event->process);
    struct ms_pool_state *pool = ms_alloc(1, sizeof *pool);
    pool->public = (ms_pool){.allocator = event->allocator,
                             .process = event->process,
                             .device = event->device,
                             .index = ms_index_take(&process->ledger->folds, MS_PER_POOL,
                                                    &process->ledger->counts.pools),
                             .sampled = event->flags & MS_EVENT_SAMPLED};
    pool->ledger = process->ledger;
    pool->family = ms_family_find(event->process, event->allocator)
                       ?: ms_family_add(process, event->allocator);
    pool->family->sampled |= pool->public.sampled;
    pool->device_use = ms_device_use_of(process, event->device);
    pool->public.device_totals = pool->device_use->totals;
    pool->excluded = !ms_settings_has_device(&process->settings, event->device);
    pool->next = process->pools;
    process->pools = pool;
    if (!pool->excluded) {
        ms_pool **link = &process->public.pools;
        while (*link)
            link = &(*link)->next;
        *link = &pool->public;
    }
    return pool;
}

void ms_pool_set_reserve(ms_pool *pool, uint64_t bytes)
{
    /* The pool does not know that it has lost memory, so its own figure is too high. */
    if (ms_pool_state(pool)->unmapped)
        bytes = pool->segment_bytes;
    pool->reserved_bytes = bytes;
    if (bytes > pool->peak_reserved_bytes)
        pool->peak_reserved_bytes = bytes;
    ms_device_update(ms_pool_state(pool));
}

void ms_pools_drop_blocks(struct ms_process_state *process)
{
    for (struct ms_pool_state *pool = process->pools; pool; pool = pool->next) {
        pool->family = NULL;
        ms_unmapped_drop(pool);
        ms_map_free(&pool->sites, NULL);
        ms_map_free(&pool->segment_pools, NULL);
    }
    while (process->families) {
        struct ms_family *family = process->families;
        process->families = family->next;
        ms_space_free(&family->space);
        free(family);
    }
}

int ms_pools_highest_first(const void *left, const void *right)
{
    const ms_pool *a = *(const ms_pool *const *)left;
    const ms_pool *b = *(const ms_pool *const *)right;
    int order = MS_ORDER(b->peak_bytes, a->peak_bytes);
    order = order ?: MS_ORDER(a->process->rank, b->process->rank);
    order = order ?: MS_ORDER(a->process->position, b->process->position);
    return order ?: MS_ORDER(a->index, b->index);
}
