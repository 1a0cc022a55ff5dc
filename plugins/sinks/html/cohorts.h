/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a pool held at some of its moments. Blocks of one origin that are live at the same moments
 * form a cohort. From these, the page adds up any moment, and what outlives any range of moments.
 */
#ifndef MS_HTML_COHORTS_H
#define MS_HTML_COHORTS_H

#include "lifetimes.h"

struct cohort {
    struct origin origin;
    uint64_t bytes;
    uint32_t from; /* the first moment at which it is live */
    uint32_t to;   /* the first at which it is not */
};

#define RECENT_COHORTS 256

struct cohorts {
    MS_ARRAY(struct moment) moments;
    MS_ARRAY(struct cohort) all;
    unsigned shift;
    uint32_t recent[RECENT_COHORTS]; /* places in `all` by hash; they may be out of date */
};

static inline uint64_t hash_with(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Not of addresses, or what is thinned would differ from one replay to the next. */
static inline uint64_t origin_hash(const struct origin *origin)
{
    uint64_t site = origin->site ? origin->site->index + 1 : 0;
    return hash_with(hash_with(0, site << 32 | (origin->stack ? origin->stack->index : 0)),
                     origin->labels ? origin->labels->index : 0);
}

/* How many of the moments came before the block's allocation, and how many before its free. */
uint32_t moments_before_begin(const struct cohorts *cohorts, const struct lifetime *block);
uint32_t moments_before_end(const struct cohorts *cohorts, const struct lifetime *block);

/* For a block that is freed after all the moments so far. */
void cohorts_add(struct cohorts *cohorts, const struct lifetime *block);

/*
 * Leaves at most so many moments and cohorts. The figures of the moments that stay remain exact,
 * but the smallest cohorts may lose their origin.
 */
void cohorts_thin(struct cohorts *cohorts, size_t moment_limit, size_t limit);

#endif
