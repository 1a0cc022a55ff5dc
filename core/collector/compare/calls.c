/* SPDX-License-Identifier: Apache-2.0 */
/* Gives each operator and kernel of a process the bytes that were allocated for it. */
#include "compare/sides.h"

#include <stdlib.h>

/* Their positions among the process's operators, outermost first. */
typedef MS_ARRAY(size_t) open_operators;

/* Pools nest, so only one sort is counted: the one that tensors most likely come from. */
static int priority_of(const ms_pool *pool)
{
    switch (pool->allocator->level) {
    case MS_LEVEL_POOL:
        return MS_CACHING_POOLS;
    case MS_LEVEL_NESTED:
        return MS_NESTED_POOLS;
    case MS_LEVEL_SYSTEM:
        return pool->device == MS_CPU ? MS_HOST_POOLS : MS_DRIVER_POOLS;
    default:
        return MS_FOREIGN_POOLS;
    }
}

static open_operators *open_on(struct ms_call_tracker *tracker, const ms_thread *thread)
{
    open_operators *open = ms_map_get(&tracker->threads, thread->index);
    if (!open)
        ms_map_put(&tracker->threads, thread->index, open = ms_alloc(1, sizeof *open));
    return open;
}

static void add_call(struct ms_calls *calls, uint32_t name, struct ms_call_figures figures)
{
    size_t count = calls->count + 1;
    calls->names = ms_grow(calls->names, &calls->name_capacity, count, sizeof *calls->names);
    calls->figures = ms_grow(calls->figures, &calls->figure_capacity, count, sizeof figures);
    calls->names[calls->count] = name;
    calls->figures[calls->count++] = figures;
}

static void switch_to_pools(struct ms_call_tracker *tracker, int priority)
{
    tracker->priority = priority;
    tracker->since_kernel = 0;
    for (int level = 0; level < MS_CALL_LEVELS; level++) {
        struct ms_calls *calls = &tracker->sequence->calls[level];
        for (size_t i = 0; i < calls->count; i++)
            calls->figures[i] = (struct ms_call_figures){0};
    }
}

static void allocate(struct ms_call_tracker *tracker, const ms_event *event)
{
    int priority = priority_of(event->pool);
    tracker->in_use[priority] += event->size;
    if (priority > tracker->priority)
        switch_to_pools(tracker, priority);
    if (priority < tracker->priority)
        return;
    tracker->since_kernel += event->size;
    const open_operators *open =
        event->thread ? ms_map_get(&tracker->threads, event->thread->index) : NULL;
    struct ms_calls *operators = &tracker->sequence->calls[MS_OPERATORS];
    if (open && open->count)
        operators->figures[open->items[open->count - 1]].allocated += event->size;
}

void ms_calls_track(struct ms_call_tracker *tracker, const ms_event *event, uint32_t name)
{
    struct ms_calls *calls = tracker->sequence->calls;
    uint64_t in_use = tracker->in_use[tracker->priority];
    if (event->kind == MS_ALLOC) {
        allocate(tracker, event);
    } else if (event->kind == MS_FREE) {
        if (event->block)
            tracker->in_use[priority_of(event->pool)] -= event->size;
    } else if (event->kind == MS_OP_BEGIN) {
        open_operators *open = open_on(tracker, event->thread);
        *MS_ARRAY_PUSH(*open) = calls[MS_OPERATORS].count;
        add_call(&calls[MS_OPERATORS], name, (struct ms_call_figures){0, in_use});
    } else if (event->kind == MS_OP_END) {
        open_operators *open = open_on(tracker, event->thread);
        if (open->count)
            calls[MS_OPERATORS].figures[open->items[--open->count]].in_use = in_use;
    } else {
        /* A kernel's outputs are allocated before its launch, and often on another thread. */
        add_call(&calls[MS_KERNELS], name, (struct ms_call_figures){tracker->since_kernel, in_use});
        tracker->since_kernel = 0;
    }
}

static void free_open(void *open)
{
    free(((open_operators *)open)->items);
    free(open);
}

void ms_calls_stop(struct ms_call_tracker *tracker)
{
    ms_map_free(&tracker->threads, free_open);
}
