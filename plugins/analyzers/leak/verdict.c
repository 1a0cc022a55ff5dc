/* SPDX-License-Identifier: Apache-2.0 */
/* The part of retention.h that judges: it gives trend_of() each site's series, and sums up. */
#include "cohorts.h"

#include <stdlib.h>

#define NANOSECONDS 1e9

struct evidence {
    const ms_site *site;
    const struct cohort *cohorts;
    size_t count;
    uint64_t lifetime; /* in periods */
    uint64_t group;    /* its size or its leading frame, if it is judged with similar sites */
    struct trend trend;
    bool grouped;
};

struct judge {
    struct retention *retention;
    const struct timeline *timeline;
    const ms_pool *pool;
    struct window window;
    MS_ARRAY(struct evidence) sites;
    MS_ARRAY(struct gain) gains;
    struct verdicts verdicts;
};

struct amount {
    uint64_t blocks;
    uint64_t bytes;
};

/* Of the cohorts born in [first, end). */
static struct amount amount_of(const struct evidence *e, uint64_t first, uint64_t end,
                               bool with_freed)
{
    struct amount amount = {0};
    for (const struct cohort *c = e->cohorts; c < e->cohorts + e->count; c++)
        if (c->period >= first && c->period < end && (with_freed || !c->freed)) {
            amount.blocks += c->blocks;
            amount.bytes += c->bytes;
        }
    return amount;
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
            *MS_ARRAY_PUSH(judge->gains) = (struct gain){c->period, c->at, c->blocks, c->bytes};
    }
    if (count > 1)
        MS_ARRAY_SORT(judge->gains, by_period);
    struct gain *gains = judge->gains.items;
    for (size_t i = 0; i < judge->gains.count; i++) {
        if (!series.count || gains[series.count - 1].period != gains[i].period) {
            gains[series.count++] = gains[i];
            continue;
        }
        gains[series.count - 1].at = most(gains[series.count - 1].at, gains[i].at);
        gains[series.count - 1].weight += gains[i].weight;
        gains[series.count - 1].bytes += gains[i].bytes;
    }
    series.gains = gains;
    return series;
}

static void judge_alone(struct judge *judge, struct evidence *e)
{
    struct window window = judge->window;
    e->lifetime = site_lifetime(judge->retention, e->site);
    struct series series = series_of(judge, e, 1);
    if (e->site) {
        const struct site_record *record = record_of(judge->retention, e->site);
        series.history = record->history;
        /* First touches are slow, so filling a ring takes most of a short run. */
        series.gains_only = !record->lifetime || record->has_segments ||
                            (!window.stepped && judge->verdicts.too_short &&
                             e->lifetime > window.last / SHORT_RUN_LIFE_PART);
    } else {
        window.min_gains =
            most(window.min_gains, window.stepped ? MIN_SEGMENT_STEPS : MIN_SEGMENT_SLICES);
    }
    if (!e->site || !e->site->hidden)
        e->trend = trend_of(&series, window);
}

static struct verdict *add_verdict(struct judge *judge, const struct evidence *e,
                                   enum verdict_kind kind, struct trend trend)
{
    struct verdict *verdict = MS_ARRAY_PUSH(judge->verdicts.list);
    *verdict = (struct verdict){kind, e->site, .sites = 1, .trend = trend};
    verdict->trend.rate *= judge->window.stepped ? 1 : NANOSECONDS;
    verdict->stack = e->count ? e->cohorts[e->count - 1].stack : NULL;
    if (!verdict->stack && e->site)
        verdict->stack = e->site->stack;
    return verdict;
}

static void add_holding(struct judge *judge, const struct evidence *e, enum trend_rule rule,
                        struct amount amount)
{
    if (!amount.blocks || !e->site)
        return;
    struct trend trend = {rule};
    bool bounded = trend_shape(trend) == TREND_LEVELLED;
    struct verdict *verdict =
        add_verdict(judge, e, bounded ? VERDICT_BOUNDED : VERDICT_UNFREED, trend);
    verdict->blocks = amount.blocks;
    verdict->bytes = amount.bytes;
}

