/* SPDX-License-Identifier: Apache-2.0 */
/* What is kept of the two runs once their replays have ended. */
#ifndef MS_COMPARE_SIDES_H
#define MS_COMPARE_SIDES_H

#include "config/pipeline.h"

enum { MS_BASE, MS_OTHER, MS_SIDES };

enum ms_section { MS_BY_POOL, MS_BY_OWNER, MS_BY_MODULE, MS_BY_SITE, MS_SECTIONS };

struct ms_held_bytes {
    uint64_t peak; /* of an owner or site: its share of its pool's peak */
    uint64_t live;
    bool present;
};

/* A pool, owner or site of one process on one side. Once joined: of all of them on both sides. */
struct ms_holder {
    enum ms_section section;
    const char *pool;
    const char *name;
    const char *stack;
    uint64_t key;         /* what makes two holders the same */
    uint64_t loose_key;   /* the same without line numbers, or without the outermost part */
    uint64_t name_key;    /* of a site: the same for all that the screen would call alike */
    uint64_t order;       /* of first appearance */
    bool holds_segments;  /* a site of a pool that only holds another's segments: not shown */
    uint64_t sample_size; /* what a sample stands for, if the figures are estimates; else 0 */
    ms_device device[MS_SIDES];
    struct ms_held_bytes on[MS_SIDES];
};

struct ms_holders {
    struct ms_holder *items;
    size_t count;
    size_t capacity;
};

enum ms_call_level { MS_OPERATORS, MS_KERNELS, MS_CALL_LEVELS };

struct ms_call_figures {
    uint64_t allocated;
    uint64_t in_use; /* when it ended */
};

/* The operators or kernels of one process, in the order in which they began. */
struct ms_calls {
    uint32_t *names;
    struct ms_call_figures *figures;
    size_t count;
    size_t name_capacity;
    size_t figure_capacity;
};

struct ms_sequence {
    int32_t rank;
    uint32_t pid;
    struct ms_calls calls[MS_CALL_LEVELS];
};

/* Which processes and devices of a run to look at. */
struct ms_choice {
    int64_t rank; /* these two are -1 for any */
    int64_t pid;
    const char *host; /* these two are NULL for any */
    const char *device;
};

struct ms_side {
    const char *operand;
    const char *path;
    struct ms_choice choice;
    MS_ARRAY(struct ms_sequence *) sequences; /* one for each chosen process */
    bool incomplete;
};

struct ms_comparison {
    struct ms_side sides[MS_SIDES];
    struct ms_holders holders;
    ms_map call_numbers; /* by a hash of the name: its position in `call_names`, plus 1 */
    MS_ARRAY(const char *) call_names;
    struct ms_arena arena;
};

/* ---- collect.c ---- */

/* Replays one side. False after an error that leaves nothing to compare. */
bool ms_side_collect(struct ms_comparison *comparison, int side,
                     const struct ms_pipeline *settings);

/* ---- calls.c ---- */

/* The sorts of pool, by rising priority. */
enum { MS_FOREIGN_POOLS, MS_HOST_POOLS, MS_DRIVER_POOLS, MS_NESTED_POOLS, MS_CACHING_POOLS };

/* Follows the operators and kernels of one process. It starts zeroed, except for `sequence`. */
struct ms_call_tracker {
    struct ms_sequence *sequence;
    int priority;                          /* of the pools that are counted */
    uint64_t in_use[MS_CACHING_POOLS + 1]; /* by priority */
    uint64_t since_kernel;
    ms_map threads;
};

void ms_calls_track(struct ms_call_tracker *tracker, const ms_event *event, uint32_t name);
void ms_calls_stop(struct ms_call_tracker *tracker);

/* ---- join.c ---- */

/* Leaves one holder for each thing, by section and then largest change first. */
void ms_holders_join(struct ms_holders *holders);

/* A copy of joined holders with one site for each name. The caller frees its items. */
struct ms_holders ms_holders_by_name(const struct ms_holders *holders);

/* Whether a figure differs, and by more than sampling explains. */
bool ms_holder_differs(const struct ms_holder *holder);

static inline int64_t ms_change(uint64_t base, uint64_t other)
{
    return (int64_t)(other - base);
}

static inline uint64_t ms_distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* ---- show.c ---- */

/* Each writes its CSV to `file`, and a table to `screen`. */
void ms_show_holders(const struct ms_holders *holders, FILE *file, FILE *screen);
void ms_show_calls(const struct ms_comparison *comparison, FILE *file, FILE *screen);

#endif
