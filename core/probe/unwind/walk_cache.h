/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A job repeats its stacks in the same order. This cache guesses a stack from the one before it,
 * and compares each word that the walk of that stack has read. If all are equal, a walk would find
 * the same frames. The comparison needs no rules, and no step of it waits for another.
 */
#ifndef MS_UNWIND_WALK_CACHE_H
#define MS_UNWIND_WALK_CACHE_H

#include "walk.h"

/* Starts zeroed. One thread uses it at a time. */
struct ms_walk_cache {
    uint32_t uncached_walks; /* since it was last in use */
    uint32_t lookups, hits;
    uint16_t key_slot; /* the last one wanted */
    uint64_t previous; /* the hash of the last stack */
    uintptr_t thread;  /* whose stacks the tables hold */
    struct ms_walk_tables *tables;
};

/* A thread gets its tables after this many walks, and rests as long after too few hits. */
#define MS_WALKS_BEFORE_CACHING 8192

/* Counts a walk, unless it is time to use the cache. */
MS_INLINE bool ms_walk_cache_is_due(struct ms_walk_cache *cache)
{
    if (cache->uncached_walks == MS_WALKS_BEFORE_CACHING)
        return true;
    cache->uncached_walks++;
    return false;
}

/* In place of a walk, for a stack that needs no native frames. True counts as a hit. */
bool ms_walk_cache_skip(struct ms_walk_cache *cache);

/* Call ms_walk_or_recall() instead. */
bool ms_walk_cache_look_up(struct ms_walk_cache *cache, struct ms_walk *walk, uint32_t depth,
                           const struct ms_cursor *start);

/* As ms_walk(). But after a hit it returns true, and `walk->frames` is not filled in. */
MS_INLINE bool ms_walk_or_recall(struct ms_walk_cache *cache, struct ms_walk *walk, uint32_t depth)
{
    if (ms_walk_cache_is_due(cache)) {
        struct ms_cursor start = ms_cursor_here();
        return ms_walk_cache_look_up(cache, walk, depth, &start);
    }
    ms_walk(walk, depth);
    return false;
}

/* After a hit: where the caller keeps the key of the stack with this identity. It is 0 at first. */
uint64_t *ms_walk_cache_key(struct ms_walk_cache *cache, uint64_t identity);

/* Gives the memory back, and starts anew. Call it when an address may have a new meaning. */
void ms_walk_cache_reset(struct ms_walk_cache *cache);

#endif
