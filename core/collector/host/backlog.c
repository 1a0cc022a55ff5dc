/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Allocations and frees are applied by the batch. With many blocks or sites, each event misses the
 * cache several times in a row; a batch lets those misses start some events ahead, and overlap.
 */
#include "host/state.h"

#define STRIDE 6 /* events between two links of a chain of loads */
#define CACHED_OBJECTS 8192

static inline const struct ms_slot *home_slot(const ms_event *event)
{
    const struct ms_family *family = ms_family_find(event->process, event->allocator);
    return family ? &family->space.slots[ms_address_hash(event->address) & family->space.mask]
                  : NULL;
}

/* Starts the first loads of one event, and the second loads of an earlier one. */
static inline __attribute__((always_inline)) void prefetch(struct ms_host *host, size_t at)
{
    struct ms_backlog *backlog = &host->backlog;
    if (at < backlog->count) {
        const ms_event *event = &backlog->events[at];
        __builtin_prefetch(home_slot(event));
        if (event->stack)
            __builtin_prefetch(&((const struct ms_stack_node *)event->stack)->site);
    }
    if (at - STRIDE >= backlog->count)
        return;
    const ms_event *event = &backlog->events[at - STRIDE];
    const struct ms_slot *slot = event->kind == MS_FREE ? home_slot(event) : NULL;
    if (slot && slot->index)
        __builtin_prefetch(ms_store_at(&host->ledger.store, slot->index));
    else if (event->stack)
        __builtin_prefetch(((const struct ms_stack_node *)event->stack)->site);
}

static void apply_all(void *context)
{
    struct ms_host *host = context;
    struct ms_backlog *backlog = &host->backlog;
    bool large = host->ledger.store.last_index > CACHED_OBJECTS ||
                 host->ledger.counts.sites > CACHED_OBJECTS;
    for (size_t at = 0; large && at < (size_t)2 * STRIDE; at++)
        prefetch(host, at);
    while (backlog->applied < backlog->count) {
        if (large)
            prefetch(host, backlog->applied + (size_t)2 * STRIDE);
        ms_event *event = &backlog->events[backlog->applied++];
        ms_admit(host, event);
        (event->kind == MS_ALLOC ? ms_ledger_alloc : ms_ledger_free)(&host->ledger, event);
    }
}

void ms_backlog_apply(struct ms_backlog *backlog)
{
    struct ms_host *host = backlog->host;
    uint32_t calling = atomic_load_explicit(&host->heartbeat->calling, memory_order_relaxed);
    while (!ms_host_guard(host, apply_all, host))
        atomic_store(&host->heartbeat->calling, calling);
    backlog->applied = backlog->count = 0;
}
