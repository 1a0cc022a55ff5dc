/* SPDX-License-Identifier: Apache-2.0 */
/* Which blocks are live, and the totals of their sites and pools. */
#include "ledger/ledger.h"

static inline struct ms_family *family_of(const ms_event *event)
{
    return ms_family_find(event->process, event->allocator)
               ?: ms_family_add(ms_state_of(event->process), event->allocator);
}

static inline struct ms_pool_state *pool_of(const ms_event *event)
{
    for (struct ms_pool_state *pool = ms_state_of(event->process)->pools; pool; pool = pool->next)
        if (pool->public.allocator == event->allocator && pool->public.device == event->device)
            return pool;
    return ms_pool_add(event);
}

static bool is_excluded(const ms_pool *pool)
{
    return ms_pool_state(pool)->excluded;
}

static inline ms_site *site_of(struct ms_pool_state *pool, const ms_event *event)
{
    ms_site *known = event->stack ? ((const struct ms_stack_node *)event->stack)->site : NULL;
    return ms_likely(known && known->pool == &pool->public && !(event->flags & MS_EVENT_HIDDEN))
               ? known
               : ms_site_find(pool, event);
}

static inline void save_peak_share(ms_site *site)
{
    site->bytes_at_peak = ms_site_peak_bytes(site);
    site->peak_serial = site->pool->peak_serial;
}

static inline void find_segments(struct ms_ledger *ledger, struct ms_pool_state *pool,
                                 const ms_event *event)
{
    const struct ms_segment_span *span = ms_segment_span_at(ledger, event->address);
    if (span->pool != &pool->public || event->address < span->begin ||
        event->address + event->size > span->end)
        ms_segments_find(pool, event);
}

static inline void free_slot(struct ms_ledger *ledger, struct ms_space *space, struct ms_slot *slot,
                             ms_event *event)
{
    ms_block *block = ms_space_remove(space, slot);
    ms_site *site = block->site;
    ms_pool *pool = site->pool;
    save_peak_share(site);
    site->live_blocks--;
    site->live_bytes -= block->size;
    pool->frees++;
    pool->live_blocks--;
    pool->live_bytes -= block->size;
    ms_pool *segment_of = ms_segment_pool(block);
    if (ms_unlikely(segment_of))
        ms_segment_release(segment_of, block);
    ms_device_update(ms_pool_state(pool));

    event->block = block;
    event->pool = pool;
    event->allocator = pool->allocator;
    event->device = pool->device;
    event->size = block->size;
    if (ms_likely(!is_excluded(pool)))
        ms_deliver_counted(ledger, event);
    if (ms_unlikely(segment_of))
        ms_segment_forget(block);
    ms_store_give_back(&ledger->store, block);
}

/* The address is in use again, so the block there was released unseen. Returns the empty slot. */
static struct ms_slot *free_stale_block(struct ms_ledger *ledger, struct ms_space *space,
                                        uint64_t address, const ms_event *cause)
{
    struct ms_slot *slot;
    while ((slot = ms_space_seek(space, address))->index) {
        ms_event inferred = {.kind = MS_FREE,
                             .flags = MS_EVENT_DERIVED | (cause->flags & MS_EVENT_HIDDEN),
                             .time = cause->time,
                             .process = cause->process,
                             .thread = cause->thread,
                             .address = address};
        free_slot(ledger, space, slot, &inferred);
    }
    return slot;
}

/* An equal peak replaces one from outside the capture window, whose blocks had no stacks. */
static bool is_new_peak(const struct ms_pool_state *pool, const ms_site *site)
{
    return pool->public.live_bytes > pool->public.peak_bytes ||
           (pool->peak_is_hidden && !site->hidden);
}

void ms_ledger_alloc(struct ms_ledger *ledger, ms_event *event)
{
    struct ms_pool_state *state = pool_of(event);
    if (event->allocator->level == MS_LEVEL_POOL)
        find_segments(ledger, state, event);
    struct ms_space *space = &state->family->space;
    struct ms_slot *slot = ms_space_seek(space, event->address);
    if (ms_unlikely(slot->index))
        slot = free_stale_block(ledger, space, event->address, event);

    ms_pool *pool = &state->public;
    ms_site *site = site_of(state, event);
    ms_block *block = ms_store_take(&ledger->store);
    block->address = event->address;
    block->size = event->size;
    block->id = ledger->last_block_id += !state->excluded;
    block->time = event->time;
    block->site = site;
    block->stack = event->stack;
    block->labels = event->labels;
    block->step = event->process->step;
    ms_space_insert(space, slot, block);
    if (ms_unlikely(event->stream | event->requested_size | state->first_detailed_block)) {
        state->first_detailed_block = state->first_detailed_block ?: block->id;
        *MS_TABLE_AT(&ledger->block_details, block->index, struct ms_block_details) =
            (struct ms_block_details){event->stream, event->requested_size};
    }

    save_peak_share(site);
    site->allocations++;
    site->live_blocks++;
    site->live_bytes += block->size;
    pool->allocations++;
    pool->live_blocks++;
    pool->live_bytes += block->size;
    if (pool->live_bytes >= pool->peak_bytes && is_new_peak(state, site)) {
        state->peak_is_hidden = site->hidden;
        pool->peak_bytes = pool->live_bytes;
        pool->peak_time = event->time;
        pool->peak_step = block->step;
        pool->peak_serial++;
    }
    ms_device_update(state);

    event->block = block;
    event->pool = pool;
    if (ms_likely(!state->excluded))
        ms_deliver_counted(ledger, event);
}

