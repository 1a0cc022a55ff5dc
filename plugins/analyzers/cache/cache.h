/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_CACHE_H
#define MS_CACHE_H

#include "../../common/analyzers/analysis.h"

/* What keeps the unused bytes of a segment in the pool. */
enum unused_kind { WHOLLY_FREE, PINNED, NEVER_USED, WAITING, UNUSED_KINDS };

/* The segments that one site made on one stream. */
struct segment_group {
    const ms_site *site;
    const ms_stack *stack;
    uint64_t stream;
    bool private_pool; /* of a graph or a MemPool */
    uint64_t unused[UNUSED_KINDS];
    ms_peak_share at_peak[UNUSED_KINDS];
    uint64_t extra_segments; /* made although it had wholly free ones; 0 again once it has none */
    struct segment_group *next;
};

struct segment {
    uint64_t used;    /* by live blocks */
    uint64_t waiting; /* freed, but a stream has not finished with them */
    uint64_t reached; /* the offset at which the highest block so far has ended */
    struct segment_group *group;
    const ms_block *block;
    bool has_held_block;
};

/* Its peak is its largest reserve, and at that the most in use, as for the rows of decompose. */
struct cached_pool {
    struct segment_group *groups;
    ms_map groups_by_key;
    ms_map waiting_blocks;       /* by address: the size */
    struct segment *recent[256]; /* by address, so that most blocks need no search */
    uint64_t peak_serial;
    uint64_t peak_reserved;
    uint64_t peak_live;
    uint64_t peak_stream; /* of the block that made the peak */
};

struct cache {
    uint64_t min_bytes;
    int64_t min_percent;

    ms_table pools;
    ms_map segments; /* by the id of the system block */
};

static inline struct cached_pool *cached_pool(struct cache *cache, const ms_pool *pool)
{
    return MS_TABLE_AT(&cache->pools, pool->index, struct cached_pool);
}

/* report.c */
void cache_report(ms_instance *self, void *state, ms_process *process);

#endif
