/* SPDX-License-Identifier: Apache-2.0 */
/* Which periods of a timeline count as evidence, and how much evidence there must be. */
#include "leak.h"

static bool step_window(const struct leak *leak, const struct process_state *process, bool ran_out,
                        struct window *window)
{
    uint64_t steps = process->steps.completed;
    uint64_t uncaptured = excess(process->first_step, 1);
    *window =
        (struct window){most((uint64_t)leak->warmup_steps, uncaptured),
                        least(steps, process->last_step), steps, MIN_STEP_GAINS, .stepped = true};
    /* A job that has run out cannot be run for longer, so its warm-up must serve as evidence. */
    if (ran_out && window->horizon >= MIN_STEP_GAINS)
        window->warmup = least(window->warmup, most(window->horizon - MIN_STEP_GAINS, uncaptured));
    return window->horizon < window->warmup + MIN_STEP_GAINS;
}

static bool slice_window(const struct process_state *process, const ms_pool *pool, bool ran_out,
                         struct window *window)
{
    const struct timeline *timeline = &process->slices;
    uint64_t slices = timeline->completed;
    *window = (struct window){
        slices / WARMUP_PART, slices, slices, MIN_GAINS, slices / (ran_out ? 2 : MIN_SPAN_PART),
        timeline->shift};
    /* A phase has no start-up of its own. */
    window->is_phase = process->steps.completed;
    if (window->is_phase)
        return false;
    /* Whatever does not fit grows until it fails: a model that loads, or its first forward pass. */
    bool has_loop = pool->frees >= pool->allocations / CHURN_PART;
    bool starting = ran_out && timeline->clock < MAX_START_SECONDS * NS_PER_SECOND &&
                    (!has_loop || process->steps.stepped ||
                     (process->scopes && process->scopes <= FIRST_STEP_SCOPES));
    if (!starting && timeline->clock >= SHORT_RUN_MS * NS_PER_MS) {
        window->late_span = has_loop ? (SHORT_RUN_MS * NS_PER_MS >> timeline->shift) + 1 : 0;
        /* A few bursts are too little to go on, however long the pauses between them. */
        size_t busy = 0;
        for (uint64_t slice = most(window->warmup, 1); slice < slices; slice++)
            busy += timeline->slices[slice].last_id != timeline->slices[slice - 1].last_id;
        return has_loop && busy < MIN_GAINS;
    }
    /* Only a plain case counts: a loop that frees as it goes, and gains again and again. */
    window->min_gains = ran_out ? SHORT_OOM_GAINS : SHORT_RUN_GAINS;
    window->min_span = !has_loop || starting ? UINT64_MAX
                       : ran_out             ? slices * SHORT_OOM_PERCENT / 100
                                             : slices / 2;
    return true;
}

bool window_of(struct leak *leak, const struct timeline *timeline, const ms_pool *pool,
               struct window *window)
{
    const struct process_state *process = process_state(leak, pool->process);
    bool ran_out = has_failed_in_step(leak, pool->process);
    bool too_short = timeline->stepped
                         ? step_window(leak, process, pool->process->failed_requests, window)
                         : slice_window(process, pool, ran_out, window);
    window->ran_out = ran_out;
    window->peak_bytes = pool->peak_bytes;
    return too_short;
}
