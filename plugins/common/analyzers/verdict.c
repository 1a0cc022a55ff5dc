/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The part of retention.h that judges. A site leaks if it keeps gaining blocks that have outlived
 * every block it ever freed. Failing that, it leaks if its live bytes keep rising, as with a buffer
 * that is replaced by ever larger ones, or a queue that fills faster than it drains.
 */
#include "cohorts.h"

#include <stdlib.h>

#define NANOSECONDS 1e9
#define SHORT_RUN 200000000 /* nanoseconds of work; a shorter run is mostly start-up */

/* One site under judgement. */
struct suspect {
    const ms_site *site;
    const struct cohort *cohorts;
    size_t count;
    uint64_t life; /* in periods */
    uint64_t kin;  /* its size, or its leading frame */
    struct trend trend;
    bool by_level;
    bool merged;
};

struct trial {
    struct retention *retention;
    const struct timeline *timeline;
    const ms_pool *pool;
    struct trend_rules rules;
    cohort_list cohorts;
    ARRAY(struct suspect) suspects;
    ARRAY(struct gain) gains;
    struct verdicts verdicts;
};

/* The last period whose blocks can have outlived `life`. */
static uint64_t horizon_for(const struct trial *trial, uint64_t life)
{
    return least(trial->rules.horizon, excess(trial->timeline->completed, life));
}

static void add_gains(struct trial *trial, const struct suspect *suspect)
{
    uint64_t horizon = horizon_for(trial, suspect->life);
    for (size_t at = 0; at < suspect->count; at++) {
        const struct cohort *c = &suspect->cohorts[at];
        if (c->period > trial->rules.warm && c->period <= horizon)
            *ARRAY_PUSH(trial->gains) = (struct gain){c->period, c->at, c->blocks, c->bytes};
    }
}

static int by_period(const void *left, const void *right)
{
    return ORDER(((const struct gain *)left)->period, ((const struct gain *)right)->period);
}

/* Judges the gains added so far, which are in order, and drops them. */
static struct trend judge_gains(struct trial *trial, uint64_t life, size_t min_gains)
{
    struct gain *gains = trial->gains.items;
    struct trend_rules rules = trial->rules;
    rules.horizon = horizon_for(trial, life);
    rules.min_span = most(rules.min_span, life);
    rules.min_gains = most(rules.min_gains, min_gains);
    size_t count = 0;
    for (size_t i = 0; i < trial->gains.count && gains[i].period <= rules.horizon; i++) {
        if (!count || gains[count - 1].period != gains[i].period) {
            gains[count++] = gains[i];
            continue;
        }
        gains[count - 1].at = most(gains[count - 1].at, gains[i].at);
        gains[count - 1].weight += gains[i].weight;
        gains[count - 1].bytes += gains[i].bytes;
    }
    trial->gains.count = 0;
    return trend_of_gains(gains, count, rules);
}

/* Two gains far apart are borne out by a like one in warm-up that keeps the same beat. */
static void add_warm_gain(struct trial *trial, const struct suspect *suspect)
{
    if (trial->gains.count != 2 || !trial->timeline->stepped)
        return;
    struct gain first = trial->gains.items[0];
    struct gain second = trial->gains.items[1];
    uint64_t beat = second.period - first.period;
    for (const struct cohort *c = suspect->cohorts; c < suspect->cohorts + suspect->count; c++)
        if (beat > 2 && c->period + beat == first.period && c->blocks == first.weight) {
            trial->gains.items[0] = (struct gain){c->period, c->at, c->blocks, c->bytes};
            trial->gains.items[1] = first;
            *ARRAY_PUSH(trial->gains) = second;
            return;
        }
}

/* Garbage is collected at odd intervals, so one that is longer than any before proves little. */
static bool awaits_collection(const struct trial *trial, const struct suspect *suspect,
                              const struct history *history)
{
    if (!history || !suspect->life || suspect->trend.span >= 3 * (suspect->life + 1))
        return false;
    for (size_t i = 0; i < history->count; i++)
        if (!history->levels[i].bytes &&
            history->levels[i].period >> trial->timeline->shift < suspect->trend.first)
            return true;
    return false;
}

