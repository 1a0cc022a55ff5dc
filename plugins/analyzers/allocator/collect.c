/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the events of PyTorch's pools into histories. Nothing is modelled while the job runs. */
#include "collect.h"

#include <stdlib.h>
#include <string.h>

static bool is_followed(const struct allocator *allocator, const ms_pool *pool)
{
    const char *name = pool->allocator->name->text;
    if (strcmp(name, "PTA") != 0 && strcmp(name, "TORCH") != 0)
        return false;
    /* Tensors on the host have no caching allocator, but `fit` can predict their sum. */
    return MS_DEVICE_TYPE(pool->device) != MS_DEVICE_CPU || allocator->sizes.count;
}

void *log_start(struct allocator *allocator, const ms_pool *pool)
{
    if (!is_followed(allocator, pool))
        return allocator;
    struct process_state *process = process_state(allocator, pool->process);
    struct pool_log *log = *MS_ARRAY_PUSH(process->logs) = ms_alloc(1, sizeof *log);
    *log = (struct pool_log){.history.limit = (size_t)allocator->history,
                             .pool = pool,
                             .device = pool->device,
                             .setting = process->setting,
                             .last_stream = UINT64_MAX};
    allocator->has_pools = true;
    return log;
}

static inline uint32_t take_slot(struct allocator *allocator, struct pool_log *log,
                                 const ms_block *block)
{
    uint32_t slot = log->spare_slots.count ? log->spare_slots.items[--log->spare_slots.count]
                                           : log->history.slot_count++;
    *MS_TABLE_AT(&allocator->slots, block->index, uint32_t) = slot;
    return slot;
}

void find_arena(const struct allocator *allocator, struct pool_log *log, const ms_event *event)
{
    const ms_name *private_pool = ms_label_find(event->labels, allocator->private_pool_key);
    uint64_t key = event->stream ^ (private_pool ? (uint64_t)private_pool->index << 48 : 0);
    uintptr_t number = (uintptr_t)ms_map_get(&log->arenas, key);
    if (!number && log->arenas.count < UINT16_MAX)
        ms_map_put(&log->arenas, key, (void *)(number = log->arenas.count + 1));
    log->last_stream = event->stream;
    log->last_labels = event->labels;
    log->last_arena = (uint16_t)(number - 1);
    log->last_arena_flags = private_pool ? ENTRY_PRIVATE : 0;
}

static void add_segment(struct allocator *allocator, struct pool_log *log, const ms_block *segment)
{
    bool old = segment->id <= process_state(allocator, log->pool->process)->last_restated_block;
    log_add(allocator, log,
            (struct entry){segment->address, least(segment->size, MAX_REQUEST),
                           .slot = take_slot(allocator, log, segment), .kind = ENTRY_SEGMENT,
                           .flags = old ? ENTRY_AT_START : 0});
    log->started_late |= old;
    log->unsettled = true;
}

/* A block from before the start may be a segment, noted just now or before this plugin joined. */
static void note_old_block(struct allocator *allocator, const ms_block *block)
{
    process_state(allocator, block->site->pool->process)->last_restated_block = block->id;
    const ms_pool *segment_of = ms_segment_pool(block);
    struct pool_log *log = segment_of ? log_of(allocator, segment_of) : NULL;
    if (!log)
        return;
    size_t count = log->history.entries.count;
    struct entry *entries = log->history.entries.items;
    if (count && entries[count - 1].kind == ENTRY_SEGMENT &&
        entries[count - 1].address == block->address)
        entries[count - 1].flags |= ENTRY_AT_START;
    else
        add_segment(allocator, log, block);
    log->started_late = true;
}

/* Memory outside the pool has changed, which the next request takes note of. */
static void on_other_alloc(struct allocator *allocator, const ms_event *event)
{
    struct process_state *process = process_state(allocator, event->process);
    if (event->flags & MS_EVENT_RESTATED)
        note_old_block(allocator, event->block);
    for (size_t i = 0; i < process->logs.count; i++)
        process->logs.items[i]->unsettled = true;
}

static inline bool is_on_host(const struct allocator *allocator, const ms_event *event)
{
    return MS_DEVICE_TYPE(event->device) == MS_DEVICE_CPU && !allocator->sizes.count;
}

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    struct allocator *allocator = state;
    if (is_on_host(allocator, event))
        return;
    struct pool_log *log = log_of(allocator, event->pool);
    if (!log) {
        on_other_alloc(allocator, event);
        return;
    }
    if (event->stream != log->last_stream || event->labels != log->last_labels)
        find_arena(allocator, log, event);
    if (__builtin_expect(log->unsettled, 0))
        pressure_settle(log, event);
    uint64_t size = least(event->size, MAX_REQUEST);
    log->has_requested |= event->requested_size != 0;
    log->has_unrounded |= size % BLOCK_GRAIN != 0;
    log->requests++;
    log_add(allocator, log,
            (struct entry){event->address, size, least(event->requested_size ?: size, MAX_REQUEST),
                           take_slot(allocator, log, event->block), log->last_arena, ENTRY_ALLOC,
                           log->last_arena_flags |
                               (event->flags & MS_EVENT_RESTATED ? ENTRY_GIVEN : 0)});
    log->since_request = 0;
    if (allocator->sizes.count && !log->history.thinned)
        origin_add(self, allocator, log, event);
}

