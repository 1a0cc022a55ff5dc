/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Memory leaks if it keeps gaining blocks that have outlived every block that was freed. Failing
 * that, it leaks if its live bytes keep rising, as with a buffer that is replaced by ever larger
 * ones, or a queue that fills faster than it drains.
 */
#include "trend.h"

#include <string.h>

const char *const trend_rule_names[RULE_COUNT] = {
    "few_gains",   "brief",         "released",       "noise",          "stopped",
    "slowed",      "filling",       "garbage",        "largest_so_far", "turnover",
    "slowing",     "sporadic",      "uncollected",    "late",           "startup",
    "set_peak",    "setup",         "fixed_interval", "epochs",         "repeated_gains",
    "steady_tail", "rising_blocks", "rising_bytes",   "doubling",
};

/* ---- Gains ---- */

static uint64_t longest_gap(const struct gain *gains, size_t count)
{
    uint64_t longest = 0;
    for (size_t i = 1; i < count; i++)
        longest = most(longest, gains[i].period - gains[i - 1].period);
    return longest;
}

static uint64_t bytes_of(const struct gain *gains, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += gains[i].bytes;
    return bytes;
}

/* The first gain only starts the clock, so that the rate is exact at any fixed interval. */
static struct trend measure(const struct gain *gains, size_t count)
{
    const struct gain *last = &gains[count - 1];
    uint64_t span = last->period - gains->period;
    bool fixed = longest_gap(gains, count) * (count - 1) == span;
    return (struct trend){fixed ? RULE_FIXED_INTERVAL : RULE_REPEATED_GAINS,
                          .first = gains->period,
                          .since = gains->at,
                          .until = last->at,
                          .span = span,
                          .rate = (double)bytes_of(gains + 1, count - 1) /
                                  (double)most(excess(last->at, gains->at), 1)};
}

static bool has_stopped(const struct gain *gains, size_t count, const struct trend *trend,
                        const struct window *window)
{
    uint64_t pause = excess(window->horizon, gains[count - 1].period);
    uint64_t usual = STOP_LONGEST_GAPS * longest_gap(gains, count);
    if (trend->rule != RULE_FIXED_INTERVAL)
        usual = most(usual, STOP_MEAN_GAPS * trend->span / most(count - 1, 1));
    return pause >= usual &&
           pause > trend->span / (window->stepped ? STOP_STEPS_PART : STOP_SLICES_PART);
}

/* The weight gained in the later half of the time up to the horizon, against the earlier half. */
static double later_percent(const struct gain *gains, size_t count, uint64_t horizon)
{
    uint64_t half = (horizon - gains->period + 1) / 2;
    double earlier = 0;
    double later = 0;
    for (size_t i = 0; i < count; i++) {
        earlier += gains[i].period < gains->period + half ? (double)gains[i].weight : 0;
        later += gains[i].period > horizon - half ? (double)gains[i].weight : 0;
    }
    return earlier > 0 ? 100 * later / earlier : 100;
}

static double gap_before(const struct gain *gain, bool by_work)
{
    return (double)(by_work ? excess(gain->work, gain[-1].work) : gain->period - gain[-1].period);
}

/* By how much a rate falls from start to end, as a part of its mean. */
struct decline {
    bool is_known;
    double part;
    double variance;
};

/*
 * Each gain is spread over the gap before it. A rate that changes by k of its mean moves their
 * centre by k / 12, and the gains' scatter around the mean rate gives the error.
 */
