/* SPDX-License-Identifier: Apache-2.0 */
#include "python_calls.h"
#include "dump_cells.h"
#include "map_entry.h"

#include <stdlib.h>

const dump_column python_call_columns[PYTHON_CALL_COLUMNS] = {
    {"FuncInfo"}, {"StartTime(ns)"}, {"EndTime(ns)"}, {"Thread Id", true}, {"Process Id", true},
};

typedef MS_ARRAY(python_call) call_stack;

struct open_range {
    python_call call;
    char text[];
};

struct open_calls {
    ms_map stacks; /* by thread id */
    ms_map ranges; /* by id */
};

static python_call call_of(const ms_event *event, const char *name)
{
    return (python_call){name, event->time, 0, event->thread ? event->thread->tid : 0,
                         event->process->pid};
}

static void end_call(python_calls *calls, python_call *call, uint64_t time)
{
    call->end = time;
    calls->write(calls->context, call);
}

static void end_range(python_calls *calls, struct open_range *range, uint64_t time)
{
    if (range)
        end_call(calls, &range->call, time);
    free(range);
}

static void end_process(python_calls *calls, struct open_calls *open)
{
    size_t cursor = 0;
    for (call_stack *stack; (stack = ms_map_next(&open->stacks, &cursor)); free(stack->items))
        while (stack->count)
            end_call(calls, &stack->items[--stack->count], 0);
    cursor = 0;
    for (struct open_range *range; (range = ms_map_next(&open->ranges, &cursor));)
        end_range(calls, range, 0);
    ms_map_free(&open->stacks, free);
    ms_map_free(&open->ranges, NULL);
    free(open);
}

static void add_call(python_calls *calls, const ms_event *event)
{
    struct open_calls *open = map_entry(&calls->processes, event->process->serial, sizeof *open);
    python_call call = call_of(event, event->name ? event->name->text : "");
    call_stack *stack = map_entry(&open->stacks, call.tid, sizeof *stack);
    if (event->kind == MS_CALL_BEGIN)
        *MS_ARRAY_PUSH(*stack) = call;
    else if (stack->count)
        end_call(calls, &stack->items[--stack->count], event->status ? 0 : event->time);
}

static void add_range(python_calls *calls, struct open_calls *open, const ms_event *event)
{
    bool begins = event->kind == MS_RANGE_BEGIN;
    end_range(calls, ms_map_remove(&open->ranges, event->id), begins ? 0 : event->time);
    if (!begins || !event->text)
        return;
    size_t size = strlen(event->text) + 1;
    struct open_range *range = ms_alloc(1, sizeof *range + size);
    range->call = call_of(event, memcpy(range->text, event->text, size));
    ms_map_put(&open->ranges, event->id, range);
}

void python_calls_add(python_calls *calls, const ms_event *event)
{
    if (!(PYTHON_CALL_KINDS & MS_KIND(event->kind)) || event->flags & MS_EVENT_HIDDEN)
        return;
    if (event->kind == MS_CALL_BEGIN || event->kind == MS_CALL_END) {
        add_call(calls, event);
        return;
    }
    struct open_calls *open = ms_map_get(&calls->processes, event->process->serial);
    if (open && event->kind == MS_PROCESS_END)
        end_process(calls, ms_map_remove(&calls->processes, event->process->serial));
    else if (open)
        add_range(calls, open, event);
}

void python_calls_close(python_calls *calls)
{
    size_t cursor = 0;
    for (struct open_calls *open; (open = ms_map_next(&calls->processes, &cursor));)
        end_process(calls, open);
    ms_map_free(&calls->processes, NULL);
}

void dump_python_call(dump *d, const python_call *call)
{
    char *at = cell_text(d, &d->out.text, record_begin(d, &d->out, DUMP_PYTHON_CALL), call->name);
    at = cell_number(d, at, call->start);
    at = call->end ? cell_number(d, at, call->end) : cell_absent(d, at);
    record_end(d, &d->out, cell_number(d, cell_number(d, at, call->tid), call->pid));
}
