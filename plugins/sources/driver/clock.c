/* SPDX-License-Identifier: Apache-2.0 */
/* Times lie on the line between the anchors around them, so the two clocks cannot drift apart. */
#include "clock.h"

#define TRUSTED_SPAN (UINT64_C(1000) * NS_PER_MS) /* long enough to measure the counter's rate */

/* 0 is the latest. */
static const struct clock_anchor *anchor_back(const struct device_clock *clock, size_t age)
{
    return &clock->anchors[(clock->count - 1 - age) % CLOCK_ANCHORS];
}

static void add_anchor(struct device_clock *clock, struct clock_anchor anchor)
{
    const struct clock_anchor *latest = clock->count ? anchor_back(clock, 0) : NULL;
    if (latest && (anchor.ticks <= latest->ticks || anchor.time <= latest->time))
        clock->count = 0; /* the counter has started again */
    clock->anchors[clock->count++ % CLOCK_ANCHORS] = anchor;
}

void clock_begin_round(struct device_clock *clock, uint64_t time)
{
    clock->last_time = time;
    clock->best_width = UINT64_MAX;
}

void clock_add_reading(struct device_clock *clock, uint64_t time, uint64_t ticks, bool is_last)
{
    uint64_t width = time > clock->last_time ? time - clock->last_time : 0;
    if (width <= clock->best_width) {
        clock->best = (struct clock_anchor){ticks, time - width / 2};
        clock->best_width = width;
    }
    clock->last_time = time;
    if (is_last)
        add_anchor(clock, clock->best);
}

/* From `anchor`, at the rate of `ns` in `per_ticks`. */
static uint64_t project(const struct clock_anchor *anchor, uint64_t ticks, uint64_t ns,
                        uint64_t per_ticks)
{
    bool later = ticks >= anchor->ticks;
    uint64_t distance = later ? ticks - anchor->ticks : anchor->ticks - ticks;
    unsigned __int128 elapsed = (unsigned __int128)distance * ns / per_ticks;
    if (later)
        return elapsed < UINT64_MAX - anchor->time ? anchor->time + (uint64_t)elapsed : UINT64_MAX;
    return elapsed < anchor->time ? anchor->time - (uint64_t)elapsed : 0;
}

static uint64_t project_along(const struct clock_anchor *anchor, uint64_t ticks,
                              const struct clock_anchor *from, const struct clock_anchor *to)
{
    return project(anchor, ticks, to->time - from->time, to->ticks - from->ticks);
}

uint64_t clock_time_of(const struct device_clock *clock, uint64_t ticks)
{
    size_t kept = clock->count < CLOCK_ANCHORS ? clock->count : CLOCK_ANCHORS;
    const struct clock_anchor *latest = anchor_back(clock, 0);
    const struct clock_anchor *oldest = anchor_back(clock, kept - 1);
    if (ticks >= oldest->ticks && ticks < latest->ticks) {
        size_t age = 1;
        while (anchor_back(clock, age)->ticks > ticks)
            age++;
        const struct clock_anchor *before = anchor_back(clock, age);
        return project_along(before, ticks, before, anchor_back(clock, age - 1));
    }
    const struct clock_anchor *nearest = ticks < oldest->ticks ? oldest : latest;
    return latest->time - oldest->time >= TRUSTED_SPAN
               ? project_along(nearest, ticks, oldest, latest)
               : project(nearest, ticks, NS_PER_MS, clock->khz);
}