static struct decline decline_of(const struct gain *gains, size_t count, uint64_t horizon,
                                 bool by_work)
{
    double span = 0;
    double total = 0;
    for (size_t i = 1; i < count; i++) {
        span += gap_before(&gains[i], by_work);
        total += (double)gains[i].weight;
    }
    /* A weight in bytes is that of one buffer. */
    if (by_work &&
        span * MIN_FREES_PART < (gains[1].weight == gains[1].bytes ? (double)count : total))
        return (struct decline){0};
    double centre = 0;
    double scatter = 0;
    double from = 0;
    for (size_t i = 1; i < count; i++) {
        double gap = gap_before(&gains[i], by_work) / span;
        double share = (double)gains[i].weight / total;
        centre += share * (from + gap / 2);
        scatter += (share - gap) * (share - gap);
        from += gap;
    }
    /* A pause at the end counts as far as it is longer than the mean gap. */
    uint64_t periods = gains[count - 1].period - gains->period;
    uint64_t pause = excess(horizon, gains[count - 1].period + periods / most(count - 1, 1));
    centre *= (double)periods / (double)(periods + pause);
    return (struct decline){true, 12 * (0.5 - centre), 12 * scatter};
}

static bool exceeds_error(struct decline decline, double difference, double percent)
{
    return decline.is_known && difference > 0 &&
           difference * difference > decline.variance * percent * percent / 1e4;
}

/* Whether the rate surely falls by less than `percent`. */
static bool is_steady(const struct gain *gains, size_t count, const struct window *window,
                      double percent)
{
    for (int by_work = false; by_work <= !window->stepped; by_work++) {
        struct decline decline = decline_of(gains, count, window->horizon, by_work);
        if (exceeds_error(decline, percent / 100 - decline.part, MARGIN_PERCENT))
            return true;
    }
    return false;
}

/* Time alone does not show it: on a busy machine, a leak slows down too. */
static bool surely_slows(const struct gain *gains, size_t count, const struct window *window)
{
    for (int by_work = false; by_work <= !window->stepped; by_work++) {
        struct decline decline = decline_of(gains, count, window->horizon, by_work);
        if (!exceeds_error(decline, decline.part, SLOWING_MARGIN_PERCENT))
            return false;
    }
    return true;
}

/* Growth that has slowed may be a leak that shares its site with a cache. Its later half tells. */
static struct trend judge_slower(const struct gain *gains, size_t count,
                                 const struct window *window)
{
    struct trend whole = measure(gains, count);
    whole.rule = window->ran_out ? whole.rule : RULE_SLOWING;
    double later = later_percent(gains, count, window->horizon);
    whole.decline_percent = later < STEADY_TAIL_PERCENT ? (unsigned)(100.5 - later) : 0;
    bool slows = whole.decline_percent && !window->ran_out && surely_slows(gains, count, window);
    uint64_t middle = gains->period + (window->horizon - gains->period) / 2;
    for (; count && gains->period <= middle; count--)
        gains++;
    bool is_notable = bytes_of(gains, count) >= window->peak_bytes / NOTABLE_PEAK_PART;
    if (count >= MIN_GAINS &&
        later_percent(gains, count, gains[count - 1].period) >= STEADY_TAIL_PERCENT) {
        struct trend tail = measure(gains, count);
        bool fixed = tail.rule == RULE_FIXED_INTERVAL;
        tail.rule = RULE_STEADY_TAIL;
        if ((count >= MANY_GAINS || (fixed && later < LEVELLED_PERCENT)) &&
            is_steady(gains, count, window, TAIL_DECLINE_PERCENT))
            return tail;
        if (count >= MANY_GAINS)
            return whole;
    }
    if (later < (is_notable ? NOTABLE_LEVELLED_PERCENT : LEVELLED_PERCENT))
        return (struct trend){RULE_SLOWED};
    return slows && !is_notable ? (struct trend){RULE_FILLING} : whole;
}

/* One-off gains long before a late start would lower its rate. */
static size_t count_outliers(const struct gain *gains, size_t count)
{
    for (size_t outliers = MAX_OUTLIERS; outliers; outliers--)
        if (count >= outliers + MIN_GAINS &&
            gains[outliers].period - gains[outliers - 1].period >
                OUTLIER_GAPS * longest_gap(gains + outliers, count - outliers))
            return outliers;
    return 0;
}

