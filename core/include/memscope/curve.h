/* SPDX-License-Identifier: Apache-2.0 */
/* Bytes over time, thinned as the run goes on. Every low and high is kept. */
#ifndef MEMSCOPE_CURVE_H
#define MEMSCOPE_CURVE_H

#include <memscope/util.h>

/* Time is cut into intervals of 2^shift ns. Thinning raises the shift. */
#define MS_FINEST_SHIFT 10

static inline uint64_t ms_interval_end(uint64_t time, unsigned shift)
{
    return ((time >> shift) + 1) << shift;
}

/* The values of one interval. */
typedef struct ms_point {
    uint64_t time; /* of the first */
    uint64_t low;
    uint64_t high;
    uint64_t last;
} ms_point;

/* Empty when zeroed. free() the items of its points. */
typedef struct ms_curve {
    uint64_t open_until;
    ms_point open;
    unsigned shift;
    MS_ARRAY(ms_point) points;
} ms_curve;

/* The slow half of ms_curve_add(). */
MS_API void ms_curve_open_point(ms_curve *curve, uint64_t time, uint64_t bytes, size_t limit);

static inline void ms_curve_add(ms_curve *curve, uint64_t time, uint64_t bytes, size_t limit)
{
    if (__builtin_expect(time >= curve->open_until, 0)) {
        ms_curve_open_point(curve, time, bytes, limit);
        return;
    }
    curve->open.low = bytes < curve->open.low ? bytes : curve->open.low;
    curve->open.high = bytes > curve->open.high ? bytes : curve->open.high;
    curve->open.last = bytes;
}

/* Moves the open point to the others, and leaves at most `limit` of them. */
MS_API void ms_curve_thin(ms_curve *curve, size_t limit);

#endif
