/* SPDX-License-Identifier: Apache-2.0 */
/* Judges a pool on one timeline: it gives trend_of() the series of each site, and sums up. */
#include "leak.h"

#include <stdlib.h>

struct evidence {
    const ms_site *site; /* NULL for segments */
    const struct cohort *cohorts;
    size_t count;
    uint64_t lifetime; /* in periods */
    uint64_t group;    /* its size or its leading frame, if it may be judged with similar sites */
    struct trend trend;
    bool grouped;
};

struct judge {
    struct leak *leak;
    const struct timeline *timeline;
    const ms_pool *pool;
    struct window window;
    bool may_be_one_pass; /* whose layers look like a loop */
    struct peaks peaks;
    MS_ARRAY(struct evidence) sites;
    MS_ARRAY(struct gain) gains;
    struct verdicts verdicts;
};

/* Periods of birth: [first, end). */
struct extent {
    uint64_t first;
    uint64_t end;
};

#define EACH_COHORT(c, e, extent)                                                                  \
    for (const struct cohort *c = (e)->cohorts; c < (e)->cohorts + (e)->count; c++) /* NOLINT */   \
        if ((c)->period >= (extent).first && (c)->period < (extent).end)

static struct holding holding_of(const struct evidence *e, struct extent extent, bool with_freed)
{
    struct holding held = {e->site, e->site ? e->site->stack : NULL, .sites = 1};
    EACH_COHORT(c, e, extent)
    {
        held.stack = c->stack ?: held.stack;
        held.estimated |= c->estimated;
        held.blocks += with_freed || !c->freed ? c->blocks : 0;
        held.bytes += with_freed || !c->freed ? c->bytes : 0;
    }
    return held;
}

static int by_period(const void *left, const void *right)
{
    return MS_ORDER(((const struct gain *)left)->period, ((const struct gain *)right)->period);
}

/* The series of one site, or of several taken as one. It lasts until the next call. */
static struct series series_of(struct judge *judge, const struct evidence *sites, size_t count)
{
    struct series series = {0};
    judge->gains.count = 0;
    for (const struct evidence *e = sites; e < sites + count; e++) {
        series.lifetime = most(series.lifetime, e->lifetime);
        for (const struct cohort *c = e->cohorts; c < e->cohorts + e->count; c++)
            *MS_ARRAY_PUSH(judge->gains) =
                (struct gain){c->period, c->at, c->blocks, c->bytes,
                              timeline_work(judge->timeline, c->id, c->period)};
    }
    if (count > 1)
        MS_ARRAY_SORT(judge->gains, by_period);
    struct gain *gains = judge->gains.items;
    for (size_t i = 0; i < judge->gains.count; i++) {
        if (!series.count || gains[series.count - 1].period != gains[i].period) {
            gains[series.count++] = gains[i];
            continue;
        }
        struct gain *same = &gains[series.count - 1];
        *same =
            (struct gain){same->period, most(same->at, gains[i].at), same->weight + gains[i].weight,
                          same->bytes + gains[i].bytes, most(same->work, gains[i].work)};
    }
    series.gains = gains;
    return series;
}

static const struct history *history_of(const struct judge *judge, const ms_site *site)
{
    return site ? record_of(&judge->leak->sites, judge->timeline, site)->history : NULL;
}

static void judge_alone(struct judge *judge, struct evidence *e)
{
    struct window window = judge->window;
    e->lifetime = timeline_lifetime(&judge->leak->sites, judge->timeline, e->site);
    struct series series = series_of(judge, e, 1);
    series.history = history_of(judge, e->site);
    /* First touches are slow, so filling a ring takes most of a short run. */
    series.gains_only = !e->lifetime || site_state(&judge->leak->sites, e->site)->has_segments ||
                        (!window.stepped && judge->verdicts.too_short &&
                         e->lifetime > window.last / SHORT_RUN_LIFE_PART);
    if (!e->site)
        window.min_gains =
            most(window.min_gains, window.stepped ? MIN_SEGMENT_STEPS : MIN_SEGMENT_SLICES);
    bool in_pass = judge->may_be_one_pass && (!e->site || is_in_forward_pass(e->site->stack));
    if (!in_pass && !(e->site && e->site->hidden))
        e->trend = trend_of(&series, window);
}