static bool is_sporadic(const struct gain *gains, size_t count, uint64_t span, uint64_t horizon)
{
    uint64_t gap = most(longest_gap(gains, count), excess(horizon, gains[count - 1].period));
    uint64_t bytes = bytes_of(gains, count);
    /* A buffer that grows by a factor is replaced ever more seldom. */
    bool is_buffer = gains->weight == gains->bytes && bytes >= SMALL_GROWTH_BYTES;
    if (count >= (is_buffer ? MIN_RECORD_SIZES : MANY_GAINS))
        return gap > span / LONG_GAP_PART;
    /* The less there is, the more of the run it must cover, and the more evenly. */
    if (bytes < TINY_GROWTH_BYTES)
        return span < horizon * TINY_GROWTH_PERCENT / 100 || gap * (count - 1) > span + span / 2;
    return (bytes < SMALL_GROWTH_BYTES && span < horizon / SMALL_GROWTH_PART) ||
           gap * (count - 1) > 2 * span;
}

static struct trend judge_gains(const struct gain *gains, size_t count, const struct window *window)
{
    if (count < most(window->min_gains, 2))
        return (struct trend){RULE_FEW_GAINS};
    size_t outliers = count_outliers(gains, count);
    gains += outliers;
    count -= outliers;
    struct trend trend = measure(gains, count);
    if (has_stopped(gains, count, &trend, window))
        return (struct trend){RULE_STOPPED};
    if (trend.span < window->min_span)
        return (struct trend){RULE_BRIEF};
    if (trend.rule != RULE_FIXED_INTERVAL && count < MIN_GAINS)
        return (struct trend){RULE_FEW_GAINS};
    bool sporadic = !window->stepped && !window->ran_out &&
                    is_sporadic(gains, count, trend.span, window->horizon);
    if (!is_steady(gains, count, window, MAX_DECLINE_PERCENT))
        trend = judge_slower(gains, count, window);
    if (sporadic && trend_shape(trend) == TREND_RISING && trend.rule != RULE_STEADY_TAIL)
        trend.rule = RULE_SPORADIC;
    return trend;
}

static bool are_close(uint64_t a, uint64_t b)
{
    return difference_of(a, b) <= least(a, b) / EPOCH_ERROR_PART;
}

/* A like gain in each epoch of the run. The first may fall in warm-up, and the last after the
 * steps. */
static bool gains_by_epoch(const struct gain *gains, size_t count, const struct window *window)
{
    uint64_t epoch = gains[1].at - gains->at;
    for (size_t i = 1; i < count; i++)
        if (!are_close(gains[i].at - gains[i - 1].at, epoch) ||
            !are_close(gains[i].weight, gains->weight))
            return false;
    return epoch >= most(MIN_EPOCH_STEPS, window->min_span) &&
           gains->period <= window->warmup + 2 * epoch &&
           window->horizon < gains[count - 1].period + 2 * epoch;
}

/* Judges the gains that came after warm-up and have outlived every freed block. */
static struct trend judge_survivors(const struct series *series, struct window window)
{
    window.horizon = window_horizon(&window, series->lifetime);
    window.min_span = most(window.min_span, series->lifetime);
    const struct gain *gains = series->gains;
    size_t count = series->count;
    while (count && gains[count - 1].period > window.horizon)
        count--;
    for (; count && gains->period <= window.warmup; count--)
        gains++;
    struct trend trend = judge_gains(gains, count, &window);
    /* A server may have loaded for longer than it has served. */
    if (trend.rule == RULE_BRIEF && window.late_span &&
        bytes_of(gains, count) >= SMALL_GROWTH_BYTES) {
        window.min_span = most(window.late_span, series->lifetime);
        trend = judge_gains(gains, count, &window);
        trend.rule = trend_shape(trend) == TREND_RISING ? RULE_LATE : RULE_BRIEF;
    }
    if (trend.rule != RULE_FEW_GAINS || count < 2 || !window.stepped ||
        window.min_gains > MIN_STEP_GAINS)
        return trend;
    struct gain epochs[MIN_GAINS + 1];
    memcpy(epochs + 1, gains, count * sizeof *gains);
    const struct gain *newest = &series->gains[series->count - 1];
    if (newest->period > window.last)
        epochs[++count] = *newest;
    const struct gain *first =
        count >= MIN_STEP_GAINS && gains_by_epoch(epochs + 1, count, &window) ? epochs + 1 : NULL;
    for (const struct gain *early = series->gains; !first && early < gains; early++) {
        epochs[0] = *early;
        if (gains_by_epoch(epochs, count + 1, &window))
            first = epochs;
    }
    if (first) {
        trend = measure(first, count + (first == epochs));
        trend.rule = RULE_EPOCHS;
    }
    return trend;
}

