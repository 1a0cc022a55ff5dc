/* SPDX-License-Identifier: Apache-2.0 */
/* The operators, kernels and scopes open on each thread. Subscribers see them well nested. */
#include "ledger/ledger.h"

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

void ms_scope_change(ms_event *event)
{
    struct ms_thread_state *thread = (struct ms_thread_state *)event->thread;
    if (event->kind == MS_SCOPE_END) {
        thread->scopes.count -= thread->scopes.count > 0;
        return;
    }
    *MS_ARRAY_PUSH(thread->scopes) = (struct ms_open_scope){event->name, event->category};
}
