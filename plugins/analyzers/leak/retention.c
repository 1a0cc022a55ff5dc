/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runs for each event. With steps, a site is in a phase, such as an evaluation, if it allocates in
 * this step but did not in the last. All sites are, once a step is far longer than the last.
 */
#include "leak.h"

#include <stdlib.h>
#include <string.h>

static void update_peaks(struct leak *leak, const ms_process *process)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        peaks_update(leak, pool);
}

static void end_slices(struct leak *leak, struct process_state *process, const ms_event *event)
{
    timeline_end_slices(&leak->sites, &process->slices, event->time);
    update_peaks(leak, event->process);
}

static void see_step(struct process_state *process, uint32_t step, uint64_t time)
{
    if (!process->first_step) {
        process->first_step = step;
        process->first_step_time = time;
    }
    process->last_step = step;
}

static bool is_overdue(const struct process_state *process)
{
    return process->allocations > OVERDUE_FACTOR * process->usual_allocations + OVERDUE_ALLOCATIONS;
}

static void join_phase(struct leak *leak, struct process_state *process, const ms_event *event)
{
    if (!process->phase_sites.count) {
        update_peaks(leak, event->process);
        process->slices.first_id = event->block->id;
        process->slices.start_time = event->time;
        /* Finer slices would only be merged before the phase is long enough to judge. */
        process->slices.shift =
            63 - (unsigned)__builtin_clzll(process->usual_duration / MAX_SLICES | 1);
    }
    site_state(&leak->sites, event->block->site)->in_phase = true;
    *MS_ARRAY_PUSH(process->phase_sites) = event->block->site;
}

static void unfreeze(struct leak *leak, struct process_state *process, const ms_pool *used)
{
    process->was_reset = false;
    for (const ms_pool *pool = used->process->pools; pool; pool = pool->next) {
        struct pool_state *state = pool_state(leak, pool);
        if (pool->device == used->device) {
            verdicts_free(&state->frozen);
            state->is_frozen = false;
        }
        process->was_reset |= state->is_frozen;
    }
}

static inline void add_block(struct timeline *timeline, struct site_state *state,
                             const ms_block *block)
{
    struct site_record *record = &state->records[timeline->stepped];
    timeline->last_id = most(timeline->last_id, block->id);
    timeline_change(timeline, record, block->site, true);
    if (!record->has_loop && block->site->allocations != block->site->live_blocks)
        record->has_loop = true;
}

static void on_alloc(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct leak *leak = context;
    struct process_state *process = process_state(leak, event->process);
    if (__builtin_expect(process->shut_down | process->was_reset, 0)) {
        if (process->shut_down)
            return;
        unfreeze(leak, process, event->pool);
    }
    const ms_block *block = event->block;
    struct site_state *site = site_state(&leak->sites, block->site);
    uint32_t step = (uint32_t)process->steps.completed + 1;
    bool is_new = false;
    if (site->last_step != step) {
        if (!site->last_step) {
            site->importing = ms_stack_is_import(block->site->stack);
            site->maps_files = ms_label_find(block->labels, leak->sites.mapped_file_key);
        }
        is_new = site->last_step + 1 != step;
        site->last_step = step;
    }
    site->votes = 0;
    bool seen = !(event->flags & (MS_EVENT_HIDDEN | MS_EVENT_RESTATED));
    bool works = seen && !site->importing;
    process->allocations += works;
    /* As one long pause, an import would make any later stall of the machine seem usual. */
    if (site->importing && process->slices.last_time)
        process->slices.last_time = event->time;
    if (process->steps.stepped) {
        if (seen && process->last_step != event->process->step)
            see_step(process, event->process->step, event->time);
        add_block(&process->steps, site, block);
        if (!site->in_phase) {
            if (!works || !(is_new || is_overdue(process)))
                return;
            join_phase(leak, process, event);
        }
        process->phase_allocations++;
    }
    if (works && timeline_tick(&process->slices, event->time))
        end_slices(leak, process, event);
    add_block(&process->slices, site, block);
}

/*
 * The frees of two sites alternate if their blocks have one holder. A majority vote finds the site
 * whose free most often comes just before this one's.
 */
static inline void vote(struct process_state *process, struct site_state *site,
                        const ms_site *freed)
{
    const ms_site *last = process->last_freed;
    if (last == freed)
        return;
    process->last_freed = freed;
    if (!site->votes)
        site->freed_after = last;
    site->votes += site->freed_after == last ? site->votes < UINT8_MAX : -1;
}

