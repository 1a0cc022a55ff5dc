/* SPDX-License-Identifier: Apache-2.0 */
/* Learns which system blocks are the segments of a pool, from the blocks carved out of them. */
#include "ledger/ledger.h"

#include <string.h>

ms_pool *ms_segment_pool_find(const ms_block *block)
{
    return ms_map_get(&ms_pool_state(block->site->pool)->segment_pools, block->id);
}

static void update_footprint(struct ms_pool_state *pool)
{
    if (pool->unmapped)
        ms_pool_set_reserve(&pool->public, pool->public.segment_bytes);
    ms_device_update(pool);
}

static void add_segment(struct ms_pool_state *pool, ms_block *segment, const ms_event *cause)
{
    ms_map_put(&ms_pool_state(segment->site->pool)->segment_pools, segment->id, pool);
    segment->site->pool->segment_blocks++;
    pool->public.has_segments = true;
    pool->public.segment_bytes += segment->size;
    update_footprint(pool);
    uint16_t flags = MS_EVENT_DERIVED | (cause->flags & MS_EVENT_RESTATED) |
                     (segment->site->hidden ? MS_EVENT_HIDDEN : 0);
    ms_bus_deliver(&pool->ledger->bus, &(ms_event){.kind = MS_SEGMENT,
                                                   .flags = flags,
                                                   .device = cause->device,
                                                   .time = cause->time,
                                                   .process = cause->process,
                                                   .pool = &pool->public,
                                                   .block = segment,
                                                   .stream = cause->stream});
}

void ms_segments_find(struct ms_pool_state *pool, const ms_event *event)
{
    if (pool->excluded || !pool->device_use->level_bytes[MS_LEVEL_SYSTEM])
        return;
    /* In an expandable segment, one block lies across many mapped pieces. */
    struct ms_segment_span span = {event->address, event->address, &pool->public};
    do {
        ms_block *segment = ms_block_find(NULL, event->process, span.end, MS_LEVEL_POOL);
        if (!segment || !segment->size)
            break;
        if (segment->address < span.begin)
            span.begin = segment->address;
        span.end = segment->address + segment->size;
        if (!ms_segment_pool(segment))
            add_segment(pool, segment, event);
    } while (span.end < event->address + event->size && span.end > event->address);
    *ms_segment_span_at(pool->ledger, event->address) = span;
}

void ms_segment_release(ms_pool *pool, const ms_block *segment)
{
    struct ms_ledger *ledger = ms_pool_state(pool)->ledger;
    /* A pool tells its size only with its next block, and there may be none. */
    bool is_all_segments = pool->reserved_bytes == pool->segment_bytes;
    pool->segment_bytes -= segment->size;
    if (is_all_segments)
        ms_pool_set_reserve(pool, pool->segment_bytes);
    update_footprint(ms_pool_state(pool));
    memset(ledger->segment_spans, 0, sizeof ledger->segment_spans);
}

void ms_segment_forget(const ms_block *segment)
{
    ms_map_remove(&ms_pool_state(segment->site->pool)->segment_pools, segment->id);
    segment->site->pool->segment_blocks--;
}
