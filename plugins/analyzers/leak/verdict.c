/* SPDX-License-Identifier: Apache-2.0 */
/* Judges a pool on one timeline: it gives trend_of() the series of each site or group of sites. */
#include "evidence.h"

#include <stdlib.h>

struct holding holding_of(const struct evidence *e, struct extent extent, bool with_freed)
{
    struct holding held = {e->site, e->site ? e->site->stack : NULL, .sites = 1};
    EACH_COHORT(c, e, extent)
    {
        /* All lines from outside the capture window are one site, and none stands for them. */
        held.stack = e->site && e->site->hidden ? NULL : c->stack ?: held.stack;
        held.owner = c->owner ?: held.owner;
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

struct series series_of(struct judge *judge, const struct evidence *sites, size_t count)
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
        e->trend = trend_across_capture_gaps(judge, &series, window);
}

struct calls {
    const ms_site *site;
    const ms_name *module_key;
    ms_map blocks; /* by module */
    uint64_t labelled;
    uint64_t most;
};

static void count_call(ms_block *block, void *context)
{
    struct calls *calls = context;
    const ms_name *module =
        block->site == calls->site ? ms_label_find(block->labels, calls->module_key) : NULL;
    if (!module)
        return;
    calls->most = most(calls->most, add_to_sum(&calls->blocks, module->index, 1));
    calls->labelled++;
}

/* The layers of a pass that ran out of memory look like a loop, but no module has gained often. */
static bool is_failed_pass(const struct judge *judge, const struct evidence *e)
{
    if (!judge->window.ran_out || judge->window.stepped || !e->site ||
        trend_shape(e->trend) == TREND_NONE || !is_in_forward_pass(e->site->stack))
        return false;
    struct calls calls = {e->site, ms_intern(judge->leak->self, "nn_module")};
    ms_pool_each_block(judge->pool, count_call, &calls);
    ms_map_free(&calls.blocks, NULL);
    return calls.labelled > e->site->live_blocks / 2 && calls.most < MIN_GAINS;
}

static void conclude(struct judge *judge, const struct evidence *e)
{
    if (e->trend.rule == RULE_LATE && e->site && !e->site->live_blocks)
        return;
    if (is_failed_pass(judge, e))
        return;
    if (trend_shape(e->trend) == TREND_RISING) {
        add_growth(judge, e, 1, e->trend);
        return;
    }
    enum trend_rule rule = e->trend.rule;
    if (judge->verdicts.too_short)
        rule = RULE_BRIEF;
    else if (trend_shape(e->trend) == TREND_NONE && e->lifetime > !judge->window.stepped &&
             holding_of(e, (struct extent){judge->window.warmup + 1, UINT64_MAX}, false).blocks &&
             e->site->live_blocks > 1)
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
    return MS_ORDER(b->scattered, a->scattered) ?: MS_ORDER(has_stack(a), has_stack(b)) ?: MS_ORDER(a->group, b->group)
               ?: MS_ORDER(site_order(a->site), site_order(b->site));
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
    struct trend trend = trend_across_capture_gaps(judge, &series, judge->window);
    if (trend_shape(trend) != TREND_RISING)
        return;
    for (size_t i = 0; i < count; i++)
        sites[i].grouped = true;
    add_growth(judge, sites, count, trend);
}

/* Lines with a few samples each may add up to a leak. Returns how many sites that takes in. */
static size_t judge_scattered(struct judge *judge)
{
    struct evidence *sites = judge->sites.items;
    struct extent after_warmup = {judge->window.warmup + 1, UINT64_MAX};
    uint64_t total = 0;
    size_t count = 0;
    for (size_t first = 0, end = 0; first < judge->sites.count; first = end) {
        uint64_t bytes = 0;
        for (; end < judge->sites.count && sites[end].group == sites[first].group; end++)
            bytes += holding_of(&sites[end], after_warmup, true).bytes;
        if (!sites[first].group || !has_stack(&sites[first]) || !bytes ||
            bytes >= MIN_ESTIMATE_BYTES)
            continue;
        for (total += bytes; first < end; count++)
            sites[first++].scattered = true;
    }
    if (!count || total < MIN_SCATTERED_BYTES)
        return 0;
    MS_ARRAY_SORT(judge->sites, by_group);
    judge_together(judge, sites, count);
    if (sites->grouped)
        judge->verdicts.growths.items[judge->verdicts.growths.count - 1].scattered = true;
    return sites->grouped ? count : 0;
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
                            timeline->clock < FORWARD_PASS_MS * NS_PER_MS;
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
    size_t first = pool->sampled ? judge_scattered(&judge) : 0;
    for (size_t end = first + 1; first < count; first = end++) {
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