/* ---- Levels ---- */

/* How many levels come before the fall, if the history ends at less than half of its height. */
static size_t count_before_fall(const struct level *levels, size_t count)
{
    uint64_t top = 0;
    for (size_t i = 0; i < count; i++)
        top = most(top, levels[i].bytes);
    if (count && levels[count - 1].bytes < top / 2)
        while (count > 1 && levels[count - 1].bytes < top - top / TOP_PART)
            count--;
    return count;
}

/* An array that doubles when full gains seldom: each time twice as much, after twice as long. */
static bool is_doubling(const struct gain *gains, size_t count, uint64_t height,
                        const struct window *window)
{
    if (count < DOUBLINGS || window->min_gains > MIN_GAINS)
        return false;
    const struct gain *last = &gains[count - 1];
    for (const struct gain *gain = last; gain > last - DOUBLINGS; height -= gain->bytes, gain--)
        if (difference_of(gain->bytes, height / 2) > height / DOUBLING_ERROR_PART)
            return false;
    uint64_t gap = last->period - last[-1].period;
    uint64_t earlier_gap = last[-1].period - last[-2].period;
    return 2 * gap >= 3 * earlier_gap && gap <= 3 * earlier_gap &&
           gap + earlier_gap >= window->min_span && window->horizon - last->period <= 2 * (gap + 1);
}

/* The new highs of a history, in blocks or in bytes. */
struct highs {
    struct gain gains[MAX_LEVELS];
    size_t count;
    uint64_t base;
    uint64_t height;
    uint64_t deepest_dip;
};

static void find_highs(struct highs *highs, const struct level *levels, size_t count,
                       const struct window *window, bool in_blocks)
{
    *highs = (struct highs){0};
    uint64_t bytes = 0;
    for (const struct level *level = levels; level < levels + count; level++) {
        uint64_t period = level->period >> window->shift;
        uint64_t value = in_blocks ? level->blocks : level->bytes;
        uint64_t rise = excess(value, highs->height);
        if (period <= window->warmup) {
            highs->base = highs->height = value;
            bytes = level->bytes;
        } else if (rise && period <= window->horizon) {
            highs->gains[highs->count++] =
                (struct gain){period, level->at, rise, excess(level->bytes, bytes), level->work};
            highs->base = highs->base ? highs->base : value;
            bytes = most(bytes, level->bytes);
        }
        /* Highs from which it has come all the way down were bursts, and growth begins anew. */
        if (!rise && value <= highs->base + excess(highs->height, highs->base) / EMPTIED_PART)
            highs->count = 0;
        highs->height = most(highs->height, value);
        highs->deepest_dip = most(highs->deepest_dip, highs->height - value);
    }
}

/* Records come by chance, but concatenation adds as much each time. */
static bool are_alike(const struct gain *gains, size_t count)
{
    while (count > 1 && are_close(gains[count - 1].bytes, gains->bytes))
        count--;
    return count == 1;
}