static void keep_part(struct ms_ledger *ledger, const ms_event *freed, const ms_block *whole,
                      uint64_t from, uint64_t to)
{
    ms_event part = *freed;
    part.kind = MS_ALLOC;
    part.flags = (freed->flags & MS_EVENT_DERIVED) | (whole->site->hidden ? MS_EVENT_HIDDEN : 0);
    part.address = from;
    part.size = to - from;
    part.stack = whole->stack;
    part.labels = whole->labels;
    ms_ledger_alloc(ledger, &part);
}

/* A span may cover memory that was never traced, such as a mapped file, so none is unmatched. */
static void free_span(struct ms_ledger *ledger, struct ms_space *space, const ms_event *event)
{
    uint64_t end = event->address + event->size;
    if (end < event->address)
        return;
    for (const ms_block *found; (found = ms_space_overlap(space, event->address, event->size));) {
        ms_block whole = *found;
        ms_event freed = *event;
        freed.flags &= ~MS_EVENT_SPAN;
        freed.address = whole.address;
        free_slot(ledger, space, ms_space_seek(space, whole.address), &freed);
        if (whole.address < event->address)
            keep_part(ledger, &freed, &whole, whole.address, event->address);
        if (whole.address + whole.size > end)
            keep_part(ledger, &freed, &whole, end, whole.address + whole.size);
    }
}

static void free_unmatched(struct ms_ledger *ledger, ms_event *event)
{
    /* A forked child counts only its own blocks, not those that it inherited. */
    if (ms_unmapped_free(event) || event->process->forked)
        return;
    /* A free need not name its device; the allocator's oldest pool then takes the count. */
    for (ms_pool *pool = event->process->pools; pool && !event->device; pool = pool->next)
        if (pool->allocator == event->allocator)
            event->device = pool->device;
    if (ms_ledger_attach_pool(event)) {
        event->pool->unmatched_frees++;
        ms_deliver_counted(ledger, event);
    }
}

void ms_ledger_free(struct ms_ledger *ledger, ms_event *event)
{
    struct ms_space *space = &family_of(event)->space;
    if (ms_unlikely(event->flags & MS_EVENT_SPAN)) {
        free_span(ledger, space, event);
        return;
    }
    struct ms_slot *slot = ms_space_seek(space, event->address);
    if (ms_unlikely(event->flags & MS_EVENT_RECLAIMED) && slot->index)
        ms_segment_unmap(ms_store_at(&ledger->store, slot->index), event);
    if (ms_likely(slot->index))
        free_slot(ledger, space, slot, event);
    else
        free_unmatched(ledger, event);
}

void ms_ledger_move(struct ms_ledger *ledger, ms_event *event)
{
    struct ms_space *space = &family_of(event)->space;
    if (event->address == event->new_address || !ms_space_seek(space, event->address)->index)
        return;
    free_stale_block(ledger, space, event->new_address, event);
    struct ms_slot *slot = ms_space_seek(space, event->address);
    if (!slot->index)
        return;
    ms_segment_unmap(ms_store_at(&ledger->store, slot->index), event);
    ms_block *block = ms_space_remove(space, slot);
    block->address = event->new_address;
    ms_space_insert(space, ms_space_seek(space, block->address), block);

    event->block = block;
    event->pool = block->site->pool;
    event->allocator = event->pool->allocator;
    event->device = event->pool->device;
    if (!is_excluded(event->pool))
        ms_bus_deliver(&ledger->bus, event);
    if (event->allocator->level == MS_LEVEL_SYSTEM)
        ms_segment_remap(block->address, block->size, event);
}

bool ms_ledger_attach_pool(ms_event *event)
{
    event->pool = &pool_of(event)->public;
    return !is_excluded(event->pool);
}

bool ms_ledger_attach_block(struct ms_ledger *ledger, ms_event *event)
{
    if (!event->block && !(event->flags & MS_EVENT_QUEUED))
        event->block = ms_block_find(ledger->core, event->process, event->address, MS_ANY_LEVEL);
    /* A sampled block is found only by its allocator. */
    if (!event->block && event->kind == MS_LABEL && event->allocator)
        event->block = ms_block_in(event->process, event->allocator, event->address);
    if (!event->block)
        return true;
    event->pool = event->block->site->pool;
    if (!event->device)
        event->device = event->pool->device;
    return !is_excluded(event->pool);
}

ms_block *ms_block_find(ms_instance *self, ms_process *process, uint64_t address, uint32_t level)
{
    (void)self;
    for (struct ms_family *family = ms_state_of(process)->families; family; family = family->next) {
        ms_block *block = family->level < level && !family->sampled
                              ? ms_space_overlap(&family->space, address, 1)
                              : NULL;
        if (block)
            return block;
    }
    return NULL;
}

ms_block *ms_block_in(ms_process *process, const ms_allocator *allocator, uint64_t address)
{
    struct ms_family *family = ms_family_find(process, allocator);
    return family ? ms_space_overlap(&family->space, address, 1) : NULL;
}

struct ms_block_details ms_block_details(const ms_block *block)
{
    const struct ms_pool_state *pool = ms_pool_state(block->site->pool);
    /* An earlier block of the pool may have the index of another pool's block. */
    if (!pool->first_detailed_block || block->id < pool->first_detailed_block)
        return (struct ms_block_details){0};
    return *MS_TABLE_AT(&pool->ledger->block_details, block->index, struct ms_block_details);
}

uint64_t ms_block_stream(const ms_block *block)
{
    return ms_block_details(block).stream;
}

void ms_pool_each_block(const ms_pool *pool, void (*visit)(ms_block *block, void *context),
                        void *context)
{
    const struct ms_family *family = ms_pool_state(pool)->family;
    if (!family || !pool->live_blocks)
        return;
    bool alone = family->space.count == pool->live_blocks;
    size_t cursor = 0;
    for (ms_block *block; (block = ms_space_next(&family->space, &cursor));)
        if (alone || block->site->pool == pool)
            visit(block, context);
}