static void judge_alone(struct trial *trial, struct suspect *suspect)
{
    const struct timeline *timeline = trial->timeline;
    const struct site_record *record =
        suspect->site ? record_of(trial->retention, suspect->site) : &(struct site_record){0};
    suspect->life = site_life(trial->retention, suspect->site);
    if (suspect->site && suspect->site->hidden)
        return;
    add_gains(trial, suspect);
    add_warm_gain(trial, suspect);
    /* A pool takes a while to find the segments that it needs. */
    suspect->trend = judge_gains(trial, suspect->life,
                                 suspect->site       ? 0
                                 : timeline->stepped ? 6
                                                     : 20);
    if (suspect->trend.shape == TREND_RISING &&
        awaits_collection(trial, suspect, record->history)) {
        suspect->trend = (struct trend){.shape = TREND_LEVELLED};
        return;
    }
    if (suspect->trend.shape == TREND_RISING || !record->life || !record->history ||
        record->has_segments)
        return;
    /* First touches are slow, so filling a ring takes most of a short run. */
    if (!timeline->stepped && trial->verdicts.too_short && suspect->life > timeline->completed / 8)
        return;
    struct trend trend =
        trend_of_history(record->history, timeline->shift, trial->rules, !timeline->stepped);
    if (trend.shape == TREND_RISING) {
        suspect->trend = trend;
        suspect->by_level = true;
    }
}

static void gather_suspects(struct trial *trial)
{
    for (size_t i = 0; i < trial->cohorts.count; i++) {
        const struct cohort *cohort = &trial->cohorts.items[i];
        if (!i || cohort->site != cohort[-1].site)
            *ARRAY_PUSH(trial->suspects) = (struct suspect){cohort->site, cohort};
        trial->suspects.items[trial->suspects.count - 1].count++;
    }
    size_t with_blocks = trial->suspects.count;
    for (size_t i = 0; i < with_blocks; i++)
        judge_alone(trial, &trial->suspects.items[i]);
}

static struct verdict *add_verdict(struct trial *trial, const struct suspect *suspect,
                                   enum verdict_kind kind, struct trend trend)
{
    struct verdict *verdict = ARRAY_PUSH(trial->verdicts.list);
    *verdict = (struct verdict){kind, suspect->site, .sites = 1, .since = trend.since};
    verdict->persistent = trend.persistent;
    verdict->rate = trial->timeline->stepped ? trend.rate : trend.rate * NANOSECONDS;
    verdict->stack = suspect->count ? suspect->cohorts[suspect->count - 1].stack : NULL;
    if (!verdict->stack && suspect->site)
        verdict->stack = suspect->site->stack;
    return verdict;
}

struct tally {
    uint64_t blocks;
    uint64_t bytes;
};

/* Of the cohorts born in [first, end). */
static struct tally tally_of(const struct suspect *suspect, uint64_t first, uint64_t end,
                             bool with_freed)
{
    struct tally tally = {0};
    for (size_t at = 0; at < suspect->count; at++) {
        const struct cohort *c = &suspect->cohorts[at];
        if (c->period >= first && c->period < end && (with_freed || !c->freed)) {
            tally.blocks += c->blocks;
            tally.bytes += c->bytes;
        }
    }
    return tally;
}

static void add_holding(struct trial *trial, const struct suspect *suspect, enum verdict_kind kind,
                        struct tally tally)
{
    if (!tally.blocks || !suspect->site)
        return;
    struct verdict *verdict = add_verdict(trial, suspect, kind, (struct trend){0});
    verdict->blocks = tally.blocks;
    verdict->bytes = tally.bytes;
}

/*
 * The periods whose blocks make up a leak. Those from before its start, and those too young to be
 * told from the site's turnover, count as part of it unless they are far more than it explains.
 */
