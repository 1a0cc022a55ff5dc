/* SPDX-License-Identifier: Apache-2.0 */
/* Judges the phases beside the steps, and puts their verdicts together with those on the steps. */
#include "leak.h"

#include <stdlib.h>
#include <string.h>

/* Memory also rises through the layers of one forward pass, but that is shorter than a step. */
static bool is_long_phase(const struct process_state *process)
{
    return process->phase_sites.count &&
           (process->phase_allocations > process->usual_allocations ||
            process->slices.clock > LONG_PHASE_STEPS * process->usual_duration);
}

static uint64_t kept_at_peak(const struct growth *growth, const struct peaks *peaks)
{
    return growth->kept[peaks->count - 1];
}

static struct verdicts judge_phase(struct leak *leak, const ms_pool *pool)
{
    const struct process_state *process = process_state(leak, pool->process);
    struct verdicts verdicts = judge_timeline(leak, &process->slices, pool);
    for (size_t i = 0; i < verdicts.growths.count; i++) {
        verdicts.growths.items[i].phase_start = process->slices.start_time;
        verdicts.growths.items[i].after_step = process->steps.completed;
    }
    return verdicts;
}

static bool may_have_set_peak(const struct process_state *process, const ms_pool *pool)
{
    uint64_t bytes = 0;
    for (size_t i = 0;
         i < process->phase_sites.count && pool->peak_time >= process->slices.start_time; i++)
        if (process->phase_sites.items[i]->pool == pool)
            bytes += ms_site_peak_bytes(process->phase_sites.items[i]);
    return bytes > pool->peak_bytes / PHASE_PEAK_PART;
}

/*
 * Leaves the growths that are leaks if `with_leaks`, or that together set the pool's peak. The
 * size of those is what they held then, which for a buffer that is replaced is two of them.
 */
static void keep_important(struct verdicts *phase, const struct peaks *peaks, bool with_leaks)
{
    uint64_t at_peak = 0;
    for (size_t i = 0; i < phase->growths.count; i++)
        at_peak += kept_at_peak(&phase->growths.items[i], peaks);
    bool set_peak = at_peak > peaks->items[peaks->count - 1].bytes / PHASE_PEAK_PART;
    size_t count = 0;
    for (size_t i = 0; i < phase->growths.count; i++) {
        struct growth growth = phase->growths.items[i];
        growth.is_leak &= with_leaks;
        growth.set_peak = set_peak && kept_at_peak(&growth, peaks);
        if (!growth.is_leak && growth.set_peak)
            growth.held.bytes = kept_at_peak(&growth, peaks);
        if (growth.set_peak || (with_leaks && !growth.freed))
            phase->growths.items[count++] = growth;
    }
    phase->growths.count = count;
}

void judge_ended_phase(struct leak *leak, const ms_process *traced)
{
    const struct process_state *process = process_state(leak, traced);
    if (!process->steps.completed || !is_long_phase(process))
        return;
    for (const ms_pool *pool = traced->pools; pool; pool = pool->next) {
        struct pool_state *state = pool_state(leak, pool);
        if (state->is_frozen || !may_have_set_peak(process, pool))
            continue;
        peaks_update(leak, pool);
        struct verdicts phase = judge_phase(leak, pool);
        keep_important(&phase, &state->peaks, false);
        for (size_t i = 0; i < phase.growths.count; i++) {
            struct growth *growth = &phase.growths.items[i];
            growth->kept[0] = kept_at_peak(growth, &state->peaks);
            /* A fix lowers the peaks of the earlier rounds of a phase too. */
            for (size_t old = 0; old < state->phases.growths.count; old++)
                if (state->phases.growths.items[old].held.site == growth->held.site)
                    growth->phase_start = state->phases.growths.items[old].phase_start;
        }
        if (phase.growths.count) {
            struct verdicts earlier = state->phases;
            state->phases = phase;
            state->phase_peak = pool->peak_bytes;
            phase = earlier;
        }
        verdicts_free(&phase);
    }
}

/* Adds the growths of `more` at other sites than those in `judged`, and notes their sites there. */
static void add_growths(struct verdicts *all, ms_map *judged, const struct verdicts *more)
{
    for (const struct growth *growth = more->growths.items;
         growth && growth < more->growths.items + more->growths.count; growth++) {
        uint64_t key = (uintptr_t)growth->held.site;
        if (!ms_map_get(judged, key))
            *MS_ARRAY_PUSH(all->growths) = *growth;
        ms_map_put(judged, key, all);
    }
}

