/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a device's ticks into the host's time. */
#ifndef MS_DRIVER_CLOCK_H
#define MS_DRIVER_CLOCK_H

#include <memscope/types.h>

#define NS_PER_MS 1000000
#define CLOCK_ANCHORS 256

struct clock_anchor {
    uint64_t ticks;
    uint64_t time;
};

/* Zeroed, but for a non-zero `khz`. */
struct device_clock {
    uint64_t khz;
    size_t count; /* of all anchors so far; the latest are kept */
    struct clock_anchor anchors[CLOCK_ANCHORS];
    struct clock_anchor best; /* of the round under way */
    uint64_t best_width;
    uint64_t last_time;
};

/*
 * In a round, the counter is read a few times, each between two known times. The reading with the
 * least time around it becomes an anchor, so one that the scheduler interrupted does no harm.
 */
void clock_begin_round(struct device_clock *clock, uint64_t time);
void clock_add_reading(struct device_clock *clock, uint64_t time, uint64_t ticks, bool is_last);

/* Rises with the ticks. Needs an anchor. */
uint64_t clock_time_of(const struct device_clock *clock, uint64_t ticks);

#endif