/*
 * The periods whose blocks make up a leak. Those from before its start, and those too young to be
 * told from the site's turnover, count as part of it unless they are far more than it explains.
 */
static void find_extent(const struct judge *judge, const struct evidence *e, uint64_t *first,
                        uint64_t *end)
{
    uint64_t start = e->trend.first;
    uint64_t young = window_horizon(&judge->window, e->lifetime) + 1;
    struct amount proven = amount_of(e, start, young, true);
    double rate = (double)proven.bytes / (double)(young - start);
    double spare = SPARE_BLOCKS * (double)proven.bytes / (double)proven.blocks;
    /* A server's first pauses count for little, so its first slices may hold several bursts. */
    double bursts = judge->window.stepped ? 0 : (double)proven.bytes;
    if ((double)amount_of(e, *first, start, true).bytes >
        OLD_BLOCKS_FACTOR * rate * (double)start + spare + bursts)
        *first = start;
    if ((double)amount_of(e, young, *end, true).bytes >
        YOUNG_BLOCKS_FACTOR * rate * (double)(e->lifetime + 1) + spare +
            (e->lifetime ? 0 : bursts / LAST_BURST_PART))
        *end = young;
}

/* Blocks from before a leak's start that only share its size: more than its rate explains. */
static struct amount unrelated_of_same_size(const struct evidence *e, uint64_t first)
{
    double explained = e->trend.rate * (double)(e->trend.first - first) / (double)e->site->size;
    uint64_t blocks =
        excess(amount_of(e, first, e->trend.first, false).blocks, (uint64_t)(explained + 0.99));
    return (struct amount){blocks, blocks * e->site->size};
}

/* Counts the blocks of a rising site into the verdict at `index`. */
static void add_to_verdict(struct judge *judge, const struct evidence *e, size_t index)
{
    bool stepped = judge->window.stepped;
    bool by_history = e->trend.by_history;
    /* Without a stack, what was there before the first step is likely to be something else. */
    uint64_t first = e->site && !e->site->stack;
    uint64_t end = UINT64_MAX;
    struct amount unrelated = {0};
    if (!by_history && !e->grouped) {
        find_extent(judge, e, &first, &end);
        if (stepped && e->site && e->site->size)
            unrelated = unrelated_of_same_size(e, first);
    }
    struct amount live = amount_of(e, first, end, false);
    struct amount held = amount_of(e, first, end, true);
    const struct history *history = e->site ? record_of(judge->retention, e->site)->history : NULL;
    /* Clearing up may take several slices, and only the last of them leaves cohorts. */
    if (history && (by_history || (!stepped && !live.blocks && history->peak_bytes > held.bytes)))
        held = (struct amount){history->peak_blocks, history->peak_bytes};
    struct verdict *verdict = &judge->verdicts.list.items[index];
    bool freed = live.bytes < held.bytes - held.bytes / 2;
    verdict->freed = freed && (verdict->freed || !verdict->blocks);
    verdict->blocks += (freed ? held.blocks : live.blocks) - unrelated.blocks;
    verdict->bytes += (freed ? held.bytes : live.bytes) - unrelated.bytes;
    bool is_leak = e->site && trend_is_leak(verdict->trend) && (stepped || !verdict->freed);
    verdict->kind = is_leak ? VERDICT_LEAK : VERDICT_GROWTH;
    struct amount older = amount_of(e, 0, first, false);
    add_holding(judge, e, RULE_FEW_GAINS,
                (struct amount){older.blocks + unrelated.blocks, older.bytes + unrelated.bytes});
    add_holding(judge, e, RULE_TURNOVER, amount_of(e, end, UINT64_MAX, false));
}

