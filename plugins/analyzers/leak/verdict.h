/* SPDX-License-Identifier: Apache-2.0 */
/* What the leak analyzer concludes about a pool. It is plain data, and may be kept for later. */
#ifndef MS_LEAK_VERDICT_H
#define MS_LEAK_VERDICT_H

#include "../../common/analyzers/trend.h"

#define MAX_PEAKS 32
#define CURVE_POINTS 24

struct peak {
    uint64_t bytes;
    uint64_t time;
    uint64_t step; /* the first that had not ended */
};

/* A pool's peak at up to MAX_PEAKS times, oldest first. The last is the present one. */
struct peaks {
    struct peak *items;
    size_t count;
    size_t capacity;
};

/* Some blocks of a site, or of similar sites. */
struct holding {
    const ms_site *site;   /* NULL for the segments that the pool lends to others */
    const ms_stack *stack; /* of one of its blocks */
    uint64_t blocks;
    uint64_t bytes;
    uint32_t sites;
    enum trend_rule rule;
    bool estimated;       /* some of the blocks are samples */
    const ms_name *owner; /* of one of its blocks, or NULL */
};

/* Blocks that leak or grow. */
struct growth {
    struct holding held;
    const ms_pool *pool;
    const ms_frame *native; /* the library's function that allocates beneath a Python line */
    uint64_t smallest_size; /* these two are set if it covers several sites by size */
    uint64_t largest_size;
    double rate;              /* in bytes a step or a second; 0 if there are no true times */
    uint64_t since_step;      /* from which the rate holds */
    uint64_t phase_start;     /* a time, if it lies in a phase */
    uint64_t after_step;      /* which that phase follows */
    uint64_t earlier_bytes;   /* of those held, from before the first gain */
    uint64_t first_gain;      /* a period */
    uint64_t gains;           /* how many periods have left blocks */
    unsigned decline_percent; /* see struct trend */
    bool per_step;
    bool set_peak;  /* the growth in that phase did */
    bool scattered; /* over many lines, of which its site has the most */
    bool is_leak;
    bool freed;               /* in the end */
    uint64_t kept[MAX_PEAKS]; /* what a fix would have freed at each of the pool's peaks */
    uint64_t curve[CURVE_POINTS];
    uint64_t curve_end; /* in steps, or in nanoseconds of work */
};

struct verdicts {
    MS_ARRAY(struct growth) growths;
    MS_ARRAY(struct holding) holdings; /* bounded or not freed, as their rule says */
    uint64_t suppressed_bytes;         /* of the holdings that were left out */
    bool too_short;
};

static inline void holding_add(struct holding *total, const struct holding *part)
{
    total->blocks += part->blocks;
    total->bytes += part->bytes;
    total->sites += part->sites;
    total->estimated |= part->estimated;
}

static inline bool is_bounded(const struct holding *holding)
{
    return trend_shape((struct trend){holding->rule}) == TREND_LEVELLED;
}

#endif
