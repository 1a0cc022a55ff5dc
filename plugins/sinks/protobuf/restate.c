/* SPDX-License-Identifier: Apache-2.0 */
#include "restate.h"

#include <stdlib.h>

#define MAX_WARNINGS 256

/* A copy of an event, with its text. */
struct kept {
    ms_event event;
    struct kept *next; /* older */
};

struct process_history {
    ms_event step;    /* the latest begin or end; these have no process until there is one */
    ms_event capture; /* the latest start or stop */
    ms_map threads;
    ms_map devices; /* the latest sample of each */
};

struct thread_history {
    ms_thread *thread;
    struct kept *scopes;
    struct kept *operators;
};

static void push(struct kept **list, const ms_event *event)
{
    struct kept *kept = ms_alloc(1, sizeof *kept);
    *kept = (struct kept){*event, *list};
    kept->event.block = NULL;
    kept->event.tensor = NULL;
    kept->event.text = event->text ? ms_format("%s", event->text) : NULL;
    *list = kept;
}

static void pop(struct kept **list)
{
    struct kept *kept = *list;
    if (!kept)
        return;
    *list = kept->next;
    free((char *)kept->event.text);
    free(kept);
}

static void free_list(void *list)
{
    for (struct kept *kept = list; kept;)
        pop(&kept);
}

static void free_thread(void *memory)
{
    struct thread_history *thread = memory;
    free_list(thread->scopes);
    free_list(thread->operators);
    free(thread);
}

static void free_process(void *memory)
{
    struct process_history *process = memory;
    if (!process)
        return;
    ms_map_free(&process->threads, free_thread);
    ms_map_free(&process->devices, free);
    free(process);
}

void history_free(struct history *history)
{
    ms_map_free(&history->processes, free_process);
    free_list(history->warnings);
}

static void *entry(ms_map *map, uint64_t key, size_t size)
{
    void *found = ms_map_get(map, key);
    if (!found)
        ms_map_put(map, key, found = ms_alloc(1, size));
    return found;
}

static void note_thread(struct process_history *process, const ms_event *event)
{
    struct thread_history *thread = entry(&process->threads, event->thread->index, sizeof *thread);
    thread->thread = event->thread;
    if (event->kind == MS_SCOPE_BEGIN || event->kind == MS_OP_BEGIN)
        push(event->kind == MS_OP_BEGIN ? &thread->operators : &thread->scopes, event);
    else if (event->kind != MS_THREAD_NAME)
        pop(event->kind == MS_OP_END ? &thread->operators : &thread->scopes);
}

void history_note(struct history *history, const ms_event *event)
{
    bool first_loss = event->kind == MS_LOSS && !history->lost;
    if (first_loss || (event->kind == MS_NOTICE && history->warning_count++ < MAX_WARNINGS))
        push(&history->warnings, event);
    history->lost |= first_loss;
    if (!event->process)
        return;
    struct process_history *process =
        entry(&history->processes, event->process->index, sizeof *process);
    switch (event->kind) {
    case MS_STEP_BEGIN:
    case MS_STEP_END:
        process->step = (ms_event){.kind = event->kind,
                                   .flags = event->flags,
                                   .time = event->time,
                                   .process = event->process,
                                   .id = event->id};
        break;
    case MS_CAPTURE_START:
    case MS_CAPTURE_STOP:
        process->capture = (ms_event){.kind = event->kind, .process = event->process};
        break;
    case MS_DEVICE_MEMORY:
        *(ms_event *)entry(&process->devices, event->device, sizeof *event) =
            (ms_event){.kind = event->kind,
                       .device = event->device,
                       .process = event->process,
                       .size = event->size,
                       .free_bytes = event->free_bytes};
        break;
    case MS_SCOPE_BEGIN:
    case MS_SCOPE_END:
    case MS_OP_BEGIN:
    case MS_OP_END:
    case MS_THREAD_NAME:
        if (event->thread)
            note_thread(process, event);
        break;
    case MS_PROCESS_END:
        free_process(ms_map_remove(&history->processes, event->process->index));
        break;
    default:
        break;
    }
}

/* ---- Retelling ---- */

struct survivor {
    uint64_t id; /* beside the block, so that sorting stays inside the array */
    ms_block *block;
};

struct telling {
    ms_instance *self;
    const ms_event *last;
    event_receiver *receive;
    void *context;
    uint64_t time;
    ms_table steps; /* by process: the step told last */
    struct survivor *survivors;
    size_t count;
    size_t capacity;
};

static void tell(struct telling *telling, ms_event event, uint64_t time)
{
    if (time > telling->time)
        telling->time = time;
    event.time = telling->time;
    telling->receive(telling->context, &event);
}