static void add_holdings(struct verdicts *all, const ms_map *skipped, const struct verdicts *more)
{
    for (size_t i = 0; i < more->holdings.count; i++)
        if (!ms_map_get(skipped, (uintptr_t)more->holdings.items[i].site))
            *MS_ARRAY_PUSH(all->holdings) = more->holdings.items[i];
}

/* What a phase gathers may be freed when it ends, so it leaks only if the process ends in it. */
static struct verdicts judge_present_phase(struct leak *leak, const ms_pool *pool,
                                           const struct peaks *peaks)
{
    const struct process_state *process = process_state(leak, pool->process);
    if (!is_long_phase(process))
        return (struct verdicts){0};
    struct verdicts phase = judge_phase(leak, pool);
    bool ran_out = has_failed_in_step(leak, pool->process);
    bool lasted = process->slices.clock >= SHORT_RUN_MS * NS_PER_MS;
    bool has_loop = process->slices.frees >= process->phase_allocations / CHURN_PART &&
                    process->slices.frees >= SHORT_RUN_GAINS;
    keep_important(&phase, peaks, ran_out || (process->ended && (lasted || has_loop)));
    return phase;
}

static void add_ended_phase(struct verdicts *all, ms_map *judged, const struct pool_state *state,
                            const struct peaks *peaks)
{
    if (state->phase_peak < peaks->items[peaks->count - 1].bytes / 100 * SAME_PEAK_PERCENT)
        return;
    size_t first = all->growths.count;
    add_growths(all, judged, &state->phases);
    for (size_t at = first; at < all->growths.count; at++) {
        struct growth *growth = &all->growths.items[at];
        uint64_t at_peak = growth->kept[0];
        memset(growth->kept, 0, sizeof growth->kept);
        kept_from(growth->kept, peaks, growth->phase_start, false, at_peak);
    }
}

static struct verdicts judge_steps_and_phases(struct leak *leak, const ms_pool *pool)
{
    struct peaks peaks = peaks_now(leak, pool);
    struct verdicts steps = judge_timeline(leak, &process_state(leak, pool->process)->steps, pool);
    struct verdicts phase = judge_present_phase(leak, pool, &peaks);
    struct verdicts all = {.too_short = steps.too_short,
                           .suppressed_bytes = steps.suppressed_bytes};
    ms_map judged = {0};
    ms_map by_phase = {0}; /* the sites whose holdings the phase has judged better */
    add_growths(&all, &judged, &steps);
    size_t first = all.growths.count;
    for (size_t i = 0; i < phase.holdings.count; i++) {
        const struct holding *held = &phase.holdings.items[i];
        if (is_bounded(held) && held->bytes == held->site->live_bytes &&
            !ms_map_get(&judged, (uintptr_t)held->site)) {
            *MS_ARRAY_PUSH(all.holdings) = *held;
            ms_map_put(&by_phase, (uintptr_t)held->site, held);
        }
    }
    add_growths(&all, &judged, &phase);
    struct verdicts setup = judge_setup(leak, pool, &peaks);
    keep_important(&setup, &peaks, false);
    add_growths(&all, &judged, &setup);
    verdicts_free(&setup);
    for (; first < all.growths.count; first++)
        ms_map_put(&by_phase, (uintptr_t)all.growths.items[first].held.site, &all);
    add_holdings(&all, &by_phase, &steps);
    add_ended_phase(&all, &judged, pool_state(leak, pool), &peaks);
    ms_map_free(&judged, NULL);
    ms_map_free(&by_phase, NULL);
    verdicts_free(&steps);
    verdicts_free(&phase);
    free(peaks.items);
    return all;
}

struct verdicts judge_pool(struct leak *leak, const ms_pool *pool)
{
    const struct process_state *process = process_state(leak, pool->process);
    const struct pool_state *state = pool_state(leak, pool);
    if (!state->is_frozen && !process->shut_down)
        return process->steps.stepped ? judge_steps_and_phases(leak, pool)
                                      : judge_timeline(leak, &process->slices, pool);
    struct verdicts copy = {.too_short = state->frozen.too_short,
                            .suppressed_bytes = state->frozen.suppressed_bytes};
    for (size_t i = 0; i < state->frozen.growths.count; i++)
        *MS_ARRAY_PUSH(copy.growths) = state->frozen.growths.items[i];
    add_holdings(&copy, &(ms_map){0}, &state->frozen);
    return copy;
}
