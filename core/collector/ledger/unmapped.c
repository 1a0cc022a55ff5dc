/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Blocks of a pool whose memory was unmapped, by a reset or by sleep mode. The pool still holds
 * them, but they take no room, so they count as freed until memory is mapped there again.
 */
#include "ledger/ledger.h"

#include <stdlib.h>

static ms_event derived_event(ms_kind kind, const ms_pool *pool, const ms_event *cause)
{
    return (ms_event){.kind = kind,
                      .flags = MS_EVENT_DERIVED | MS_EVENT_RECLAIMED,
                      .device = pool->device,
                      .time = cause->time,
                      .process = cause->process,
                      .thread = cause->thread,
                      .allocator = pool->allocator};
}

static struct ms_block_details *details_at(struct ms_ledger *ledger, uint32_t index)
{
    return MS_TABLE_AT(&ledger->block_details, index, struct ms_block_details);
}

static bool forget_block(struct ms_pool_state *pool, uint64_t address)
{
    struct ms_slot *slot = pool->unmapped ? ms_space_seek(pool->unmapped, address) : NULL;
    if (!slot || !slot->index)
        return false;
    ms_store_give_back(&pool->ledger->store, ms_space_remove(pool->unmapped, slot));
    return true;
}

/* A block that cannot come back is kept with no size, only so that its free finds it. */
static void keep_block(struct ms_pool_state *pool, const ms_block *block, bool can_return)
{
    struct ms_ledger *ledger = pool->ledger;
    if (!pool->unmapped)
        ms_space_init(pool->unmapped = ms_alloc(1, sizeof *pool->unmapped), &ledger->store);
    forget_block(pool, block->address);
    struct ms_block_details details = ms_block_details(block);
    ms_block *copy = ms_store_take(&ledger->store);
    uint32_t index = copy->index;
    *copy = *block;
    copy->index = index;
    copy->size = can_return ? block->size : 0;
    *details_at(ledger, index) = details;
    ms_space_insert(pool->unmapped, ms_space_seek(pool->unmapped, copy->address), copy);
}

void ms_segment_unmap(const ms_block *segment, const ms_event *cause)
{
    struct ms_pool_state *pool = ms_pool_state(ms_segment_pool(segment));
    if (!pool)
        return;
    uint64_t address = segment->address, size = segment->size;
    for (const ms_block *block; (block = ms_space_overlap(&pool->family->space, address, size));) {
        ms_event freed = derived_event(MS_FREE, &pool->public, cause);
        freed.flags |= cause->flags & MS_EVENT_HIDDEN;
        freed.address = block->address;
        keep_block(pool, block, cause->kind == MS_MOVE);
        ms_ledger_free(pool->ledger, &freed);
    }
}

static bool is_mapped(ms_process *process, const ms_block *block)
{
    for (uint64_t at = block->address; at - block->address < block->size;) {
        const ms_block *segment = ms_block_find(NULL, process, at, MS_LEVEL_POOL);
        if (!segment || segment->address + segment->size <= at)
            return false;
        at = segment->address + segment->size;
    }
    return true;
}

static void restore_block(struct ms_pool_state *pool, const ms_block *block, const ms_event *cause)
{
    ms_event restored = derived_event(MS_ALLOC, block->site->pool, cause);
    restored.flags |= block->site->hidden ? MS_EVENT_HIDDEN : 0;
    restored.address = block->address;
    restored.size = block->size;
    restored.stack = block->stack;
    restored.labels = block->labels;
    restored.stream = details_at(pool->ledger, block->index)->stream;
    restored.requested_size = details_at(pool->ledger, block->index)->requested_size;
    forget_block(pool, block->address);
    ms_ledger_alloc(pool->ledger, &restored);
}

void ms_segment_remap(uint64_t address, uint64_t size, const ms_event *cause)
{
    for (struct ms_pool_state *pool = ms_state_of(cause->process)->pools; pool; pool = pool->next) {
        const ms_block *block;
        for (uint64_t left = pool->unmapped ? size : 0;
             left && (block = ms_space_overlap(pool->unmapped, address, left));) {
            left = block->address > address ? block->address - address : 0;
            if (block->size && is_mapped(cause->process, block))
                restore_block(pool, block, cause);
        }
    }
}

bool ms_unmapped_free(ms_event *event)
{
    struct ms_pool_state *pool = ms_state_of(event->process)->pools;
    while (pool &&
           (pool->public.allocator != event->allocator || !forget_block(pool, event->address)))
        pool = pool->next;
    if (!pool)
        return false;
    /* Sinks have shown the block's end already, but a replay needs this event too. */
    event->flags |= MS_EVENT_HIDDEN;
    event->pool = &pool->public;
    event->device = pool->public.device;
    ms_deliver_counted(pool->ledger, event);
    return true;
}

void ms_unmapped_drop(struct ms_pool_state *pool)
{
    if (pool->unmapped)
        ms_space_free(pool->unmapped);
    free(pool->unmapped);
    pool->unmapped = NULL;
}
