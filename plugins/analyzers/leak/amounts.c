/* SPDX-License-Identifier: Apache-2.0 */
/* Which blocks of a judged site belong to its growth, and what they held over time. */
#include "evidence.h"

/* Nobody frees what a library imports, or a model's weights, so those get no verdict. */
void add_holding(struct judge *judge, const struct evidence *e, enum trend_rule rule,
                 struct extent extent, uint64_t more_blocks)
{
    struct holding held = holding_of(e, extent, false);
    held.rule = rule;
    if (!e->site || site_state(&judge->leak->sites, e->site)->importing ||
        (e->site->hidden && ms_pool_is_approximate(judge->pool)))
        return;
    EACH_COHORT(c, e, extent)
    {
        held.blocks -= c->expected ? c->blocks : 0;
        held.bytes -= c->expected ? c->bytes : 0;
    }
    held.blocks += more_blocks;
    held.bytes += more_blocks * e->site->size;
    if (is_suppressed(judge->leak, held.stack))
        judge->verdicts.suppressed_bytes += held.bytes;
    else if (held.blocks)
        *MS_ARRAY_PUSH(judge->verdicts.holdings) = held;
}

/*
 * The periods whose blocks make up a leak. Those from before its start, and those too young to be
 * told from the site's turnover, count as part of it unless they are far more than it explains.
 */
static struct extent extent_of(const struct judge *judge, const struct series *series,
                               const struct trend *trend, const ms_site *site)
{
    /* Without a stack, what was there before the first step is likely to be something else. */
    struct extent all = {(site && !site->stack) || judge->timeline->start_time, UINT64_MAX};
    if (trend->by_history)
        return all;
    uint64_t young = window_horizon(&judge->window, series->lifetime) + 1;
    double old_bytes = 0, bytes = 0, young_bytes = 0, blocks = 0, gains = 0;
    uint64_t first_work = 0, last_work = 0;
    for (const struct gain *gain = series->gains; gain < series->gains + series->count; gain++) {
        bool proven = gain->period >= trend->first && gain->period < young;
        if (gain->period >= all.first)
            *(proven                 ? &bytes
              : gain->period < young ? &old_bytes
                                     : &young_bytes) += (double)gain->bytes;
        blocks += proven ? (double)gain->weight : 0;
        first_work = gains ? first_work : gain->work;
        last_work = proven ? gain->work : last_work;
        gains += proven;
    }
    double rate = bytes / (double)(young - trend->first);
    double spare = SPARE_BLOCKS / blocks > SPARE_GAINS / gains ? SPARE_BLOCKS * bytes / blocks
                                                               : SPARE_GAINS * bytes / gains;
    /* A server's first pauses count for little, so its first slices may hold several bursts. */
    double bursts = judge->window.stepped || judge->pool->sampled ? 0 : bytes;
    double by_time = rate * (double)trend->first;
    /* The first slices hold more iterations if the machine was less busy then. */
    bool shows_work = (double)excess(last_work, first_work) * MIN_FREES_PART >= blocks;
    double by_work = shows_work ? bytes * (double)first_work / (double)(last_work - first_work) : 0;
    if (old_bytes > OLD_BLOCKS_FACTOR * (by_work > by_time ? by_work : by_time) + spare + bursts)
        all.first = trend->first;
    if (young_bytes > YOUNG_BLOCKS_FACTOR * rate * (double)(series->lifetime + 1) + spare +
                          (series->lifetime ? 0 : bursts / LAST_BURST_PART))
        all.end = young;
    return all;
}

/* Blocks from before a leak's start that only share its size: more than its rate explains. */
static uint64_t count_unrelated(const struct judge *judge, const struct evidence *e, uint64_t first)
{
    if (!judge->window.stepped || !e->site || !e->site->size || e->grouped || e->trend.by_history)
        return 0;
    double explained = e->trend.rate * (double)(e->trend.first - first) / (double)e->site->size;
    return excess(holding_of(e, (struct extent){first, e->trend.first}, false).blocks,
                  (uint64_t)(explained + 0.99));
}

static size_t curve_point(const struct judge *judge, uint64_t period)
{
    return least(excess(period * CURVE_POINTS, 1) / most(judge->window.last, 1), CURVE_POINTS - 1);
}