/* Nobody frees what a library imports, or a model's weights, so those get no verdict. */
static void add_holding(struct judge *judge, const struct evidence *e, enum trend_rule rule,
                        struct extent extent, uint64_t more_blocks)
{
    struct holding held = holding_of(e, extent, false);
    held.rule = rule;
    if (!e->site || site_state(&judge->leak->sites, e->site)->importing)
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
    for (const struct gain *gain = series->gains; gain < series->gains + series->count; gain++) {
        bool proven = gain->period >= trend->first && gain->period < young;
        if (gain->period >= all.first)
            *(proven                 ? &bytes
              : gain->period < young ? &old_bytes
                                     : &young_bytes) += (double)gain->bytes;
        blocks += proven ? (double)gain->weight : 0;
        gains += proven;
    }
    double rate = bytes / (double)(young - trend->first);
    double spare = SPARE_BLOCKS / blocks > SPARE_GAINS / gains ? SPARE_BLOCKS * bytes / blocks
                                                               : SPARE_GAINS * bytes / gains;
    /* A server's first pauses count for little, so its first slices may hold several bursts. */
    double bursts = judge->window.stepped || judge->pool->sampled ? 0 : bytes;
    if (old_bytes > OLD_BLOCKS_FACTOR * rate * (double)trend->first + spare + bursts)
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

/* With any fix, the iteration in which a peak falls needs its own blocks, if all have some. */
static void draw_cohorts(const struct judge *judge, const struct evidence *e, struct extent extent,
                         struct growth *part)
{
    const struct peak *peaks = judge->peaks.items;
    size_t last = judge->peaks.count - 1;
    bool is_seldom = e->count < (judge->window.last - e->cohorts->period) / SELDOM_STEPS;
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

/* One site's part of a growth. Its other blocks get verdicts of their own. */
static struct growth part_of(struct judge *judge, const struct evidence *e, struct extent extent,
                             struct growth part)
{
    struct holding live = holding_of(e, extent, false);
    struct holding held = holding_of(e, extent, true);
    const struct history *history = e->grouped ? NULL : history_of(judge, e->site);
    /* Clearing up may take several slices, and only the last of them leaves cohorts. */
    bool by_history = history && (e->trend.by_history || (!part.per_step && !live.blocks &&
                                                          history->peak_bytes > held.bytes));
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
    uintptr_t highest = total->held.bytes / NATIVE_PART;
    for (const struct evidence *e = sites; e < sites + count; e++)
        EACH_COHORT(c, e, extent)
        {
            const ms_frame *frame = native_frame(c->stack);
            uint64_t key = frame ? (frame->function ?: frame->module)->index : 0;
            uintptr_t sum = (uintptr_t)ms_map_get(&bytes, key) + c->bytes;
            if (!frame || !sum)
                continue;
            ms_map_put(&bytes, key, (void *)sum);
            if (sum > highest) {
                highest = sum;
                total->native = frame;
                total->held.stack = c->stack;
            }
        }
    ms_map_free(&bytes, NULL);
}

static void add_growth(struct judge *judge, const struct evidence *sites, size_t count,
                       struct trend trend)
{
    const struct timeline *timeline = judge->timeline;
    struct series series = series_of(judge, sites, count);
    struct extent extent = extent_of(judge, &series, &trend, sites->site);
    bool has_times = !process_state(judge->leak, judge->pool->process)->has_no_times;
    struct growth empty = {.pool = judge->pool,
                           .per_step = timeline->stepped,
                           .freed = true,
                           .rate = timeline->stepped ? trend.rate
                                   : has_times       ? trend.rate * 1e9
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
            total.freed = part.freed;
        }
        growth_add(&total, &part);
    }
    total.rate = empty.rate;
    total.first_gain = trend.first;
    total.gains = trend.by_history ? 0 : series.count;
    total.held.rule = trend.rule;
    total.is_leak = sites->site && trend_is_leak(trend) && (timeline->stepped || !total.freed);
    if (count > 1 && !sites->site->stack) {
        total.smallest_size = sites->group;
        total.largest_size = sites[count - 1].group;
    }
    if (judge->pool->device == MS_CPU && judge->pool->allocator->level == MS_LEVEL_SYSTEM &&
        judge->pool->allocator->name != ms_intern(judge->leak->self, "TORCH"))
        find_native(sites, count, extent, &total);
    *MS_ARRAY_PUSH(judge->verdicts.growths) = total;
}

static void conclude(struct judge *judge, const struct evidence *e)
{
    if (trend_shape(e->trend) == TREND_RISING) {
        add_growth(judge, e, 1, e->trend);
        return;
    }
    enum trend_rule rule = e->trend.rule;
    if (judge->verdicts.too_short)
        rule = RULE_BRIEF;
    else if (trend_shape(e->trend) == TREND_NONE && e->lifetime > !judge->window.stepped &&
             holding_of(e, (struct extent){judge->window.warmup + 1, UINT64_MAX}, false).blocks)
        rule = RULE_TURNOVER;
    add_holding(judge, e, rule, (struct extent){0, UINT64_MAX}, 0);
}

/*
 * One leak may be spread over several sites: a pool serves a request with blocks of several sizes,
 * or a line allocates by many paths. Those are judged together, unless they leak on their own. A
 * few samples say little of a site, so those are judged together in any case.
 */
static uint64_t group_of(const struct judge *judge, const struct evidence *e)
{
    const struct window *window = &judge->window;
    const ms_site *site = e->site;
    if (!site || site->hidden || site->context || e->trend.by_history ||
        site_state(&judge->leak->sites, site)->importing || is_suppressed(judge->leak, site->stack))
        return 0;
    struct extent proven = {window->warmup + 1, window_horizon(window, e->lifetime) + 1};
    uint64_t blocks = holding_of(e, proven, true).blocks;
    enum trend_shape shape = trend_shape(e->trend);
    if (site->stack) {
        bool wanted = judge->pool->sampled ? e->lifetime <= window->last / GROUP_LIFE_PART &&
                                                 (shape != TREND_LEVELLED || blocks < MANY_GAINS)
                                           : blocks && window->stepped && shape == TREND_NONE;
        return wanted ? ms_stack_lead(site->stack)->index : 0;
    }
    bool throughout = e->trend.span >= (window->horizon - window->warmup) / 2;
    return !blocks || (e->trend.rule == RULE_FIXED_INTERVAL && throughout) ? 0 : site->size;
}

static bool has_stack(const struct evidence *e)
{
    return e->site && e->site->stack;
}

static int by_group(const void *left, const void *right)
{
    const struct evidence *a = left;
    const struct evidence *b = right;
    return MS_ORDER(has_stack(a), has_stack(b)) ?: MS_ORDER(a->group, b->group)
               ?: MS_ORDER(a->site ? a->site->index + 1 : 0, b->site ? b->site->index + 1 : 0);
}

static bool are_similar(const struct evidence *a, const struct evidence *b)
{
    if (!a->group || has_stack(a) != has_stack(b))
        return false;
    return has_stack(a) ? a->group == b->group : b->group / SIMILAR_SIZE_FACTOR <= a->group;
}

static void judge_together(struct judge *judge, struct evidence *sites, size_t count)
{
    struct series series = series_of(judge, sites, count);
    struct trend trend = trend_of(&series, judge->window);
    if (trend_shape(trend) != TREND_RISING)
        return;
    for (size_t i = 0; i < count; i++)
        sites[i].grouped = true;
    add_growth(judge, sites, count, trend);
}

/* Growth that was freed a while before the end has left no cohort, but it has a history. */
static void gather_evidence(struct judge *judge, const cohort_list *cohorts)
{
    static const struct cohort none;
    ms_map known = {0};
    for (size_t i = 0; i < cohorts->count; i++) {
        const struct cohort *cohort = &cohorts->items[i];
        if (!i || cohort->site != cohort[-1].site) {
            *MS_ARRAY_PUSH(judge->sites) = (struct evidence){cohort->site, cohort};
            if (cohort->site && !cohort->site->live_blocks)
                ms_map_put(&known, cohort->site->index, judge);
        }
        judge->sites.items[judge->sites.count - 1].count++;
    }
    for (const ms_site *site = judge->pool->sites; site; site = site->next)
        if (!site->live_blocks && history_of(judge, site) && !ms_map_get(&known, site->index))
            *MS_ARRAY_PUSH(judge->sites) = (struct evidence){site, &none};
    ms_map_free(&known, NULL);
}

struct verdicts judge_timeline(struct leak *leak, const struct timeline *timeline,
                               const ms_pool *pool)
{
    struct judge judge = {leak, timeline, pool, .peaks = peaks_now(leak, pool)};
    judge.verdicts.too_short = window_of(leak, timeline, pool, &judge.window);
    judge.may_be_one_pass = pool->process->ending == MS_ENDING_RUNNING &&
                            !process_state(leak, pool->process)->steps.stepped &&
                            timeline->clock < FORWARD_PASS_MS * UINT64_C(1000000);
    judge.verdicts.too_short |= judge.may_be_one_pass;
    cohort_list cohorts = cohorts_of(leak, timeline, pool);
    gather_evidence(&judge, &cohorts);
    struct evidence *sites = judge.sites.items;
    size_t count = judge.sites.count;
    for (size_t i = 0; i < count; i++) {
        judge_alone(&judge, &sites[i]);
        sites[i].group = group_of(&judge, &sites[i]);
    }
    MS_ARRAY_SORT(judge.sites, by_group);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && are_similar(&sites[end - 1], &sites[end]))
            end++;
        if (end - first > 1)
            judge_together(&judge, sites + first, end - first);
    }
    for (size_t i = 0; i < count; i++)
        if (!sites[i].grouped)
            conclude(&judge, &sites[i]);
    free(cohorts.items);
    free(judge.sites.items);
    free(judge.gains.items);
    free(judge.peaks.items);
    return judge.verdicts;
}

void verdicts_free(struct verdicts *verdicts)
{
    free(verdicts->growths.items);
    free(verdicts->holdings.items);
    *verdicts = (struct verdicts){0};
}
