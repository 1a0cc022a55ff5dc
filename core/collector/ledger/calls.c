/* SPDX-License-Identifier: Apache-2.0 */
/* The operators, kernels and scopes open on each thread. Subscribers see them well nested. */
#include "ledger/ledger.h"

#include <stdlib.h>

#define MAX_SCOPE_DEPTH 64

static void find_operation(struct ms_thread_state *thread)
{
    thread->public.operation = NULL;
    for (size_t at = thread->calls.count; at-- && !thread->public.operation;)
        if (thread->calls.items[at].kind == MS_OP_BEGIN && !thread->calls.items[at].dropped)
            thread->public.operation = thread->calls.items[at].name;
}

void ms_call_begin(struct ms_ledger *ledger, ms_event *event, bool dropped)
{
    struct ms_thread_state *thread = (struct ms_thread_state *)event->thread;
    /* Kernels do not nest: an open one failed to launch. */
    if (thread->calls.count && thread->calls.items[thread->calls.count - 1].kind == MS_KERNEL_BEGIN)
        ms_calls_close(ledger, thread, thread->calls.count - 1);
    *MS_ARRAY_PUSH(thread->calls) = (struct ms_open_call){
        event->name, event->category, event->device, event->kind, event->flags, dropped};
    if (dropped)
        return;
    find_operation(thread);
    ms_deliver_counted(ledger, event);
}

static void close_innermost(struct ms_ledger *ledger, struct ms_thread_state *thread, ms_event *end)
{
    struct ms_open_call call = thread->calls.items[--thread->calls.count];
    if (call.dropped)
        return;
    end->kind = call.kind == MS_OP_BEGIN ? MS_OP_END : MS_KERNEL_END;
    end->flags = (end->flags & ~MS_EVENT_HIDDEN) | (call.flags & MS_EVENT_HIDDEN);
    end->name = call.name;
    end->category = call.category;
    end->device = call.device;
    find_operation(thread);
    ms_deliver_counted(ledger, end);
}

void ms_calls_close(struct ms_ledger *ledger, struct ms_thread_state *thread, size_t keep)
{
    while (thread->calls.count > keep)
        close_innermost(ledger, thread,
                        &(ms_event){.flags = MS_EVENT_DERIVED,
                                    .time = ledger->now,
                                    .process = thread->public.process,
                                    .thread = &thread->public});
}

void ms_call_end(struct ms_ledger *ledger, ms_event *event)
{
    enum { FURTHEST_MATCH = 64 };
    struct ms_thread_state *thread = (struct ms_thread_state *)event->thread;
    uint16_t begin = event->kind == MS_OP_END ? MS_OP_BEGIN : MS_KERNEL_BEGIN;
    for (size_t at = thread->calls.count; at && thread->calls.count - at < FURTHEST_MATCH; at--) {
        const struct ms_open_call *call = &thread->calls.items[at - 1];
        if (call->kind == begin && (!event->name || event->name == call->name)) {
            ms_calls_close(ledger, thread, at);
            if (thread->calls.count == at)
                close_innermost(ledger, thread, event);
            return;
        }
    }
}

/* The deepest scope stands for all that lie inside it, so it is named `other`. */
static void name_deepest_scope(struct ms_ledger *ledger, ms_event *event)
{
    event->name = ms_intern(ledger->core, "other");
    if (ms_state_of(event->process)->had_deepest_scope)
        return;
    ms_state_of(event->process)->had_deepest_scope = true;
    char *text = ms_format("%d scopes were open on one thread, so the deeper ones are shown as "
                           "`other`; check that each scope is ended",
                           MAX_SCOPE_DEPTH);
    ms_bus_enqueue(&ledger->bus, &(ms_event){.kind = MS_NOTICE,
                                             .flags = MS_EVENT_DERIVED,
                                             .process = event->process,
                                             .name = ms_intern(ledger->core, "limit"),
                                             .text = text});
    free(text);
}

bool ms_scope_change(struct ms_ledger *ledger, ms_event *event)
{
    struct ms_thread_state *thread = (struct ms_thread_state *)event->thread;
    bool begins = event->kind == MS_SCOPE_BEGIN;
    if (begins ? thread->scopes.count == MAX_SCOPE_DEPTH : thread->excess_scopes > 0) {
        thread->excess_scopes = begins ? thread->excess_scopes + 1 : thread->excess_scopes - 1;
        return false;
    }
    if (!begins) {
        thread->scopes.count -= thread->scopes.count > 0;
        return true;
    }
    if (thread->scopes.count == MAX_SCOPE_DEPTH - 1)
        name_deepest_scope(ledger, event);
    *MS_ARRAY_PUSH(thread->scopes) = (struct ms_open_scope){event->name, event->category};
    return true;
}
