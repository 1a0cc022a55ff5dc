/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_INEFFICIENCY_H
#define MS_INEFFICIENCY_H

#include "../../common/analyzers/tensor.h"
#include "journal.h"

enum pattern { EARLY, LATE, IDLE, UNUSED, PATTERN_COUNT };

/* The blocks of one site that show one pattern. Those from outside the window go by their line. */
struct group {
    const ms_site *site;
    const ms_stack *stack;
    enum pattern pattern;
    uint64_t blocks;
    uint64_t bytes;
    uint64_t scratch_blocks; /* unused ones that lived within one operator */
    uint64_t saving;
    uint64_t largest; /* the size of the block that the next two tell of */
    struct tensor_facts tensor;
    const ms_stack *last_use; /* before the stretch that was flagged, or NULL */
    bool last_uses_differ;    /* in their lines */
};

/* What has been flagged in a pool. A group's number, from 1, is its fix in the journal. */
struct flagged {
    MS_ARRAY(struct group) groups;
    ms_map numbers; /* by site and pattern */
    struct journal journal;
};

/* The latest allocation or free in each of the last three operators that had one. */
struct recent {
    uint64_t operation[3];
    uint64_t position[3];
};

struct pool_state {
    struct flagged flagged;
    struct recent allocations;
    struct recent frees;
    uint64_t events_outside_operators;
    uint64_t events_before_access;
    bool accessed;
    bool has_operators; /* it is accessed by more than copies and fills */
    bool paused;
};

/* The last thing that happened to a block: its allocation, or an access. */
struct block_state {
    uint64_t operation;
    uint64_t position;      /* 0 if the block is not followed */
    uint64_t operation_end; /* 0 while it runs */
    uint64_t clock : 56;
    uint64_t patterns : PATTERN_COUNT;
    uint64_t accessed : 1;
};

/* What accesses have told of a block. */
struct block_use {
    uint64_t block_id;
    const ms_stack *last;
    struct tensor_facts tensor;
};

struct process_state {
    uint64_t operations;
    uint64_t last_unseen;   /* the last position at which accesses may have gone unseen */
    uint64_t last_compiled; /* the last at which a compiled graph allocated */
    bool launches_kernels;
    bool in_window; /* it has made an access since the capture window last closed */
    bool accesses_off;
    bool had_accesses; /* before they were switched off */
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
    uint64_t events_before_access;
    bool accessed;
    bool paused;
    bool met_kernels; /* a block was left unjudged for them */
    ms_table blocks;
    ms_table uses;
    ms_table threads;
    ms_table pools;
    ms_table processes;
    ms_table sites; /* uint8_t: an enum origin */
    uint32_t thread_count;
    const ms_label *labels[1 << PATTERN_COUNT];
};

extern const char *const pattern_names[PATTERN_COUNT + 1];

#define BLOCK_STATE(state, index) MS_TABLE_AT(&(state)->blocks, index, struct block_state)
#define POOL_STATE(state, pool) MS_TABLE_AT(&(state)->pools, (pool)->index, struct pool_state)
#define PROCESS_STATE(state, process)                                                              \
    MS_TABLE_AT(&(state)->processes, (process)->index, struct process_state)

/* coverage.c */
enum coverage { ALL_SEEN, UNSEEN, UNSEEN_KERNELS };
/* Whether all that happened to the block since its last event was seen. */
enum coverage coverage_of(struct inefficiency *state, const ms_block *block);
bool is_copy(const ms_event *access);
/* Whether Inductor's code allocated it, whose kernels are no operators. */
bool is_compiled(struct inefficiency *state, const ms_block *block);

/* flagged.c */
/* The fix would free the block in [from, to). `is_new` counts the block into its group. */
struct group *flagged_add(struct flagged *flagged, const ms_block *block,
                          const struct block_use *use, enum pattern pattern, uint64_t from,
                          uint64_t to, bool is_new);
bool flagged_has(const struct flagged *flagged, const ms_site *site, const ms_stack *stack,
                 enum pattern pattern);
/* The same groups, with an empty journal. */
struct flagged flagged_copy(const struct flagged *flagged);
void flagged_free(struct flagged *flagged);

/* accesses.c */
void accesses_open(struct inefficiency *state);
/* A copy of the pool's groups, with the patterns of the live blocks in a new journal. */
struct flagged flagged_now(struct inefficiency *state, const ms_pool *pool);
void accesses_close(struct inefficiency *state);

#endif