static void find_extent(const struct trial *trial, const struct suspect *suspect, uint64_t *first,
                        uint64_t *end)
{
    /* Without a stack, what was there before the first step is likely to be something else. */
    *first = suspect->site && !suspect->site->stack;
    *end = UINT64_MAX;
    if (suspect->by_level || suspect->merged)
        return;
    uint64_t start = suspect->trend.first;
    uint64_t young = horizon_for(trial, suspect->life) + 1;
    struct tally proven = tally_of(suspect, start, young, true);
    double explained = 4.0 * (double)proven.bytes / (double)(young - start);
    double one_more = 4.0 * (double)proven.bytes / (double)proven.blocks;
    /* A server's first pauses count for little, so its first slices may hold several bursts. */
    double squeezed = trial->timeline->stepped ? 0 : (double)proven.bytes;
    if ((double)tally_of(suspect, *first, start, true).bytes >
        explained / 2 * (double)start + one_more + squeezed)
        *first = start;
    if ((double)tally_of(suspect, young, *end, true).bytes >
        explained * (double)(suspect->life + 1) + one_more + (suspect->life ? 0 : squeezed / 4))
        *end = young;
}

/* Blocks from before a leak's start that only share its size: those beyond what its rate explains.
 */
static struct tally lookalikes(const struct trial *trial, const struct suspect *suspect,
                               uint64_t first)
{
    const ms_site *site = suspect->site;
    if (!site || !site->size || !trial->timeline->stepped || suspect->by_level || suspect->merged)
        return (struct tally){0};
    double explained =
        suspect->trend.rate * (double)(suspect->trend.first - first) / (double)site->size;
    uint64_t blocks = excess(tally_of(suspect, first, suspect->trend.first, false).blocks,
                             (uint64_t)(explained + 0.99));
    return (struct tally){blocks, blocks * site->size};
}

/* Counts the blocks of a rising site into the verdict at `index`. */
static void charge(struct trial *trial, const struct suspect *suspect, size_t index)
{
    uint64_t first;
    uint64_t end;
    find_extent(trial, suspect, &first, &end);
    struct tally live = tally_of(suspect, first, end, false);
    struct tally held = tally_of(suspect, first, end, true);
    const struct history *history =
        suspect->site ? record_of(trial->retention, suspect->site)->history : NULL;
    /* Clearing up may take several slices, and only the last of them leaves cohorts. */
    bool cleared =
        history && !trial->timeline->stepped && !live.blocks && history->peak_bytes > held.bytes;
    if (history && (suspect->by_level || cleared)) {
        held = (struct tally){history->peak_blocks, history->peak_bytes};
    }
    struct verdict *verdict = &trial->verdicts.list.items[index];
    bool freed = live.bytes < held.bytes - held.bytes / 2;
    verdict->freed = freed && (verdict->freed || !verdict->blocks);
    struct tally others = lookalikes(trial, suspect, first);
    verdict->blocks += (freed ? held.blocks : live.blocks) - others.blocks;
    verdict->bytes += (freed ? held.bytes : live.bytes) - others.bytes;
    /* Without steps, a few gains at odd times may be phases of the work, as in a compiler. */
    bool doubtful = !verdict->persistent && !trial->timeline->ran_out;
    bool only_growth =
        !suspect->site || (!trial->timeline->stepped && (verdict->freed || doubtful));
    verdict->kind = only_growth ? VERDICT_GROWTH : VERDICT_LEAK;
    struct tally older = tally_of(suspect, 0, first, false);
    add_holding(trial, suspect, VERDICT_UNFREED,
                (struct tally){older.blocks + others.blocks, older.bytes + others.bytes});
    add_holding(trial, suspect, VERDICT_BOUNDED, tally_of(suspect, end, UINT64_MAX, false));
}

static void pronounce(struct trial *trial, const struct suspect *suspect)
{
    if (suspect->trend.shape == TREND_RISING) {
        add_verdict(trial, suspect, VERDICT_LEAK, suspect->trend);
        charge(trial, suspect, trial->verdicts.list.count - 1);
        return;
    }
    bool turns_over = suspect->life > !trial->timeline->stepped &&
                      tally_of(suspect, trial->rules.warm + 1, UINT64_MAX, false).blocks;
    bool bounded = !trial->verdicts.too_short && !(suspect->site && suspect->site->hidden) &&
                   (turns_over || suspect->trend.shape == TREND_LEVELLED);
    add_holding(trial, suspect, bounded ? VERDICT_BOUNDED : VERDICT_UNFREED,
                tally_of(suspect, 0, UINT64_MAX, false));
}

