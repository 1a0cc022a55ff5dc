/* SPDX-License-Identifier: Apache-2.0 */
/* Processes and their threads, steps and capture windows. */
#include "ledger/ledger.h"
#include "ledger/lines.h"

#include <stdlib.h>
#include <string.h>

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
    if (!state->in_step)
        ms_step_ends_add(event->process, step);
    if (state->in_step) {
        state->public.step = step;
        state->step_hidden = event->flags & MS_EVENT_HIDDEN || !window_is_open(state);
    }
    state->public.steps = step - (state->in_step && event->flags & MS_EVENT_IMPLIED && step);
    event->flags |= state->step_hidden ? MS_EVENT_HIDDEN : 0;
    ms_process_apply_settings(event->process);
}

uint32_t ms_most_steps(const ms_process *first)
{
    uint32_t most = 0;
    for (const ms_process *process = first; process; process = process->next)
        most = process->steps > most ? process->steps : most;
    return most;
}

ms_process *ms_process_add(struct ms_ledger *ledger, const ms_process *facts,
                           const struct ms_settings *settings)
{
    struct ms_process_state *state = ms_alloc(1, sizeof *state);
    const ms_name *unknown = ms_intern(ledger->core, "");
    ms_process *process = &state->public;
    *process = (ms_process){
        .host = facts->host ? facts->host : unknown,
        .command = facts->command ? facts->command : unknown,
        .begin_time = facts->begin_time > ledger->now ? facts->begin_time : ledger->now,
        .pid = facts->pid,
        .parent_pid = facts->parent_pid,
        .rank = facts->rank,
        .forked = facts->forked,
        .index = ms_index_take(&ledger->folds, MS_PER_PROCESS, &ledger->counts.processes),
        .serial = ledger->next_process_serial++,
        .position = ledger->last_process ? ledger->last_process->position + 1 : 0,
    };
    state->ledger = ledger;
    state->settings = *settings;
    ms_process_apply_settings(process);
    *(ledger->last_process ? &ledger->last_process->next : &ledger->first_process) = process;
    ledger->last_process = process;
    return process;
}

ms_process *ms_processes(ms_instance *self)
{
    return self->ledger->first_process;
}

ms_thread *ms_thread_get(ms_instance *self, ms_process *process, uint32_t tid)
{
    ms_map *threads = &ms_state_of(process)->threads;
    struct ms_thread_state *thread = ms_map_get(threads, tid);
    if (!thread) {
        thread = ms_alloc(1, sizeof *thread);
        uint32_t index =
            ms_index_take(&self->ledger->folds, MS_PER_THREAD, &self->ledger->counts.threads);
        thread->public = (ms_thread){.process = process, .tid = tid, .index = index};
        ms_map_put(threads, tid, thread);
    }
    return &thread->public;
}

/* Descendants count as killed too, with their group or their parent. Parents are listed first. */
void ms_process_note_kill(const ms_event *event)
{
    const char *name = event->name ? event->name->text : "";
    bool sends = strcmp(name, MS_SENDS_SIGKILL) == 0;
    if (!event->id || !(sends || strcmp(name, MS_KILLED_BY_JOB) == 0))
        return;
    uint64_t target = sends ? event->id : event->process->pid;
    ms_map killed = {0};
    ms_map_put(&killed, target, event);
    for (ms_process *at = ms_state_of(event->process)->ledger->first_process; at; at = at->next)
        if (!at->end_time && at->host == event->process->host &&
            (at->pid == target || ms_map_get(&killed, at->parent_pid))) {
            ms_map_put(&killed, at->pid, at);
            at->killer_pid = sends ? event->process->pid : (uint32_t)event->id;
        }
    ms_map_free(&killed, NULL);
}

void ms_process_end(ms_event *event)
{
    struct ms_process_state *state = ms_state_of(event->process);
    struct ms_ledger *ledger = state->ledger;
    size_t cursor = 0;
    for (struct ms_thread_state *thread; (thread = ms_map_next(&state->threads, &cursor));)
        ms_calls_close(ledger, thread, 0);
    /* A plugin's crash may have cut the first attempt short. */
    if (!state->end_announced) {
        state->end_announced = true;
        state->public.end_time = event->time;
        state->public.ending = (uint32_t)event->id;
        state->public.status = (int32_t)event->status;
        state->ended_by = event->size ?: event->time;
        state->stopper_pid = (uint32_t)event->stream;
        state->ended_without_exit = event->flags & MS_EVENT_NO_EXIT;
        ms_bus_deliver(&ledger->bus, event);
    }
    ms_bus_drain(&ledger->bus);
}

void ms_process_release(ms_process *process)
{
    struct ms_process_state *state = ms_state_of(process);
    state->ended = true;
    ms_pools_drop_blocks(state);
    ms_devices_release(state);
    ms_map_free(&state->hidden_ranges, NULL);
}

static void free_thread(void *item)
{
    struct ms_thread_state *thread = item;
    free(thread->calls.items);
    free(thread->scopes.items);
    free(thread);
}

void ms_process_free_parts(ms_process *process)
{
    struct ms_process_state *state = ms_state_of(process);
    while (state->pools) {
        struct ms_pool_state *pool = state->pools;
        state->pools = pool->next;
        ms_peak_lines_free(pool->peak_lines);
        ms_step_ends_free(&pool->step_ends);
        free(pool);
    }
    ms_map_free(&state->threads, free_thread);
    process->pools = NULL;
}

void ms_ledger_close(struct ms_ledger *ledger)
{
    while (ledger->first_process) {
        struct ms_process_state *state = ms_state_of(ledger->first_process);
        ledger->first_process = state->public.next;
        ms_process_release(&state->public);
        ms_process_free_parts(&state->public);
        free(state);
    }
    for (ms_device_totals *next; ledger->devices; ledger->devices = next) {
        next = ledger->devices->next;
        free(ledger->devices->use->points.items);
        free(ledger->devices);
    }
    ms_folds_free(&ledger->folds);
    ms_bus_free(&ledger->bus);
    ms_table_free(&ledger->sites);
    ms_table_free(&ledger->block_details);
    ms_store_free(&ledger->store);
    ms_interned_free(&ledger->interned);
}
