/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_INEFFICIENCY_H
#define MS_INEFFICIENCY_H

#include "journal.h"

enum pattern { EARLY, LATE, IDLE, UNUSED, PATTERN_COUNT };

/* The blocks of one site that show one pattern. */
struct group {
    struct fix fix;
    const ms_site *site;
    const ms_stack *stack;
    enum pattern pattern;
    uint64_t blocks;
    uint64_t bytes;
    uint64_t scratch_blocks; /* unused ones that lived within one operator */
    uint64_t saving;
};

/* The latest allocation or free in each of the last three operators that had one. */
struct recent {
    uint64_t operation[3];
    uint64_t position[3];
};

struct pool_watch {
    struct curve curve;
    struct recent allocations;
    struct recent frees;
    uint64_t loose_events; /* outside any operator */
    uint64_t unasked;      /* events while it had no access */
    bool accessed;
    bool operated; /* accessed by more than copies and fills */
    bool asleep;
};

struct inefficiency {
    int64_t idle_ops;
    uint64_t min_bytes;
    ms_list patterns;
    int64_t top;

    ms_instance *self;
    const ms_name *module_key;
    const ms_name *own_module;
    unsigned wanted; /* a bit for each pattern */
    uint64_t position;
    uint64_t unasked; /* events while no pool had an access */
    bool accessed;
    bool asleep;
    bool met_kernels; /* a block was left unjudged for them */
    ms_table blocks;
    ms_table threads;
    ms_table pools;
    ms_table processes;
    ms_table sites; /* uint8_t: an enum origin */
    uint32_t thread_count;
    struct journal journal;
    ms_map groups; /* by site and pattern */
    const ms_label *labels[1 << PATTERN_COUNT];
};

extern const char *const pattern_names[PATTERN_COUNT + 1];

static inline struct pool_watch *watch_of(struct inefficiency *state, const ms_pool *pool)
{
    return MS_TABLE_AT(&state->pools, pool->index, struct pool_watch);
}

/* sight.c */
bool is_copy(const ms_event *access);
/* Whether Inductor's code allocated it, whose kernels are no operators. */
bool is_compiled(struct inefficiency *state, const ms_block *block);

/* watch.c */
void watch_start(struct inefficiency *state);
void watch_close(struct inefficiency *state);

#endif
