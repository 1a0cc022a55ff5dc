/* SPDX-License-Identifier: Apache-2.0 */
#include "segments.h"

#include <string.h>

static bool has_system_blocks(const ms_pool *carver)
{
    for (const ms_pool *pool = carver->process->pools; pool; pool = pool->next)
        if (pool->allocator->level == MS_LEVEL_SYSTEM && pool->device == carver->device &&
            pool->live_blocks)
            return true;
    return false;
}

void segments_search(struct segments *segments, ms_instance *self, const ms_block *block)
{
    ms_pool *pool = block->site->pool;
    if (!has_system_blocks(pool))
        return;
    /* In an expandable segment, one block lies across many mapped pieces. */
    struct known_span span = {block->address, block->address, pool};
    do {
        ms_block *segment = ms_block_find(self, pool->process, span.end, MS_LEVEL_POOL);
        if (!segment || !segment->size)
            break;
        if (segment->address < span.begin)
            span.begin = segment->address;
        span.end = segment->address + segment->size;
        if (ms_map_get(&segments->pools, segment->id))
            continue;
        ms_map_put(&segments->pools, segment->id, pool);
        if (segments->claimed)
            segments->claimed(segments->context, segment, pool);
    } while (span.end < block->address + block->size && span.end > block->address);
    *segments_span(segments, block->address) = span;
}

void segments_forget(struct segments *segments, const ms_block *block)
{
    if (ms_map_remove(&segments->pools, block->id))
        memset(segments->known, 0, sizeof segments->known);
}

void segments_free(struct segments *segments)
{
    ms_map_free(&segments->pools, NULL);
    memset(segments->known, 0, sizeof segments->known);
}