/* Growth that was freed a while before the end has left no cohort. */
static void judge_emptied_sites(struct trial *trial)
{
    ms_map judged = {0};
    for (size_t i = 0; i < trial->suspects.count; i++)
        if (trial->suspects.items[i].site && !trial->suspects.items[i].site->live_blocks)
            ms_map_put(&judged, trial->suspects.items[i].site->index, trial);
    for (const ms_site *site = trial->pool->sites; site; site = site->next) {
        if (site->live_blocks || ms_map_get(&judged, site->index))
            continue;
        struct suspect suspect = {site};
        judge_alone(trial, &suspect);
        pronounce(trial, &suspect);
    }
    ms_map_free(&judged, NULL);
}

/*
 * One leak may be spread over several sites: a pool serves a request with blocks of several sizes,
 * or a line allocates by many paths. Such kin are judged together, unless they stand on their own.
 */
static uint64_t kin_of(struct trial *trial, const struct suspect *suspect)
{
    const ms_site *site = suspect->site;
    add_gains(trial, suspect);
    bool has_gains = trial->gains.count;
    trial->gains.count = 0;
    if (!site || site->hidden || site->context || !has_gains || suspect->by_level)
        return 0;
    if (site->stack)
        return trial->timeline->stepped && suspect->trend.shape == TREND_NONE
                   ? ms_stack_lead(site->stack)->index
                   : 0;
    bool throughout = suspect->trend.span >= (trial->rules.horizon - trial->rules.warm) / 2;
    return suspect->trend.regular && throughout ? 0 : site->size;
}

static bool has_stack(const struct suspect *suspect)
{
    return suspect->site && suspect->site->stack;
}

static int by_kin(const void *left, const void *right)
{
    const struct suspect *a = left;
    const struct suspect *b = right;
    if (has_stack(a) != has_stack(b))
        return ORDER(has_stack(a), has_stack(b));
    return a->kin != b->kin ? ORDER(a->kin, b->kin) : ORDER(a->cohorts, b->cohorts);
}

static bool are_kin(const struct suspect *a, const struct suspect *b)
{
    if (!a->kin || has_stack(a) != has_stack(b))
        return false;
    return has_stack(a) ? a->kin == b->kin : b->kin / 2 <= a->kin;
}

static void judge_together(struct trial *trial, struct suspect *kin, size_t count)
{
    uint64_t life = 0;
    for (size_t i = 0; i < count; i++) {
        add_gains(trial, &kin[i]);
        life = most(life, kin[i].life);
    }
    ARRAY_SORT(trial->gains, by_period);
    struct trend trend = judge_gains(trial, life, 0);
    if (trend.shape != TREND_RISING)
        return;
    struct verdict *verdict = add_verdict(trial, kin, VERDICT_LEAK, trend);
    verdict->sites = (uint32_t)count;
    verdict->largest_size = has_stack(kin) ? 0 : kin[count - 1].kin;
    size_t index = trial->verdicts.list.count - 1;
    for (size_t i = 0; i < count; i++) {
        kin[i].merged = true;
        charge(trial, &kin[i], index);
    }
}

static void judge_kin(struct trial *trial)
{
    struct suspect *suspects = trial->suspects.items;
    for (size_t i = 0; i < trial->suspects.count; i++)
        suspects[i].kin = kin_of(trial, &suspects[i]);
    ARRAY_SORT(trial->suspects, by_kin);
    for (size_t first = 0, end = 1; first < trial->suspects.count; first = end++) {
        while (end < trial->suspects.count && are_kin(&suspects[end - 1], &suspects[end]))
            end++;
        if (end - first > 1)
            judge_together(trial, suspects + first, end - first);
    }
}