static void tell_step(struct telling *telling, ms_process *process, uint32_t step, uint16_t flags,
                      uint64_t time)
{
    uint32_t *told = MS_TABLE_AT(&telling->steps, process->index, uint32_t);
    if (step == *told)
        return;
    if (*told)
        tell(telling, (ms_event){.kind = MS_STEP_END, .process = process, .id = *told}, time);
    tell(telling, (ms_event){.kind = MS_STEP_BEGIN, .flags = flags, .process = process, .id = step},
         time);
    *told = step;
}

static void add_survivor(ms_block *block, void *context)
{
    struct telling *telling = context;
    if (telling->last->kind == MS_FREE && telling->last->block == block)
        return;
    telling->survivors = ms_grow(telling->survivors, &telling->capacity, telling->count + 1,
                                 sizeof *telling->survivors);
    telling->survivors[telling->count++] = (struct survivor){block->id, block};
}

static int by_age(const void *left, const void *right)
{
    uint64_t a = ((const struct survivor *)left)->id, b = ((const struct survivor *)right)->id;
    return (a > b) - (a < b);
}

static uint16_t step_flags(const struct history *history, const ms_process *process, uint32_t step)
{
    const struct process_history *known = ms_map_get(&history->processes, process->index);
    return known && known->step.id == step ? known->step.flags : 0;
}

/* Each block keeps its time and step, which is what tells a leak from a cache. */
static void tell_blocks(struct telling *telling, const struct history *history)
{
    if (telling->count)
        qsort(telling->survivors, telling->count, sizeof *telling->survivors, by_age);
    for (size_t i = 0; i < telling->count; i++) {
        if (i % 65536 == 0)
            ms_progress(telling->self, "restating live blocks", 0, 0);
        ms_block *block = telling->survivors[i].block;
        const ms_pool *pool = block->site->pool;
        tell_step(telling, pool->process, block->step,
                  step_flags(history, pool->process, block->step), block->time);
        tell(telling,
             (ms_event){.kind = MS_ALLOC,
                        .flags = MS_EVENT_RESTATED | (block->site->hidden ? MS_EVENT_HIDDEN : 0) |
                                 (pool->sampled ? MS_EVENT_SAMPLED : 0),
                        .device = pool->device,
                        .process = pool->process,
                        .allocator = pool->allocator,
                        .block = block,
                        .address = block->address,
                        .size = block->size,
                        .stack = block->stack,
                        .labels = block->labels},
             block->time);
    }
}

static void tell_oldest_first(struct telling *telling, const struct kept *list)
{
    size_t count = 0;
    for (const struct kept *kept = list; kept; kept = kept->next)
        count++;
    const ms_event **events = ms_alloc(count + 1, sizeof(const ms_event *));
    for (size_t i = count; i--; list = list->next)
        events[i] = &list->event;
    for (size_t i = 0; i < count; i++) {
        ms_event event = *events[i];
        if (event.process && event.process->end_time) {
            event.process = NULL;
            event.thread = NULL;
        }
        tell(telling, event, 0);
    }
    free(events);
}

static void tell_process(struct telling *telling, ms_process *process,
                         const struct process_history *known)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (pool->reserved_bytes)
            tell(telling,
                 (ms_event){.kind = MS_POOL_SIZE,
                            .device = pool->device,
                            .process = process,
                            .allocator = pool->allocator,
                            .size = pool->reserved_bytes},
                 0);
    if (!known)
        return;
    if (known->step.process)
        tell_step(telling, process, (uint32_t)known->step.id, known->step.flags, known->step.time);
    if (known->step.kind == MS_STEP_END)
        tell(telling, known->step, 0);
    size_t cursor = 0;
    for (const ms_event *sample; (sample = ms_map_next(&known->devices, &cursor));)
        tell(telling, *sample, 0);
    cursor = 0;
    for (const struct thread_history *each; (each = ms_map_next(&known->threads, &cursor));) {
        if (each->thread->name)
            tell(telling,
                 (ms_event){.kind = MS_THREAD_NAME,
                            .process = process,
                            .thread = each->thread,
                            .text = each->thread->name->text},
                 0);
        tell_oldest_first(telling, each->scopes);
        tell_oldest_first(telling, each->operators);
    }
    if (known->capture.process)
        tell(telling, known->capture, 0);
}

static bool runs_on(const struct telling *telling, const ms_process *process)
{
    return !process->end_time &&
           !(telling->last->kind == MS_PROCESS_END && telling->last->process == process);
}

void restate(ms_instance *self, const struct history *history, const ms_event *last,
             event_receiver *receive, void *context)
{
    struct telling telling = {self, last, receive, context};
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (ms_pool *pool = process->pools; pool && runs_on(&telling, process); pool = pool->next)
            ms_pool_each_block(pool, add_survivor, &telling);
    tell_blocks(&telling, history);
    telling.time = last->time;
    for (ms_process *process = ms_processes(self); process; process = process->next)
        if (runs_on(&telling, process))
            tell_process(&telling, process, ms_map_get(&history->processes, process->index));
    tell_oldest_first(&telling, history->warnings);
    ms_table_free(&telling.steps);
    free(telling.survivors);
}