/* Returns whether the block was an old one. */
static inline bool remove_block(struct leak *leak, struct timeline *timeline,
                                struct site_state *state, const ms_block *block)
{
    struct site_record *record = &state->records[timeline->stepped];
    timeline->frees++;
    timeline_change(timeline, record, block->site, false);
    if ((block->id > timeline->boundary_id && (record->has_loop || !record->history)) ||
        block->site->hidden || ms_segment_pool(block))
        return false;
    timeline_release(&leak->sites, timeline, block);
    return true;
}

static void on_free(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct leak *leak = context;
    const ms_block *block = event->block;
    if (!block)
        return;
    struct process_state *process = process_state(leak, event->process);
    struct site_state *site = site_state(&leak->sites, block->site);
    bool old = false;
    if (process->shut_down) {
        old = site->grows;
    } else if (!process->steps.stepped) {
        old = remove_block(leak, &process->slices, site, block);
    } else {
        old = remove_block(leak, &process->steps, site, block);
        if (site->in_phase)
            old |= remove_block(leak, &process->slices, site, block);
    }
    /* A reset frees blocks in an order of its own. */
    if (old && !process->was_reset)
        vote(process, site, block->site);
}

static void clear_record(struct site_record *record)
{
    free(record->history);
    *record = (struct site_record){0};
}

static void end_phase(struct leak *leak, struct process_state *process)
{
    for (size_t i = 0; i < process->phase_sites.count; i++) {
        struct site_state *site = site_state(&leak->sites, process->phase_sites.items[i]);
        site->in_phase = false;
        clear_record(&site->records[false]);
    }
    process->phase_sites.count = process->phase_allocations = 0;
    timeline_free(&process->slices);
}

static void start_stepping(struct leak *leak, const ms_process *traced)
{
    struct process_state *process = process_state(leak, traced);
    process->steps.stepped = true;
    process->steps.last_id = process->slices.last_id;
    process->usual_duration = process->slices.clock;
    timeline_free(&process->slices);
    for (const ms_pool *pool = traced->pools; pool; pool = pool->next) {
        setup_end(leak, pool);
        for (const ms_site *site = pool->sites; site; site = site->next) {
            struct site_state *state = site_state(&leak->sites, site);
            clear_record(&state->records[false]);
            if (site->live_blocks)
                timeline_change(&process->steps, &state->records[true], site, true);
        }
    }
}

static void end_step(struct leak *leak, struct process_state *process, const ms_event *event,
                     uint64_t step)
{
    if (process->phase_sites.count) {
        judge_ended_phase(leak, event->process);
        end_phase(leak, process);
    }
    uint64_t start = process->steps.boundary_time ?: process->first_step_time;
    process->usual_duration = start ? event->time - start : process->usual_duration;
    process->usual_allocations = process->allocations;
    process->allocations = 0;
    process->earlier_failures = event->process->failed_requests;
    update_peaks(leak, event->process);
    timeline_end_period(&leak->sites, &process->steps, step, event->time);
}

static void on_step(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct process_state *process = process_state(context, event->process);
    uint64_t ended = excess(event->id, event->kind == MS_STEP_BEGIN);
    /* A first step that is only implied may never end, as in a server. */
    if (process->shut_down || (!ended && event->flags & MS_EVENT_IMPLIED))
        return;
    if (!process->steps.stepped)
        start_stepping(context, event->process);
    if (ended > process->steps.completed) {
        if (process->last_step < ended)
            capture_gaps_add(&process->capture_gaps[true], ended - 1, ended);
        end_step(context, process, event, ended);
    }
    if (!(event->flags & MS_EVENT_HIDDEN) && (event->kind == MS_STEP_BEGIN || !process->first_step))
        see_step(process, (uint32_t)event->id, event->time);
}

static void on_work(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct process_state *process = process_state(context, event->process);
    if (event->flags & MS_EVENT_HIDDEN || process->shut_down ||
        (process->steps.stepped && !(process->phase_sites.count && is_overdue(process))))
        return;
    process->scopes +=
        event->kind == MS_SCOPE_BEGIN && event->category && !strcmp(event->category->text, "phase");
    if (timeline_tick(&process->slices, event->time))
        end_slices(context, process, event);
}

static void on_capture(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct process_state *process = process_state(context, event->process);
    if (event->kind == MS_CAPTURE_STOP) {
        process->stop_time = process->stop_time ?: event->time;
    } else if (process->stop_time) {
        capture_gaps_add(&process->capture_gaps[false], process->stop_time, event->time);
        process->stop_time = 0;
    }
}

