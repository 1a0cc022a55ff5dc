/* SPDX-License-Identifier: Apache-2.0 */
/* Slices on the host: operators, kernels, Python calls, scopes, ranges and steps. */
#include "timeline.h"

#include <stdlib.h>

typedef struct open_range {
    lane_set *set;
    size_t lane;
    uint64_t start;
    char text[];
} open_range;

static void finish_slice(timeline *t, char *at, bool ended)
{
    entry_end(t, ended ? at : put_text(at, ",\"args\":{\"unfinished\":true}"), "X");
}

static stack_kind stack_kind_of(const ms_event *event)
{
    if (event->kind == MS_SCOPE_BEGIN || event->kind == MS_SCOPE_END)
        return STACK_SCOPES;
    if (event->kind == MS_CALL_BEGIN || event->kind == MS_CALL_END)
        return STACK_PYTHON;
    if (event->kind == MS_KERNEL_BEGIN || event->kind == MS_KERNEL_END)
        return STACK_CANN;
    const ms_name *category = event->category;
    return category && strcmp(category->text, "ATB") == 0 ? STACK_CANN : STACK_FRAMEWORK;
}

static char *operator_arguments(timeline *t, char *at, const ms_event *end)
{
    at = entry_text(t, put_text(at, ",\"args\":{\"path\":\""), end->text);
    at = put_decimal(put_text(at, "\",\"workspace_size\":"), end->size);
    return put_text(put_signed(put_text(at, ",\"status\":"), end->status), "}");
}

/* `end` is NULL for a slice that never ended. */
static void pop_slice(timeline *t, slice_stack *slices, uint64_t time, const ms_event *end)
{
    const open_slice *slice = &slices->open.items[--slices->open.count];
    char *at = entry_name(t, entry_begin(t), slice->name);
    if (slice->category)
        at = entry_name(t, put_text(at, "\",\"cat\":\""), slice->category);
    at = entry_span(at, slices->track, slice->start, unique_time(&slices->clock, time));
    if (end && (end->text || end->size || end->status))
        at = operator_arguments(t, at, end);
    finish_slice(t, at, end != NULL);
}

void on_nested_begin(timeline *t, const ms_event *event)
{
    slice_stack *slices = slice_stack_of(t, event, stack_kind_of(event));
    *MS_ARRAY_PUSH(slices->open) =
        (open_slice){event->name, event->category, unique_time(&slices->clock, event->time)};
}

/* The host keeps operators well nested, and adds the ends that are missing. */
void on_nested_end(timeline *t, const ms_event *event)
{
    slice_stack *slices = &thread_of(t, event)->stacks[stack_kind_of(event)];
    bool is_cut = event->flags & MS_EVENT_DERIVED || (event->kind == MS_CALL_END && event->status);
    if (slices->open.count)
        pop_slice(t, slices, event->time, is_cut ? NULL : event);
}

static void close_range(timeline *t, open_range *range, uint64_t time, bool ended)
{
    if (!range)
        return;
    lane *on = &range->set->items[range->lane];
    on->busy_until = time > range->start ? time : range->start + 1;
    char *at = put_text(entry_text(t, entry_begin(t), range->text), "\",\"cat\":\"range");
    finish_slice(t, entry_span(at, on->track, range->start, time), ended);
    free(range);
}

void on_range_begin(timeline *t, const ms_event *event)
{
    ms_map *open = &process_of(t, event->process)->ranges;
    close_range(t, ms_map_remove(open, event->id), event->time, false);

    lane_set *set = &thread_of(t, event)->ranges;
    lane *on = lane_at(t, set, event->time, layer_of(t, event->process, LAYER_FRAMEWORK, 0),
                       "Ranges", event->thread ? event->thread->tid : 0);
    on->busy_until = UINT64_MAX;
    size_t length = event->text ? strlen(event->text) : 0;
    open_range *range = ms_alloc(1, sizeof *range + length + 1);
    range->set = set;
    range->lane = (size_t)(on - set->items);
    range->start = event->time;
    if (length)
        memcpy(range->text, event->text, length);
    ms_map_put(open, event->id, range);
}

void on_range_end(timeline *t, const ms_event *event)
{
    ms_map *open = &process_of(t, event->process)->ranges;
    close_range(t, ms_map_remove(open, event->id), event->time, true);
}

static void close_step(timeline *t, const ms_process *process, uint64_t time, bool ended)
{
    process_state *state = process_of(t, process);
    if (!state->step)
        return;
    if (!state->steps.pid)
        declare_track(t, &state->steps, layer_of(t, process, LAYER_FRAMEWORK, 0), "Steps", 0);
    char *at =
        put_text(put_decimal(put_text(entry_begin(t), "Step "), state->step), "\",\"cat\":\"step");
    finish_slice(t, entry_span(at, state->steps, state->step_start, time), ended);
    state->step = 0;
}

void on_step(timeline *t, const ms_event *event)
{
    process_state *state = process_of(t, event->process);
    if (event->kind == MS_STEP_END && event->id != state->step)
        return;
    close_step(t, event->process, event->time, true);
    if (event->kind == MS_STEP_BEGIN) {
        state->step = event->id;
        state->step_start = event->time;
        state->step_implied = event->flags & MS_EVENT_IMPLIED;
    }
}

static void end_thread(timeline *t, thread_state *thread, uint64_t time)
{
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++) {
        while (thread->stacks[kind].open.count)
            pop_slice(t, &thread->stacks[kind], time, NULL);
        free(thread->stacks[kind].open.items);
    }
    free(thread->ranges.items);
    *thread = (thread_state){0};
}

void end_slices(timeline *t, const ms_process *process, uint64_t time)
{
    process_state *state = process_of(t, process);
    /* An implied step that never ended was the shutdown. */
    if (!state->step_implied)
        close_step(t, process, time, false);
    size_t cursor = 0;
    for (open_range *range; (range = ms_map_next(&state->ranges, &cursor));)
        close_range(t, range, time, false);
    ms_map_free(&state->ranges, NULL);
    while (state->threads) {
        thread_state *thread = state->threads;
        state->threads = thread->next;
        end_thread(t, thread, time);
    }
    end_thread(t, &state->unknown_thread, time);
}
