/* SPDX-License-Identifier: Apache-2.0 */
#include "trend.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LEVELS = 64,
    MIN_IRREGULAR_GAINS = 5, /* fewer at odd intervals are one-off events */
    MIN_RECORDS = 9,         /* a buffer for the largest batch so far grows about log(n) times */
    MANY_GAINS = 24,
    MAX_STRAYS = 2,
    PAGE = 4096,
    SMALL_ARRAY = 4 * PAGE,
    MEGABYTE = 1 << 20,
};

static uint64_t longest_gap(const struct gain *gains, size_t count)
{
    uint64_t longest = 0;
    for (size_t i = 1; i < count; i++)
        longest = most(longest, gains[i].period - gains[i - 1].period);
    return longest;
}

/* The first gain only starts the clock, so that the rate is exact at any fixed interval. */
static struct trend measure(const struct gain *gains, size_t count)
{
    const struct gain *last = &gains[count - 1];
    struct trend trend = {TREND_RISING, .first = gains->period, .since = gains->at,
                          .span = last->period - gains->period};
    trend.regular = longest_gap(gains, count) * (count - 1) == trend.span;
    uint64_t bytes = 0;
    for (size_t i = 1; i < count; i++)
        bytes += gains[i].bytes;
    trend.rate = (double)bytes / (double)most(excess(last->at, gains->at), 1);
    return trend;
}

static bool has_stopped(const struct gain *gains, size_t count, const struct trend *trend,
                        const struct trend_rules *rules)
{
    uint64_t pause = excess(rules->horizon, gains[count - 1].period);
    uint64_t usual = 2 * longest_gap(gains, count);
    if (!trend->regular)
        usual = most(usual, 4 * trend->span / most(count - 1, 1));
    return pause >= usual && pause > trend->span / rules->patience;
}

/* The weight gained in the later half of the time up to the horizon, against the earlier half. */
static double pace(const struct gain *gains, size_t count, uint64_t horizon)
{
    uint64_t half = (horizon - gains->period + 1) / 2;
    double earlier = 0;
    double later = 0;
    for (size_t i = 0; i < count; i++) {
        earlier += gains[i].period < gains->period + half ? (double)gains[i].weight : 0;
        later += gains[i].period > horizon - half ? (double)gains[i].weight : 0;
    }
    return earlier > 0 ? later / earlier : 1;
}

/* A steady rise in the later half alone: a leak that shares its site with a cache. */
static struct trend steady_tail(const struct gain *gains, size_t count, uint64_t horizon)
{
    uint64_t middle = gains->period + (horizon - gains->period) / 2;
    for (; count && gains->period <= middle; count--)
        gains++;
    if (count < MIN_IRREGULAR_GAINS)
        return (struct trend){0};
    struct trend tail = measure(gains, count);
    bool steady = pace(gains, count, gains[count - 1].period) >= 0.8;
    return steady && (tail.regular || count >= MANY_GAINS) ? tail : (struct trend){0};
}

/* One-off gains long before a late start would water down its rate. */
static size_t count_strays(const struct gain *gains, size_t count)
{
    for (size_t strays = MAX_STRAYS; strays; strays--)
        if (count >= strays + MIN_IRREGULAR_GAINS &&
            gains[strays].period - gains[strays - 1].period >
                4 * longest_gap(gains + strays, count - strays))
            return strays;
    return 0;
}

static bool is_persistent(const struct gain *gains, size_t count, const struct trend *trend,
                          uint64_t horizon)
{
    uint64_t gap = most(longest_gap(gains, count), excess(horizon, gains[count - 1].period));
    if (count >= MANY_GAINS)
        return gap <= trend->span / 4;
    /* The less there is, the more of the run it must cover, and the more evenly. */
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += gains[i].bytes;
    uint64_t min_span = bytes >= MEGABYTE ? 0 : bytes >= PAGE ? horizon / 3 : horizon * 3 / 4;
    uint64_t leeway = bytes >= PAGE ? trend->span : trend->span / 2;
    return trend->span >= min_span && gap * (count - 1) <= trend->span + leeway;
}

struct trend trend_of_gains(const struct gain *gains, size_t count, struct trend_rules rules)
{
    if (count < most(rules.min_gains, 2))
        return (struct trend){0};
    size_t strays = count_strays(gains, count);
    gains += strays;
    count -= strays;
    struct trend trend = measure(gains, count);
    if (has_stopped(gains, count, &trend, &rules))
        return (struct trend){.shape = TREND_LEVELLED};
    if (trend.span < rules.min_span || (!trend.regular && count < MIN_IRREGULAR_GAINS))
        return (struct trend){0};
    double ratio = pace(gains, count, rules.horizon);
    trend.persistent = is_persistent(gains, count, &trend, rules.horizon);
    if (ratio >= 0.6)
        return trend;
    struct trend tail = steady_tail(gains, count, rules.horizon);
    tail.persistent = true;
    if (tail.shape == TREND_RISING)
        return tail;
    return ratio >= 0.4 ? trend : (struct trend){.shape = TREND_LEVELLED};
}

/* Appends a level, or merges it with the last of the same run. Returns the new count. */
static size_t merge_level(struct level *levels, size_t count, struct level level, unsigned shift)
{
    if (!count || levels[count - 1].period >> shift != level.period >> shift)
        levels[count++] = level;
    else if (level.bytes < levels[count - 1].bytes)
        levels[count - 1] = level;
    return count;
}