static void set_step_rules(struct trial *trial)
{
    const struct timeline *timeline = trial->timeline;
    trial->rules = (struct trend_rules){
        .warm = most(trial->retention->warmup_steps, excess(timeline->first_step, 1)),
        .horizon = least(timeline->completed, timeline->last_step),
        .last = timeline->completed,
        .min_gains = RETENTION_MIN_STEPS,
        .patience = 16,
    };
    /* A job that has run out cannot be run for longer, so its warm-up must serve as evidence. */
    if (timeline->ran_out && trial->rules.horizon >= RETENTION_MIN_STEPS)
        trial->rules.warm =
            least(trial->rules.warm, most(trial->rules.horizon - RETENTION_MIN_STEPS,
                                          excess(timeline->first_step, 1)));
    trial->verdicts.too_short = trial->rules.horizon < trial->rules.warm + RETENTION_MIN_STEPS;
}

static size_t count_busy_slices(const struct timeline *timeline, uint64_t first)
{
    size_t count = 0;
    for (uint64_t slice = most(first, 1); slice < timeline->completed; slice++)
        count += timeline->slice_ids[slice] != timeline->slice_ids[slice - 1];
    return count;
}

static void set_slice_rules(struct trial *trial)
{
    const struct timeline *timeline = trial->timeline;
    uint64_t slices = timeline->completed;
    trial->rules = (struct trend_rules){
        .warm = slices / 10,
        .horizon = slices,
        .last = slices,
        .min_gains = 5,
        .min_span = slices / (timeline->ran_out ? 2 : 8),
        .patience = 4,
    };
    /* Whatever does not fit grows until it fails: a model that loads, or its first forward pass. */
    bool churns = trial->pool->frees >= trial->pool->allocations / 4;
    bool starting = timeline->ran_out && (!churns || (timeline->phases && timeline->phases <= 3));
    trial->verdicts.too_short = starting || timeline->clock < SHORT_RUN;
    if (!trial->verdicts.too_short) {
        /* A few bursts are too little to go on, however long the pauses between them. */
        trial->verdicts.too_short =
            churns && count_busy_slices(timeline, trial->rules.warm) < trial->rules.min_gains;
        return;
    }
    /* Only the unmistakable counts: a loop that frees as it goes, and gains again and again. */
    trial->rules.min_gains = timeline->ran_out ? 32 : 20;
    trial->rules.min_span = !churns || starting ? UINT64_MAX
                            : timeline->ran_out ? slices * 3 / 4
                                                : slices / 2;
}

static int by_importance(const void *left, const void *right)
{
    const struct verdict *a = left;
    const struct verdict *b = right;
    if (a->kind != b->kind)
        return ORDER(a->kind, b->kind);
    if (a->rate != b->rate)
        return ORDER(b->rate, a->rate);
    if (a->bytes != b->bytes)
        return ORDER(b->bytes, a->bytes);
    return ORDER(a->site ? a->site->index + 1 : 0, b->site ? b->site->index + 1 : 0);
}

struct verdicts retention_judge(struct retention *retention, const ms_pool *pool)
{
    struct trial trial = {retention, timeline_of(retention, pool->process), pool};
    trial.verdicts.stepped = trial.timeline->stepped;
    (trial.timeline->stepped ? set_step_rules : set_slice_rules)(&trial);
    trial.cohorts = cohorts_of(retention, pool);
    gather_suspects(&trial);
    judge_kin(&trial);
    for (size_t i = 0; i < trial.suspects.count; i++)
        if (!trial.suspects.items[i].merged)
            pronounce(&trial, &trial.suspects.items[i]);
    judge_emptied_sites(&trial);
    ARRAY_SORT(trial.verdicts.list, by_importance);
    free(trial.cohorts.items);
    free(trial.suspects.items);
    free(trial.gains.items);
    return trial.verdicts;
}

char *verdict_place(const struct verdict *verdict)
{
    if (!verdict->largest_size)
        return ms_site_text(verdict->site);
    return ms_format("of sizes %s to %s", ms_bytes_text(verdict->site->size).text,
                     ms_bytes_text(verdict->largest_size).text);
}