static struct trend judge_history(const struct history *history, struct window window)
{
    /* From here on, a period is one of the history's runs. */
    unsigned coarser = (unsigned)excess(history->shift, window.shift);
    window.shift += coarser;
    window.warmup >>= coarser;
    window.horizon >>= coarser;
    window.min_span >>= coarser;
    struct level levels[MAX_LEVELS];
    size_t all = history_thin(levels, history->levels, history->count, window.shift);
    size_t count = count_before_fall(levels, all);
    bool released = false;
    if (count < all) {
        uint64_t fall = levels[count].period >> window.shift;
        released = window.stepped && fall < window.last >> coarser;
        if (released && history->peak_bytes < window.peak_bytes / RAMP_PEAK_PART)
            return (struct trend){RULE_RELEASED};
        window.horizon = least(window.horizon, fall - 1);
        /* A loop that has ended has not levelled off, however long its results are then used. */
        if (window.is_phase)
            window.horizon = least(window.horizon, levels[count - 1].period >> window.shift);
    }

    /* Blocks are immune to varying sizes. Bytes decide only where the blocks stay as many. */
    struct highs highs;
    find_highs(&highs, levels, count, &window, true);
    bool in_bytes = highs.count < 2 || highs.height < highs.base + 2;
    if (in_bytes)
        find_highs(&highs, levels, count, &window, false);
    /* Noise reaches new highs too, but falls about as far as it rises. */
    if (highs.deepest_dip > (highs.height - highs.base) / NOISE_DIP_PART)
        return (struct trend){released ? RULE_RELEASED : RULE_NOISE};
    if (!released && is_doubling(highs.gains, highs.count, history->peak_bytes, &window)) {
        struct trend trend = measure(highs.gains + highs.count - DOUBLINGS, DOUBLINGS);
        bool sure = window.stepped || window.ran_out || history->peak_bytes >= SMALL_ARRAY_BYTES;
        trend.rule = sure ? RULE_DOUBLING : RULE_SPORADIC;
        return trend;
    }
    window.min_gains = most(window.min_gains, MIN_GAINS);
    struct trend trend = judge_gains(highs.gains, highs.count, &window);
    if (released)
        trend.rule = trend_is_leak(trend) ? RULE_SET_PEAK : RULE_RELEASED;
    if (trend_shape(trend) != TREND_RISING)
        return trend;
    if (in_bytes && highs.count < MIN_RECORD_SIZES && trend.rule != RULE_FIXED_INTERVAL &&
        !are_alike(highs.gains + 1, highs.count - 1))
        return (struct trend){RULE_LARGEST_SO_FAR};
    if (trend_is_leak(trend))
        trend.rule = in_bytes ? RULE_RISING_BYTES : RULE_RISING_BLOCKS;
    return trend;
}

/* Garbage is collected at odd intervals, so one that is longer than any before proves little. */
static struct trend allow_for_garbage(const struct series *series, struct trend trend,
                                      const struct window *window)
{
    const struct history *history = series->history;
    bool was_emptied = history && !history->levels->blocks;
    for (size_t i = 1; history && i < history->count; i++) {
        const struct level *level = &history->levels[i];
        was_emptied |= level->period >> window->shift <= trend.first &&
                       level->blocks < level[-1].blocks &&
                       level->blocks <= most(level[-1].blocks / EMPTIED_PART, 1);
    }
    if (!was_emptied || !series->lifetime)
        return trend;
    uint64_t lifetimes = trend.span / (series->lifetime + 1);
    if (lifetimes < GARBAGE_LIFETIMES)
        return (struct trend){RULE_GARBAGE};
    trend.rule = lifetimes < LEAK_LIFETIMES && !window->ran_out ? RULE_UNCOLLECTED : trend.rule;
    return trend;
}

struct trend trend_of(const struct series *series, struct window window)
{
    struct trend by_gains = judge_survivors(series, window);
    if (trend_shape(by_gains) == TREND_RISING)
        return allow_for_garbage(series, by_gains, &window);
    const struct history *history = series->history;
    if (!history || series->gains_only)
        return by_gains;
    struct trend trend = judge_history(history, window);
    if (trend_shape(trend) != TREND_RISING)
        return by_gains.rule == RULE_FEW_GAINS ? trend : by_gains;
    trend.by_history = true;
    return history->latest < history->peak_bytes / 2 ? trend
                                                     : allow_for_garbage(series, trend, &window);
}
