/* SPDX-License-Identifier: Apache-2.0 */
/* How the size of one block depends on N, the batch size or sequence length. */
#ifndef MS_ALLOCATOR_GROWTH_H
#define MS_ALLOCATOR_GROWTH_H

#include <memscope/types.h>

#define MAX_RUNS 3
#define MAX_POWER 2

struct sample {
    uint64_t n;
    uint64_t size;
    uint64_t slack; /* the true size may be this much smaller */
};

enum growth_quality {
    GROWTH_EXACT,
    GROWTH_NEEDS_THIRD_RUN, /* faster than linear, and two samples cannot tell how */
    GROWTH_IRREGULAR,       /* it shrinks or levels off, so the line is a guess */
    GROWTH_GUESSED,         /* one sample, taken to be proportional to N */
};

struct growth {
    double factors[MAX_POWER + 1]; /* of 1, N and N squared */
    enum growth_quality quality;
};

/* Whether the sizes are one factor times a power of N. Gives that growth, unless it is NULL. */
bool growth_is_power(const struct sample *samples, size_t count, struct growth *growth);

/* The simplest growth that explains 1 to MAX_RUNS samples, which are sorted by N, largest first. */
struct growth growth_fit(const struct sample *samples, size_t count);

uint64_t growth_at(const struct growth *growth, uint64_t n);

#endif