static size_t thin(struct level *to, const struct level *from, size_t count, unsigned shift)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        kept = merge_level(to, kept, from[i], shift);
    return kept;
}

static struct history *enlarged(struct history *old)
{
    size_t capacity = old ? old->capacity * 2U : 1;
    struct history *history = ms_alloc(1, sizeof *history + capacity * sizeof(struct level));
    if (old)
        memcpy(history, old, sizeof *old + old->count * sizeof(struct level));
    free(old);
    history->capacity = (uint16_t)capacity;
    return history;
}

void history_add(struct history **place, struct level level)
{
    struct history *history = *place;
    if (level.bytes == (history ? history->latest : 0))
        return;
    if (!history || (history->count == history->capacity && history->count < MAX_LEVELS))
        *place = history = enlarged(history);
    while (history->count == MAX_LEVELS)
        history->count =
            (uint16_t)thin(history->levels, history->levels, history->count, ++history->shift);
    history->count = (uint16_t)merge_level(history->levels, history->count, level, history->shift);
    history->latest = level.bytes;
    if (level.bytes > history->peak_bytes) {
        history->peak_bytes = level.bytes;
        history->peak_blocks = level.blocks;
    }
}

/* How many levels come before the fall, if the history ends at less than half of its height. */
static size_t count_before_fall(const struct level *levels, size_t count)
{
    uint64_t top = 0;
    for (size_t i = 0; i < count; i++)
        top = most(top, levels[i].bytes);
    if (count && levels[count - 1].bytes < top / 2)
        while (count > 1 && levels[count - 1].bytes < top - top / 16)
            count--;
    return count;
}

/* An array that doubles when full gains seldom: each time twice as much, after twice as long. */
static bool is_doubling(const struct gain *gains, size_t count, uint64_t height,
                        const struct trend_rules *rules)
{
    if (count < 3)
        return false;
    const struct gain *last = &gains[count - 1];
    for (const struct gain *gain = last; gain > last - 3; height -= gain->bytes, gain--)
        if (gain->bytes < height / 2 - height / 32 || gain->bytes > height / 2 + height / 32)
            return false;
    uint64_t gap = last->period - last[-1].period;
    uint64_t earlier_gap = last[-1].period - last[-2].period;
    return 2 * gap >= 3 * earlier_gap && gap <= 3 * earlier_gap &&
           gap + earlier_gap >= rules->min_span && rules->horizon - last->period <= 2 * (gap + 1);
}

/* The new heights of a history, in blocks or in bytes. */
struct ascent {
    struct gain gains[MAX_LEVELS];
    size_t count;
    uint64_t base;
    uint64_t height;
    uint64_t deepest_dip;
};

static void find_ascent(struct ascent *ascent, const struct level *levels, size_t count,
                        unsigned run, const struct trend_rules *rules, bool in_blocks)
{
    *ascent = (struct ascent){0};
    uint64_t bytes = 0;
    for (const struct level *level = levels; level < levels + count; level++) {
        uint64_t period = level->period >> run;
        uint64_t value = in_blocks ? level->blocks : level->bytes;
        uint64_t rise = excess(value, ascent->height);
        if (period <= rules->warm) {
            ascent->base = ascent->height = value;
            bytes = level->bytes;
        } else if (rise && period <= rules->horizon) {
            ascent->gains[ascent->count++] =
                (struct gain){period, level->at, rise, excess(level->bytes, bytes)};
            ascent->base = ascent->base ? ascent->base : value;
            bytes = most(bytes, level->bytes);
        }
        ascent->height = most(ascent->height, value);
        ascent->deepest_dip = most(ascent->deepest_dip, ascent->height - value);
    }
}

struct trend trend_of_history(const struct history *history, unsigned shift,
                              struct trend_rules rules, bool may_fall)
{
    struct level levels[MAX_LEVELS];
    unsigned run = (unsigned)most(shift, history->shift);
    size_t all = thin(levels, history->levels, history->count, run);
    size_t count = count_before_fall(levels, all);
    rules.warm >>= run - shift;
    rules.horizon >>= run - shift;
    rules.min_span >>= run - shift;
    if (count < all) {
        uint64_t fall = levels[count].period >> run;
        if (!may_fall && fall < rules.last >> (run - shift))
            return (struct trend){0};
        rules.horizon = least(rules.horizon, fall - 1);
    }

    /* Blocks are immune to varying sizes. Bytes decide only where the blocks stay as many. */
    struct ascent ascent;
    find_ascent(&ascent, levels, count, run, &rules, true);
    bool in_bytes = ascent.count < 2 || ascent.height < ascent.base + 2;
    if (in_bytes)
        find_ascent(&ascent, levels, count, run, &rules, false);
    /* Noise reaches new heights too, but falls about as far as it rises. */
    if (ascent.deepest_dip > (ascent.height - ascent.base) / 4)
        return (struct trend){0};
    if (rules.min_gains <= MIN_IRREGULAR_GAINS &&
        is_doubling(ascent.gains, ascent.count, history->peak_bytes, &rules)) {
        struct trend doubling = measure(ascent.gains + ascent.count - 3, 3);
        doubling.persistent = history->peak_bytes >= SMALL_ARRAY;
        return doubling;
    }
    rules.min_gains = most(rules.min_gains, MIN_IRREGULAR_GAINS);
    struct trend trend = trend_of_gains(ascent.gains, ascent.count, rules);
    if (trend.shape == TREND_RISING && in_bytes && !trend.regular && ascent.count < MIN_RECORDS)
        return (struct trend){.shape = TREND_LEVELLED};
    return trend;
}