static void draw_history(const struct judge *judge, const struct history *history,
                         struct growth *part)
{
    for (const struct level *level = history->levels; level < history->levels + history->count;
         level++)
        for (size_t at = curve_point(judge, level->period >> judge->timeline->shift);
             at < CURVE_POINTS; at++)
            part->curve[at] = level->bytes;
    /* One step's gain is needed with any fix. */
    uint64_t at_peak =
        excess(ms_site_peak_bytes(part->held.site), part->per_step ? (uint64_t)part->rate : 0);
    kept_from(part->kept, &judge->peaks, judge->timeline->start_time ?: history->levels->at,
              part->per_step, at_peak);
}

static uint64_t count_periods(const struct evidence *e)
{
    uint64_t periods = 0;
    for (size_t at = 0; at < e->count; at++)
        periods += !at || e->cohorts[at].period != e->cohorts[at - 1].period;
    return periods;
}

/* With any fix, the iteration in which a peak falls needs its own blocks, if all have some. */
static void draw_cohorts(const struct judge *judge, const struct evidence *e, struct extent extent,
                         struct growth *part)
{
    const struct peak *peaks = judge->peaks.items;
    size_t last = judge->peaks.count - 1;
    bool is_seldom = count_periods(e) < (judge->window.last - e->cohorts->period) / SELDOM_STEPS;
    uint64_t earlier = judge->timeline->start_time ?: e->cohorts->at;
    EACH_COHORT(c, e, extent)
    {
        part->curve[curve_point(judge, c->period)] += c->bytes;
        for (size_t at = last + 1; at-- && (part->per_step ? c->at < peaks[at].step + is_seldom
                                                           : earlier < peaks[at].time);)
            part->kept[at] += c->bytes;
        earlier = c->at;
    }
    for (size_t at = 1; at < CURVE_POINTS; at++)
        part->curve[at] += part->curve[at - 1];
    if (e->site)
        part->kept[last] = excess(
            least(part->kept[last], ms_site_peak_bytes(e->site)),
            part->per_step || part->held.estimated ? 0 : part->held.bytes / part->held.blocks);
}

/*
 * Whether a growth that was freed had more than its cohorts show. Clearing up may take several
 * slices, and only the last leaves cohorts. Nor do blocks as young as the site's turnover.
 */
static bool lacks_cohorts(const struct evidence *e, const struct growth *part, uint64_t held_bytes,
                          uint64_t peak_bytes)
{
    double missing = (double)excess(peak_bytes, held_bytes);
    double young = e->lifetime > 1 ? YOUNG_BLOCKS_FACTOR * part->rate * (double)e->lifetime : 0;
    return missing > 0 && (!part->per_step || missing <= young);
}

/* One site's part of a growth. Its other blocks get verdicts of their own. */
static struct growth part_of(struct judge *judge, const struct evidence *e, struct extent extent,
                             struct growth part)
{
    struct holding live = holding_of(e, extent, false);
    struct holding held = holding_of(e, extent, true);
    const struct history *history = e->grouped ? NULL : history_of(judge, e->site);
    bool by_history =
        history && (e->trend.by_history ||
                    (!live.blocks && lacks_cohorts(e, &part, held.bytes, history->peak_bytes)));
    if (by_history) {
        held.blocks = history->peak_blocks;
        held.bytes = history->peak_bytes;
        held.estimated |= judge->pool->sampled;
    }
    part.freed = live.bytes < held.bytes - held.bytes / 2;
    part.held = part.freed ? held : live;
    if (by_history)
        draw_history(judge, history, &part);
    else if (part.held.blocks)
        draw_cohorts(judge, e, extent, &part);
    uint64_t unrelated = count_unrelated(judge, e, extent.first);
    part.held.blocks -= unrelated;
    part.held.bytes -= unrelated ? unrelated * e->site->size : 0;
    add_holding(judge, e, RULE_FEW_GAINS, (struct extent){0, extent.first}, unrelated);
    add_holding(judge, e, RULE_TURNOVER, (struct extent){extent.end, UINT64_MAX}, 0);
    return part;
}