static void add_free(struct allocator *allocator, struct pool_log *log, uint32_t slot)
{
    log_add(allocator, log, (struct entry){.slot = slot, .kind = ENTRY_FREE});
    *MS_ARRAY_PUSH(log->spare_slots) = slot;
}

static void add_release(struct allocator *allocator, struct pool_log *log, struct entry release,
                        const ms_event *event)
{
    release.kind = ENTRY_RELEASE;
    release.flags = log->retrying ? ENTRY_FORCED : 0;
    log_add(allocator, log, release);
    log->release_stack = event->stack;
    log->unsettled = true;
}

static void on_free(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct allocator *allocator = state;
    if (!event->block || is_on_host(allocator, event))
        return;
    const ms_block *block = event->block;
    struct pool_log *log = log_of(allocator, event->pool);
    const ms_pool *segment_of = log ? NULL : ms_segment_pool(block);
    if (!log && (!segment_of || !(log = log_of(allocator, segment_of))))
        return;
    uint32_t slot = *MS_TABLE_AT(&allocator->slots, block->index, uint32_t);
    if (segment_of) {
        add_release(allocator, log,
                    (struct entry){block->address, least(block->size, MAX_REQUEST), .slot = slot},
                    event);
        *MS_ARRAY_PUSH(log->spare_slots) = slot;
    } else if (event->flags & MS_EVENT_PENDING) {
        ms_map_put(&log->pending, block->address, (void *)((uintptr_t)slot + 1));
    } else {
        add_free(allocator, log, slot);
    }
}

static void on_pool_size(struct allocator *allocator, struct pool_log *log, const ms_event *event)
{
    if (event->size < log->last_reserved && !event->pool->has_segments)
        add_release(allocator, log, (struct entry){0}, event);
    log->last_reserved = event->size;
    note_reserved(log);
}

static void on_pool_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct pool_log *log = event->pool ? log_of(state, event->pool) : NULL;
    if (!log)
        return;
    if (event->kind == MS_SEGMENT)
        add_segment(state, log, event->block);
    else
        on_pool_size(state, log, event);
}

static void on_free_completed(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct process_state *process = process_state(state, event->process);
    for (size_t i = 0; i < process->logs.count; i++) {
        struct pool_log *log = process->logs.items[i];
        uintptr_t slot = log->device == event->device
                             ? (uintptr_t)ms_map_remove(&log->pending, event->address)
                             : 0;
        if (slot)
            add_free(state, log, (uint32_t)slot - 1);
    }
}

static void on_system(ms_instance *self, void *state, const ms_event *event)
{
    if (!event->name || strcmp(event->name->text, MS_ALLOC_CONF) != 0)
        return;
    struct process_state *process = process_state(state, event->process);
    process->setting = ms_intern(self, event->text ? event->text : "");
    for (size_t i = 0; i < process->logs.count; i++)
        process->logs.items[i]->setting = process->setting;
}

static void on_process_begin(ms_instance *self, void *state, const ms_event *event)
{
    process_state(state, event->process)->input = (uint32_t)ms_input_position(self);
}

void collect_open(ms_instance *self, struct allocator *allocator)
{
    allocator->private_pool_key = ms_intern(self, MS_PRIVATE_POOL);
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, MS_KIND(MS_SEGMENT) | MS_KIND(MS_POOL_SIZE), on_pool_event);
    ms_subscribe(self, MS_KIND(MS_FREE_COMPLETED), on_free_completed);
    ms_subscribe(self, MS_KIND(MS_PROCESS_BEGIN), on_process_begin);
    ms_subscribe(self, MS_KIND(MS_SYSTEM), on_system);
    pressure_open(self);
}

void collect_forget(struct allocator *allocator, const ms_process *process,
                    void (*take)(struct allocator *allocator, struct pool_log *log))
{
    struct process_state *state = process_state(allocator, process);
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        *MS_TABLE_AT(&allocator->logs, pool->index, void *) = NULL;
        for (const ms_site *site = pool->sites; site && allocator->sizes.count; site = site->next)
            MS_TABLE_AT(&allocator->lines, site->index, struct origin)->line = NULL;
    }
    for (size_t i = 0; i < state->logs.count; i++)
        take(allocator, state->logs.items[i]);
    free(state->logs.items);
    *state = (struct process_state){0};
}

void log_free(struct pool_log *log)
{
    free(log->history.entries.items);
    free(log->spare_slots.items);
    free(log->origins.items);
    ms_map_free(&log->arenas, NULL);
    ms_map_free(&log->pending, NULL);
    free(log);
}