static void conclude(struct judge *judge, const struct evidence *e)
{
    if (trend_shape(e->trend) == TREND_RISING) {
        add_verdict(judge, e, VERDICT_LEAK, e->trend);
        add_to_verdict(judge, e, judge->verdicts.list.count - 1);
        return;
    }
    enum trend_rule rule = e->trend.rule;
    if (judge->verdicts.too_short)
        rule = RULE_BRIEF;
    else if (trend_shape(e->trend) == TREND_NONE && e->lifetime > !judge->window.stepped &&
             amount_of(e, judge->window.warmup + 1, UINT64_MAX, false).blocks)
        rule = RULE_TURNOVER;
    add_holding(judge, e, rule, amount_of(e, 0, UINT64_MAX, false));
}

/* Growth that was freed a while before the end has left no cohort. */
static void judge_emptied_sites(struct judge *judge)
{
    ms_map judged = {0};
    for (size_t i = 0; i < judge->sites.count; i++)
        if (judge->sites.items[i].site && !judge->sites.items[i].site->live_blocks)
            ms_map_put(&judged, judge->sites.items[i].site->index, judge);
    for (const ms_site *site = judge->pool->sites; site; site = site->next) {
        if (site->live_blocks || ms_map_get(&judged, site->index))
            continue;
        struct evidence e = {site};
        judge_alone(judge, &e);
        conclude(judge, &e);
    }
    ms_map_free(&judged, NULL);
}

/*
 * One leak may be spread over several sites: a pool serves a request with blocks of several sizes,
 * or a line allocates by many paths. Those are judged together, unless they leak on their own.
 */
static uint64_t group_of(const struct judge *judge, const struct evidence *e)
{
    const struct window *window = &judge->window;
    if (!e->site || e->site->hidden || e->site->context || e->trend.by_history ||
        !amount_of(e, window->warmup + 1, window_horizon(window, e->lifetime) + 1, true).blocks)
        return 0;
    if (e->site->stack)
        return window->stepped && trend_shape(e->trend) == TREND_NONE
                   ? ms_stack_lead(e->site->stack)->index
                   : 0;
    bool throughout = e->trend.span >= (window->horizon - window->warmup) / 2;
    return e->trend.rule == RULE_FIXED_INTERVAL && throughout ? 0 : e->site->size;
}

static bool has_stack(const struct evidence *e)
{
    return e->site && e->site->stack;
}

static int by_group(const void *left, const void *right)
{
    const struct evidence *a = left;
    const struct evidence *b = right;
    return MS_ORDER(has_stack(a), has_stack(b))
               ?: MS_ORDER(a->group, b->group) ?: MS_ORDER(a->cohorts, b->cohorts);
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
    struct verdict *verdict = add_verdict(judge, sites, VERDICT_LEAK, trend);
    verdict->sites = (uint32_t)count;
    verdict->largest_size = has_stack(sites) ? 0 : sites[count - 1].group;
    size_t index = judge->verdicts.list.count - 1;
    for (size_t i = 0; i < count; i++) {
        sites[i].grouped = true;
        add_to_verdict(judge, &sites[i], index);
    }
}

static void judge_sites(struct judge *judge, const cohort_list *cohorts)
{
    for (size_t i = 0; i < cohorts->count; i++) {
        const struct cohort *cohort = &cohorts->items[i];
        if (!i || cohort->site != cohort[-1].site)
            *MS_ARRAY_PUSH(judge->sites) = (struct evidence){cohort->site, cohort};
        judge->sites.items[judge->sites.count - 1].count++;
    }
    struct evidence *sites = judge->sites.items;
    for (size_t i = 0; i < judge->sites.count; i++) {
        judge_alone(judge, &sites[i]);
        sites[i].group = group_of(judge, &sites[i]);
    }
    MS_ARRAY_SORT(judge->sites, by_group);
    for (size_t first = 0, end = 1; first < judge->sites.count; first = end++) {
        while (end < judge->sites.count && are_similar(&sites[end - 1], &sites[end]))
            end++;
        if (end - first > 1)
            judge_together(judge, sites + first, end - first);
    }
    for (size_t i = 0; i < judge->sites.count; i++)
        if (!sites[i].grouped)
            conclude(judge, &sites[i]);
}