/* Names the native function that made the most bytes, if it made a good part of them. */
static void find_native(const struct evidence *sites, size_t count, struct extent extent,
                        struct growth *total)
{
    ms_map bytes = {0}; /* by the function's name, or else the library's */
    uint64_t highest = total->held.bytes / NATIVE_PART;
    for (const struct evidence *e = sites; e < sites + count; e++)
        EACH_COHORT(c, e, extent)
        {
            const ms_frame *frame = native_frame(c->stack);
            if (!frame)
                continue;
            uint64_t sum = add_to_sum(&bytes, (frame->function ?: frame->module)->index, c->bytes);
            if (sum > highest) {
                highest = sum;
                total->native = frame;
                total->held.stack = c->stack;
            }
        }
    ms_map_free(&bytes, NULL);
}

/* A burst and then silence is no rate that could last. */
static double rate_until_now(const struct judge *judge, const struct trend *trend)
{
    const struct process_state *process = process_state(judge->leak, judge->pool->process);
    double rate = rate_across_capture_gaps(judge, trend);
    uint64_t now = process->stop_time ?: process->ended ? process->end_time : judge->leak->now;
    double idle = (double)excess(now, judge->timeline->last_time);
    double span = (double)excess(trend->until, trend->since);
    return !judge->timeline->stepped && idle > span ? rate * span / idle : rate;
}

void add_growth(struct judge *judge, const struct evidence *sites, size_t count, struct trend trend)
{
    const struct timeline *timeline = judge->timeline;
    struct series series = series_of(judge, sites, count);
    struct extent extent = extent_of(judge, &series, &trend, sites->site);
    bool has_times = !process_state(judge->leak, judge->pool->process)->has_no_times;
    double rate = rate_until_now(judge, &trend);
    struct growth empty = {.pool = judge->pool,
                           .per_step = timeline->stepped,
                           .freed = true,
                           .rate = timeline->stepped ? rate
                                   : has_times       ? rate * 1e9
                                                     : 0,
                           .since_step = timeline->stepped ? trend.since : 0,
                           .curve_end = timeline->stepped ? timeline->completed : timeline->clock};
    struct growth total = empty;
    uint64_t largest = 0;
    for (const struct evidence *e = sites; e < sites + count; e++) {
        struct growth part = part_of(judge, e, extent, empty);
        if (e == sites || part.held.bytes > largest) {
            largest = part.held.bytes;
            total.held.site = part.held.site;
            total.held.stack = part.held.stack;
            total.held.owner = part.held.owner;
            total.freed = part.freed;
        }
        growth_add(&total, &part);
        if (!trend.by_history)
            total.earlier_bytes +=
                holding_of(e, (struct extent){extent.first, trend.first}, true).bytes;
    }
    /* An estimate includes the leak's share of the blocks too young to tell from garbage. */
    if (total.held.estimated && extent.end <= judge->window.last) {
        uint64_t young = total.held.bytes / most(extent.end - extent.first, 1) *
                         (judge->window.last + 1 - extent.end);
        total.held.bytes += young;
        total.kept[judge->peaks.count - 1] += total.kept[judge->peaks.count - 1] ? young : 0;
    }
    total.rate = empty.rate;
    total.first_gain = trend.first;
    total.decline_percent = trend.decline_percent;
    total.gains = trend.by_history ? 0 : series.count;
    total.held.rule = trend.rule;
    total.is_leak = sites->site && trend_is_leak(trend) && (timeline->stepped || !total.freed);
    /* A server that captures its graphs in the last free bytes has a wrong budget, and no leak. */
    if (judge->window.ran_out && !timeline->stepped && !timeline->start_time &&
        timeline->clock < STARTUP_SECONDS * NS_PER_SECOND &&
        total.held.bytes < judge->pool->peak_bytes / STARTUP_PEAK_PART && total.is_leak) {
        total.is_leak = false;
        total.held.rule = RULE_STARTUP;
    }
    if (count > 1 && !sites->site->stack) {
        total.smallest_size = sites->group;
        total.largest_size = sites[count - 1].group;
    }
    if (judge->pool->device == MS_CPU && judge->pool->allocator->level == MS_LEVEL_SYSTEM &&
        judge->pool->allocator->name != ms_intern(judge->leak->self, "TORCH"))
        find_native(sites, count, extent, &total);
    *MS_ARRAY_PUSH(judge->verdicts.growths) = total;
}
