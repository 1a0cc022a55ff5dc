/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the ticks in records into time since the epoch, with no calibration pause. */
#ifndef MS_CAPTURE_CLOCK_H
#define MS_CAPTURE_CLOCK_H

#include "util/util.h"

/* The latest pair of ticks and time, and the rate. Records lie close to it, so nothing drifts. */
struct ms_scale {
    uint64_t ticks;
    uint64_t time;
    double ns_per_tick;
};

struct ms_clock {
    struct ms_scale counter;
    struct ms_scale monotonic;
    uint64_t first_ticks;
    uint64_t first_time;
    bool counter_usable;
};

/* From CLOCK_MONOTONIC. The first call fixes it, so that setting the clock moves no event. */
uint64_t ms_clock_epoch_offset(void);
void ms_clock_start(struct ms_clock *clock);
/* Updates both scales, and returns the time now. */
uint64_t ms_clock_anchor(struct ms_clock *clock);

static inline uint64_t ms_scale_time(const struct ms_scale *scale, uint64_t ticks)
{
    const double most_ahead_ns = 1e9, most_behind_ns = 1e17;
    double ahead = (double)(int64_t)(ticks - scale->ticks) * scale->ns_per_tick;
    /* Time never runs backwards, so one damaged record must not carry it far into the future. */
    return ms_likely(ahead < most_ahead_ns && ahead > -most_behind_ns)
               ? scale->time + (uint64_t)(int64_t)ahead
               : scale->time;
}

#endif