/* These two return whether the run is too short to judge. */
static bool set_step_window(struct judge *judge)
{
    const struct timeline *timeline = judge->timeline;
    struct window *window = &judge->window;
    uint64_t uncaptured = excess(timeline->first_step, 1);
    *window = (struct window){most(judge->retention->warmup_steps, uncaptured),
                              least(timeline->completed, timeline->last_step), timeline->completed,
                              MIN_STEP_GAINS, .stepped = true};
    /* A job that has run out cannot be run for longer, so its warm-up must serve as evidence. */
    if (judge->pool->process->failed_requests && window->horizon >= MIN_STEP_GAINS)
        window->warmup = least(window->warmup, most(window->horizon - MIN_STEP_GAINS, uncaptured));
    return window->horizon < window->warmup + MIN_STEP_GAINS;
}

static bool set_slice_window(struct judge *judge)
{
    const struct timeline *timeline = judge->timeline;
    struct window *window = &judge->window;
    uint64_t slices = timeline->completed;
    bool ran_out = judge->pool->process->failed_requests;
    *window = (struct window){
        slices / WARMUP_PART, slices, slices, MIN_GAINS, slices / (ran_out ? 2 : MIN_SPAN_PART),
        timeline->shift};
    /* Whatever does not fit grows until it fails: a model that loads, or its first forward pass. */
    bool has_loop = judge->pool->frees >= judge->pool->allocations / CHURN_PART;
    bool starting =
        ran_out && (!has_loop || (timeline->phases && timeline->phases <= FIRST_STEP_SCOPES));
    if (!starting && timeline->clock >= SHORT_RUN_MS * UINT64_C(1000000)) {
        /* A few bursts are too little to go on, however long the pauses between them. */
        size_t busy = 0;
        for (uint64_t slice = most(window->warmup, 1); slice < slices; slice++)
            busy += timeline->slice_ids[slice] != timeline->slice_ids[slice - 1];
        return has_loop && busy < MIN_GAINS;
    }
    /* Only a plain case counts: a loop that frees as it goes, and gains again and again. */
    window->min_gains = ran_out ? SHORT_OOM_GAINS : SHORT_RUN_GAINS;
    window->min_span = !has_loop || starting ? UINT64_MAX
                       : ran_out             ? slices * SHORT_OOM_PERCENT / 100
                                             : slices / 2;
    return true;
}

static int by_importance(const void *left, const void *right)
{
    const struct verdict *a = left;
    const struct verdict *b = right;
    return MS_ORDER(a->kind, b->kind)
               ?: MS_ORDER(b->trend.rate, a->trend.rate)
               ?: MS_ORDER(b->bytes, a->bytes)
                  ?: MS_ORDER(a->site ? a->site->index + 1 : 0, b->site ? b->site->index + 1 : 0);
}

struct verdicts retention_judge(struct retention *retention, const ms_pool *pool)
{
    struct judge judge = {retention, timeline_of(retention, pool->process), pool};
    judge.verdicts.stepped = judge.timeline->stepped;
    judge.verdicts.too_short =
        (judge.timeline->stepped ? set_step_window : set_slice_window)(&judge);
    judge.window.ran_out = pool->process->failed_requests;
    cohort_list cohorts = cohorts_of(retention, pool);
    judge_sites(&judge, &cohorts);
    judge_emptied_sites(&judge);
    MS_ARRAY_SORT(judge.verdicts.list, by_importance);
    free(cohorts.items);
    free(judge.sites.items);
    free(judge.gains.items);
    return judge.verdicts;
}

char *verdict_place(const struct verdict *verdict)
{
    if (!verdict->largest_size)
        return ms_site_text(verdict->site);
    return ms_format("of sizes %s to %s", ms_bytes_text(verdict->site->size).text,
                     ms_bytes_text(verdict->largest_size).text);
}
