/* SPDX-License-Identifier: Apache-2.0 */
/* Processes and their threads, steps and capture windows. */
#include "host/host.h"

#include <stdlib.h>

#define WINDOWED_KINDS                                                                             \
    (MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE) | MS_KIND(MS_MARK) | MS_KIND(MS_RANGE_BEGIN) |           \
     MS_KIND(MS_SYSTEM))

struct ms_settings *ms_process_settings(ms_process *process)
{
    return &ms_state_of(process)->settings;
}

static bool window_is_open(const struct ms_process_state *state)
{
    return ms_settings_window_open(&state->settings, state->in_step ? state->public.step : 0);
}

void ms_process_apply_settings(ms_process *process)
{
    struct ms_process_state *state = ms_state_of(process);
    uint32_t events = state->settings.events;
    uint32_t levels = state->settings.levels;
    bool open = window_is_open(state);
    bool launches = events & MS_EVENTS_LAUNCH;
    /* Accesses are timed in operators, so analyzers get those even where sinks do not. */
    bool calls = open && (launches || events & MS_EVENTS_ACCESS);

    uint64_t hidden = open ? 0 : WINDOWED_KINDS;
    hidden |= events & MS_EVENTS_ALLOC ? 0 : MS_KIND(MS_ALLOC);
    hidden |= events & MS_EVENTS_FREE ? 0 : MS_KIND(MS_FREE);
    hidden |= launches ? 0 : MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_KERNEL_BEGIN);
    state->hidden_kinds = hidden;

    uint64_t dropped = open && events & MS_EVENTS_ACCESS ? 0 : MS_KIND(MS_ACCESS);
    dropped |= calls && levels & MS_LEVELS_OP ? 0 : MS_KIND(MS_OP_BEGIN);
    dropped |= calls && levels & MS_LEVELS_KERNEL ? 0 : MS_KIND(MS_KERNEL_BEGIN);
    dropped |= open && launches && levels & MS_LEVELS_KERNEL ? 0 : MS_KIND(MS_LAUNCH);
    /* A task may be reported after the window of its launch has closed. */
    dropped |= launches && levels & MS_LEVELS_KERNEL ? 0 : MS_KIND(MS_DEVICE_TASK);
    state->dropped_kinds = dropped;
}

void ms_process_step(ms_event *event)
{
    struct ms_process_state *state = ms_state_of(event->process);
    uint32_t step = (uint32_t)event->id;
    state->in_step = event->kind == MS_STEP_BEGIN;
    if (state->in_step) {
        state->public.step = step;
        state->step_hidden = event->flags & MS_EVENT_HIDDEN || !window_is_open(state);
    }
    state->public.steps = step - (state->in_step && event->flags & MS_EVENT_IMPLIED && step);
    event->flags |= state->step_hidden ? MS_EVENT_HIDDEN : 0;
    ms_process_apply_settings(event->process);
}

static void publish_begin(void *context)
{
    struct ms_host *host = context;
    ms_process *process = host->last_process;
    ms_publish(
        &host->core,
        &(ms_event){.kind = MS_PROCESS_BEGIN, .time = process->begin_time, .process = process});
}

ms_process *ms_process_begin_with(struct ms_host *host, const ms_process *facts,
                                  const struct ms_settings *settings)
{
    ms_backlog_clear(host);
    struct ms_process_state *state = ms_alloc(1, sizeof *state);
    const ms_name *unknown = ms_intern(&host->core, "");
    ms_process *process = &state->public;
    *process = (ms_process){
        .host = facts->host ? facts->host : unknown,
        .command = facts->command ? facts->command : unknown,
        .begin_time = facts->begin_time > host->now ? facts->begin_time : host->now,
        .pid = facts->pid,
        .parent_pid = facts->parent_pid,
        .rank = facts->rank,
        .forked = facts->forked,
        .index = host->process_count++,
    };
    state->settings = *settings;
    ms_process_apply_settings(process);
    *(host->first_process ? &host->last_process->next : &host->first_process) = process;
    host->last_process = process;
    /* The caller gets its process even if a subscriber crashes. */
    ms_host_guard(host, publish_begin, host);
    return process;
}

ms_process *ms_process_begin(ms_instance *self, const ms_process *facts)
{
    struct ms_settings settings = self->host->pipeline->settings;
    if (!self->host->live) {
        /* A replay shows all that was recorded, unless the user narrows it. */
        settings.events = settings.events_given ? settings.events : UINT32_MAX;
        settings.levels = settings.level_given ? settings.levels : UINT32_MAX;
    }
    return ms_process_begin_with(self->host, facts, &settings);
}

ms_process *ms_processes(ms_instance *self)
{
    return self->host->first_process;
}

ms_thread *ms_thread_get(ms_instance *self, ms_process *process, uint32_t tid)
{
    ms_map *threads = &ms_state_of(process)->threads;
    struct ms_thread_state *thread = ms_map_get(threads, tid);
    if (!thread) {
        thread = ms_alloc(1, sizeof *thread);
        thread->public =
            (ms_thread){.process = process, .tid = tid, .index = self->host->thread_count++};
        ms_map_put(threads, tid, thread);
    }
    return &thread->public;
}

void ms_process_end(struct ms_host *host, ms_event *event)
{
    struct ms_process_state *state = ms_state_of(event->process);
    size_t cursor = 0;
    for (struct ms_thread_state *thread; (thread = ms_map_next(&state->threads, &cursor));)
        ms_calls_close(host, thread, 0);
    /* A plugin's crash may have cut the first attempt short. */
    if (!state->end_announced) {
        state->end_announced = true;
        state->public.end_time = event->time;
        state->public.ending = (uint32_t)event->id;
        state->public.status = (int32_t)event->status;
        ms_deliver(host, event);
    }
    ms_intake_queued(host);
    state->ended = true;
    ms_ledger_drop_blocks(state);
    ms_map_free(&state->hidden_ranges, NULL);
}

static void free_thread(void *item)
{
    struct ms_thread_state *thread = item;
    free(thread->calls);
    free(thread->scopes);
    free(thread);
}

void ms_processes_free(struct ms_host *host)
{
    while (host->first_process) {
        struct ms_process_state *state = ms_state_of(host->first_process);
        host->first_process = state->public.next;
        ms_ledger_drop_blocks(state);
        while (state->pools) {
            struct ms_pool_state *pool = state->pools;
            state->pools = pool->next;
            free(pool);
        }
        ms_map_free(&state->threads, free_thread);
        ms_map_free(&state->hidden_ranges, NULL);
        free(state);
    }
}
