/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Allocations, frees and accesses are applied by the batch. With many blocks or sites, each event
 * misses the cache several times in a row; a batch lets those misses start early, and overlap.
 */
#include "host/state.h"

#define CACHED_OBJECTS 8192 /* so many blocks or sites fit in the cache, and need no prefetch */

static inline const struct ms_slot *home_slot_in(const struct ms_space *space,
                                                 const ms_event *event)
{
    return &space->slots[ms_address_hash(event->address) & space->mask];
}

static const struct ms_slot no_slot;
static const struct ms_stack_node no_stack;

static inline const struct ms_slot *home_slot(const ms_event *event)
{
    const struct ms_family *family =
        event->allocator ? ms_family_find(event->process, event->allocator) : NULL;
    return family ? home_slot_in(&family->space, event) : &no_slot;
}

/* The event's stack, or `no_stack`. A compiler may turn `?:` into a branch. */
static inline const struct ms_stack_node *stack_node_of(const ms_event *event)
{
    uintptr_t all_ones_if_none = -(uintptr_t)!event->stack;
    return (const void *)((uintptr_t)event->stack | ((uintptr_t)&no_stack & all_ones_if_none));
}

/*
 * Starts the first loads of all events, and then the loads that depend on those. It treats
 * allocations and frees alike, as a processor cannot predict which comes next.
 */
static void prefetch_blocks_and_sites(const struct ms_host *host)
{
    const struct ms_backlog *backlog = &host->backlog;
    const struct ms_slot *slots[MS_BACKLOG_LENGTH];
    const struct ms_stack_node *stacks[MS_BACKLOG_LENGTH];
    for (size_t at = 0; at < backlog->count; at++) {
        const ms_event *event = &backlog->events[at];
        slots[at] = home_slot(event);
        stacks[at] = stack_node_of(event);
        __builtin_prefetch(slots[at]);
        __builtin_prefetch(&stacks[at]->site);
    }
    for (size_t at = 0; at < backlog->count; at++) {
        __builtin_prefetch(ms_store_at(&host->ledger.store, slots[at]->index));
        __builtin_prefetch(stacks[at]->site);
    }
}

static void prefetch_block(const struct ms_ledger *ledger, uint32_t index)
{
    ms_prefetch_bytes(ms_store_at(&ledger->store, index), sizeof(ms_block));
    for (size_t at = 0; at < ledger->folds.tables.count; at++) {
        const struct ms_bound_table *bound = &ledger->folds.tables.items[at];
        const void *entry = bound->key == MS_PER_BLOCK ? ms_bound_entry(bound, index) : NULL;
        if (entry)
            ms_prefetch_bytes(entry, bound->entry_size);
    }
}

/* Loads what the search for each access's block will read, and then what is kept on that block. */
static void prefetch_accesses(const struct ms_host *host)
{
    const struct ms_backlog *backlog = &host->backlog;
    struct ms_sorted_search searches[MS_BACKLOG_LENGTH];
    const struct ms_slot *slots[MS_BACKLOG_LENGTH];
    const struct ms_space *spaces[MS_BACKLOG_LENGTH];
    size_t count = 0;
    for (size_t at = 0; at < backlog->access_count; at++) {
        const ms_event *event = backlog->accesses[at].event;
        const struct ms_family *family = ms_state_of(event->process)->families;
        while (family && (family->sampled || event->address < family->space.lowest ||
                          event->address > family->space.highest_end))
            family = family->next;
        if (!family)
            continue;
        const struct ms_space *space = spaces[count] = &family->space;
        slots[count] = space->last_was_inside ? NULL : home_slot_in(space, event);
        __builtin_prefetch(slots[count]);
        searches[count++] = (struct ms_sorted_search){&space->order, event->address};
    }
    ms_sorted_floors(searches, count);
    for (size_t at = 0; at < count; at++) {
        if (spaces[at]->ordered)
            *ms_kept_floor(spaces[at], searches[at].key) =
                (struct ms_floor){searches[at].key, spaces[at]->order_edition, searches[at].value};
        uint32_t index = searches[at].value ?: slots[at] ? slots[at]->index : 0;
        if (index)
            prefetch_block(&host->ledger, index);
    }
}

static void apply_all(void *context)
{
    struct ms_host *host = context;
    struct ms_backlog *backlog = &host->backlog;
    uint32_t most_blocks = host->ledger.store.last_index;
    if (most_blocks > CACHED_OBJECTS)
        prefetch_accesses(host);
    if (most_blocks > CACHED_OBJECTS || (most_blocks && host->ledger.counts.sites > CACHED_OBJECTS))
        prefetch_blocks_and_sites(host);
    while (backlog->applied < backlog->count)
        ms_take(host, &backlog->events[backlog->applied++]);
}

void ms_backlog_apply(struct ms_backlog *backlog)
{
    struct ms_host *host = backlog->host;
    uint32_t calling = atomic_load_explicit(&host->heartbeat->calling, memory_order_relaxed);
    while (!ms_host_guard(host, apply_all, host))
        atomic_store(&host->heartbeat->calling, calling);
    backlog->applied = backlog->count = backlog->access_count = 0;
}

void ms_backlog_add_access(struct ms_backlog *backlog, const ms_event *access)
{
    ms_event *event = ms_backlog_add(backlog);
    struct ms_waiting_access *waiting = &backlog->accesses[backlog->access_count++];
    *event = *access;
    waiting->event = event;
    if (!access->tensor)
        return;
    waiting->tensor = *access->tensor;
    for (uint32_t at = 0; at < access->tensor->rank; at++)
        waiting->shape[at] = access->tensor->shape[at];
    waiting->tensor.shape = waiting->shape;
    event->tensor = &waiting->tensor;
}
