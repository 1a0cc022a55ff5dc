/* SPDX-License-Identifier: Apache-2.0 */
/* Bytes over time, thinned as the run goes on so that every extreme survives. */
#ifndef MS_HTML_CURVE_H
#define MS_HTML_CURVE_H

#include "../../common/analyzers/analysis.h"

/* Time is cut into intervals of 2^shift ns. Thinning raises the shift. */
#define FINEST_SHIFT 10

static inline uint64_t interval_end(uint64_t time, unsigned shift)
{
    return ((time >> shift) + 1) << shift;
}

/* The values of one interval. */
struct point {
    uint64_t time; /* of the first */
    uint64_t low;
    uint64_t high;
    uint64_t last;
};

/* Empty when zeroed. */
struct curve {
    uint64_t open_until;
    struct point open;
    unsigned shift;
    MS_ARRAY(struct point) points;
};

/* The slow half of curve_add(). */
void curve_open_point(struct curve *curve, uint64_t time, uint64_t bytes, size_t limit);

static inline void curve_add(struct curve *curve, uint64_t time, uint64_t bytes,
                             const size_t *limit)
{
    if (__builtin_expect(time >= curve->open_until, 0)) {
        curve_open_point(curve, time, bytes, *limit);
        return;
    }
    curve->open.low = least(curve->open.low, bytes);
    curve->open.high = most(curve->open.high, bytes);
    curve->open.last = bytes;
}

/* Moves the open point to the others, and leaves at most `limit` of them. */
void curve_thin(struct curve *curve, size_t limit);

#endif