static void on_flush(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct leak *leak = context;
    leak->now = most(leak->now, event->time);
}

static void on_notice(ms_instance *self, void *context, const ms_event *event)
{
    if (event->process && event->name == ms_intern(self, MS_NOTICE_NO_TIMES))
        process_state(context, event->process)->has_no_times = true;
}

static void on_segment(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    site_state(&((struct leak *)context)->sites, event->block->site)->has_segments = true;
}

/* A program that only loads and then falls silent is computing, not idling. */
static void count_last_pause(struct leak *leak, struct process_state *process,
                             const ms_event *event)
{
    process->end_time = event->time;
    uint64_t allocations =
        process->steps.stepped ? process->phase_allocations : process->allocations;
    if (process->slices.last_time && process->slices.frees < allocations / CHURN_PART) {
        process->slices.clock += event->time - process->slices.last_time;
        process->slices.last_time = event->time;
        end_slices(leak, process, event);
    }
}

static void on_process_end(ms_instance *self, void *context, const ms_event *event)
{
    (void)self;
    struct process_state *process = process_state(context, event->process);
    process->ended = event->process->ending != MS_ENDING_RUNNING;
    if (!process->shut_down)
        count_last_pause(context, process, event);
}

static void freeze(struct leak *leak, const ms_pool *pool)
{
    struct pool_state *state = pool_state(leak, pool);
    peaks_update(leak, pool);
    state->frozen = judge_pool(leak, pool);
    state->is_frozen = true;
    for (size_t i = 0; i < state->frozen.growths.count; i++)
        if (state->frozen.growths.items[i].held.site)
            site_state(&leak->sites, state->frozen.growths.items[i].held.site)->grows = true;
    ms_progress(leak->self, "judging leaks", 0, 0);
}

/* Blocks that only Python's shutdown or a device's reset frees count as kept to the end. */
static void on_system(ms_instance *self, void *context, const ms_event *event)
{
    struct process_state *process = process_state(context, event->process);
    bool shuts_down = event->name == ms_intern(self, MS_PYTHON_SHUTDOWN);
    if (process->shut_down || (!shuts_down && event->name != ms_intern(self, MS_DEVICE_RESET)))
        return;
    process->ended = true;
    count_last_pause(context, process, event);
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        if (!pool_state(context, pool)->is_frozen && (shuts_down || pool->device == event->device))
            freeze(context, pool);
    process->was_reset = !shuts_down;
    process->ended = process->shut_down = shuts_down;
    process->resident.end_time = shuts_down ? event->time : 0;
}

void retention_open(struct leak *leak)
{
    ms_instance *self = leak->self;
    leak->sites.owner_key = ms_intern(self, "owner");
    leak->sites.mapped_file_key = ms_intern(self, MS_MAPPED_FILE);
    leak->sites.estimated_key = ms_intern(self, MS_ESTIMATED);
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, MS_KIND(MS_STEP_BEGIN) | MS_KIND(MS_STEP_END), on_step);
    ms_subscribe(
        self, MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_LAUNCH) | MS_KIND(MS_OOM) | MS_KIND(MS_SCOPE_BEGIN),
        on_work);
    ms_subscribe(self, MS_KIND(MS_CAPTURE_START) | MS_KIND(MS_CAPTURE_STOP), on_capture);
    if (ms_is_live(self))
        ms_subscribe(self, MS_KIND(MS_FLUSH), on_flush);
    ms_subscribe(self, MS_KIND(MS_NOTICE), on_notice);
    ms_subscribe(self, MS_KIND(MS_SEGMENT), on_segment);
    ms_subscribe(self, MS_KIND(MS_SYSTEM), on_system);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

void retention_forget(struct leak *leak, const ms_process *traced)
{
    for (const ms_pool *pool = traced->pools; pool; pool = pool->next) {
        for (const ms_site *site = pool->sites; site; site = site->next) {
            clear_record(&site_state(&leak->sites, site)->records[false]);
            clear_record(&site_state(&leak->sites, site)->records[true]);
        }
        struct pool_state *state = pool_state(leak, pool);
        verdicts_free(&state->phases);
        verdicts_free(&state->frozen);
        free(state->peaks.items);
        *state = (struct pool_state){0};
    }
    struct process_state *process = process_state(leak, traced);
    timeline_free(&process->steps);
    timeline_free(&process->slices);
    free(process->phase_sites.items);
    free(process->capture_gaps[false].items);
    free(process->capture_gaps[true].items);
    free(process->resident.samples.items);
    *process = (struct process_state){0};
}
