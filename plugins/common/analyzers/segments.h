/* SPDX-License-Identifier: Apache-2.0 */
/* Learns which system blocks are the segments of a pool, from the blocks carved out of them. */
#ifndef MS_COMMON_SEGMENTS_H
#define MS_COMMON_SEGMENTS_H

#include <memscope/plugin.h>

/* Addresses known to lie in segments, so that most allocations need no search. */
struct known_span {
    uint64_t begin;
    uint64_t end;
    const ms_pool *pool;
};

struct segments {
    ms_map pools; /* block id -> the ms_pool that carves it */
    struct known_span known[256];
    /* Optional: told of each block when it turns out to be a segment. */
    void (*claimed)(void *context, ms_block *segment, ms_pool *pool);
    void *context;
};

void segments_search(struct segments *segments, ms_instance *self, const ms_block *block);
/* For each MS_FREE, once the caller has no more to ask about the block. */
void segments_forget(struct segments *segments, const ms_block *block);
void segments_free(struct segments *segments);

static inline struct known_span *segments_span(struct segments *segments, uint64_t address)
{
    return &segments->known[(address >> 21) % MS_COUNT(segments->known)];
}

/* For each MS_ALLOC. */
static inline void segments_learn(struct segments *segments, ms_instance *self,
                                  const ms_event *event)
{
    if (event->pool->allocator->level != MS_LEVEL_POOL)
        return;
    const ms_block *block = event->block;
    const struct known_span *span = segments_span(segments, block->address);
    if (span->pool != event->pool || block->address < span->begin ||
        block->address + block->size > span->end)
        segments_search(segments, self, block);
}

/* The pool that the block is a segment of, or NULL. */
static inline ms_pool *segments_pool(const struct segments *segments, const ms_block *block)
{
    if (!segments->pools.count || block->site->pool->allocator->level != MS_LEVEL_SYSTEM)
        return NULL;
    return ms_map_get(&segments->pools, block->id);
}

#endif
