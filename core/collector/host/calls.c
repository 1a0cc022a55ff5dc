/* SPDX-License-Identifier: Apache-2.0 */
/* The operators, kernels and scopes open on each thread. Subscribers see them well nested. */
#include "host/host.h"

static void deliver_counted(struct ms_host *host, const ms_event *event)
{
    host->event_count += !(event->flags & MS_EVENT_DERIVED);
    ms_deliver(host, event);
}

static void find_operation(struct ms_thread_state *thread)
{
    thread->public.operation = NULL;
    for (size_t at = thread->call_count; at-- && !thread->public.operation;)
        if (thread->calls[at].kind == MS_OP_BEGIN && !thread->calls[at].dropped)
            thread->public.operation = thread->calls[at].name;
}

void ms_call_begin(struct ms_host *host, ms_event *event, bool dropped)
{
    struct ms_thread_state *thread = (struct ms_thread_state *)event->thread;
    /* Kernels do not nest: an open one failed to launch. */
    if (thread->call_count && thread->calls[thread->call_count - 1].kind == MS_KERNEL_BEGIN)
        ms_calls_close(host, thread, thread->call_count - 1);
    thread->calls = ms_grow(thread->calls, &thread->call_capacity, thread->call_count + 1,
                            sizeof *thread->calls);
    thread->calls[thread->call_count++] = (struct ms_open_call){
        event->name, event->category, event->device, event->kind, event->flags, dropped};
    if (dropped)
        return;
    find_operation(thread);
    deliver_counted(host, event);
}

static void close_innermost(struct ms_host *host, struct ms_thread_state *thread, ms_event *end)
{
    struct ms_open_call call = thread->calls[--thread->call_count];
    if (call.dropped)
        return;
    end->kind = call.kind == MS_OP_BEGIN ? MS_OP_END : MS_KERNEL_END;
    end->flags = (end->flags & ~MS_EVENT_HIDDEN) | (call.flags & MS_EVENT_HIDDEN);
    end->name = call.name;
    end->category = call.category;
    end->device = call.device;
    find_operation(thread);
    deliver_counted(host, end);
}

void ms_calls_close(struct ms_host *host, struct ms_thread_state *thread, size_t keep)
{
    while (thread->call_count > keep)
        close_innermost(host, thread,
                        &(ms_event){.flags = MS_EVENT_DERIVED,
                                    .time = host->now,
                                    .process = thread->public.process,
                                    .thread = &thread->public});
}

void ms_call_end(struct ms_host *host, ms_event *event)
{
    enum { FURTHEST_MATCH = 64 };
    struct ms_thread_state *thread = (struct ms_thread_state *)event->thread;
    uint16_t begin = event->kind == MS_OP_END ? MS_OP_BEGIN : MS_KERNEL_BEGIN;
    for (size_t at = thread->call_count; at && thread->call_count - at < FURTHEST_MATCH; at--) {
        const struct ms_open_call *call = &thread->calls[at - 1];
        if (call->kind == begin && (!event->name || event->name == call->name)) {
            ms_calls_close(host, thread, at);
            if (thread->call_count == at)
                close_innermost(host, thread, event);
            return;
        }
    }
}

void ms_scope_change(ms_event *event)
{
    struct ms_thread_state *thread = (struct ms_thread_state *)event->thread;
    if (event->kind == MS_SCOPE_END) {
        thread->scope_count -= thread->scope_count > 0;
        return;
    }
    thread->scopes =
        ms_grow(thread->scopes, &thread->scope_capacity, thread->scope_count + 1, sizeof(void *));
    thread->scopes[thread->scope_count++] = event->name;
}
