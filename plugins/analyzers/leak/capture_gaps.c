/* SPDX-License-Identifier: Apache-2.0 */
/* When the capture window was closed. A site's blocks from then lie at the pool's hidden site. */
#include "evidence.h"

#include <stdlib.h>

#define MAX_GAPS 256

static void merge_pairs(capture_gap_list *gaps)
{
    gaps->count /= 2;
    for (size_t at = 0; at < gaps->count; at++) {
        const struct capture_gap *pair = &gaps->items[2 * at];
        gaps->items[at] =
            (struct capture_gap){pair[0].from, pair[1].to, pair[0].closed + pair[1].closed};
    }
}

void capture_gaps_add(capture_gap_list *gaps, uint64_t from, uint64_t to)
{
    if (gaps->count == MAX_GAPS)
        merge_pairs(gaps);
    if (!gaps->count || gaps->items[gaps->count - 1].to != from)
        *MS_ARRAY_PUSH(*gaps) = (struct capture_gap){from};
    struct capture_gap *last = &gaps->items[gaps->count - 1];
    last->to = to;
    last->closed += to - from;
}

static double closed_between(const capture_gap_list *gaps, uint64_t from, uint64_t to)
{
    double closed = 0;
    for (size_t at = 0; at < gaps->count; at++) {
        const struct capture_gap *gap = &gaps->items[at];
        uint64_t overlap = excess(least(to, gap->to), most(from, gap->from));
        if (overlap)
            closed += (double)gap->closed * (double)overlap / (double)(gap->to - gap->from);
    }
    return closed;
}

static uint64_t open_steps_until(const capture_gap_list *gaps, uint64_t step)
{
    return step - (uint64_t)closed_between(gaps, 0, step);
}

/* Steps that were not captured are no pause of a leak, so it is judged again without them. */
struct trend trend_across_capture_gaps(const struct judge *judge, const struct series *series,
                                       struct window window)
{
    const capture_gap_list *gaps =
        &process_state(judge->leak, judge->pool->process)->capture_gaps[true];
    struct trend trend = trend_of(series, window);
    if (!window.stepped || trend_is_leak(trend) || series->count < MIN_STEP_GAINS ||
        closed_between(gaps, window.warmup, window.horizon) <= 0)
        return trend;
    struct gain *gains = ms_alloc(series->count, sizeof *gains);
    for (size_t at = 0; at < series->count; at++) {
        gains[at] = series->gains[at];
        gains[at].period = open_steps_until(gaps, gains[at].period);
    }
    window.warmup = open_steps_until(gaps, window.warmup);
    window.horizon = open_steps_until(gaps, window_horizon(&window, series->lifetime));
    struct trend joined = trend_of(
        &(struct series){gains, series->count, series->lifetime, series->history, true}, window);
    free(gains);
    joined.first = joined.since;
    return trend_is_leak(joined) ? joined : trend;
}

static uint64_t hidden_bytes_since(const struct judge *judge, uint64_t since)
{
    uint64_t bytes = 0;
    for (size_t at = 0; at < judge->sites.count; at++) {
        const struct evidence *e = &judge->sites.items[at];
        for (size_t i = 0; e->site && e->site->hidden && i < e->count; i++)
            bytes += e->cohorts[i].at > since ? e->cohorts[i].bytes : 0;
    }
    return bytes;
}

/*
 * A leak goes on while the window is closed, unless the program closes it only around other work.
 * So it is credited with no more than the pool has kept from those times.
 */
double rate_across_capture_gaps(const struct judge *judge, const struct trend *trend)
{
    const struct process_state *process = process_state(judge->leak, judge->pool->process);
    double span = (double)excess(trend->until, trend->since);
    double closed = closed_between(&process->capture_gaps[judge->timeline->stepped], trend->since,
                                   trend->until);
    if (closed <= 0 || closed >= span)
        return trend->rate;
    double while_open = trend->rate * span / (span - closed);
    double highest = trend->rate + (double)hidden_bytes_since(judge, trend->since) / span;
    return while_open < highest ? while_open : highest;
}
