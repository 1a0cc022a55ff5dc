/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the events of PyTorch's pools into histories. Nothing is modelled while the job runs. */
#include "allocator.h"

#include <stdlib.h>
#include <string.h>

#define MAX_REQUEST (UINT64_C(1) << 48) /* a larger one is damage, and would overflow the sums */
#define LARGEST_ROUNDING (20 * MIB)     /* by which a segment exceeds its request */
#define LOOK_BACK 65536                 /* entries that one request can be the cause of */

static bool is_followed(const struct allocator *allocator, const ms_pool *pool)
{
    const char *name = pool->allocator->name->text;
    if (strcmp(name, "PTA") != 0 && strcmp(name, "TORCH") != 0)
        return false;
    /* Tensors on the host have no caching allocator, but `fit` can predict their sum. */
    return MS_DEVICE_TYPE(pool->device) == MS_DEVICE_CPU ? allocator->sizes.count
                                                         : pool->allocator->level == MS_LEVEL_POOL;
}

static struct pool_log *log_add(struct allocator *allocator, const ms_pool *pool)
{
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

static inline struct pool_log *log_of(struct allocator *allocator, const ms_pool *pool)
{
    void **log = MS_TABLE_AT(&allocator->logs, pool->index, void *);
    if (__builtin_expect(!*log, 0))
        *log = is_followed(allocator, pool) ? (void *)log_add(allocator, pool) : allocator;
    return *log == allocator ? NULL : *log;
}

static inline void add(const struct allocator *allocator, struct pool_log *log, struct entry entry)
{
    struct history *history = &log->history;
    if (__builtin_expect(history->entries.count >= history->limit, 0))
        history_thin(history, (size_t)allocator->history / 4);
    *MS_ARRAY_PUSH(history->entries) = entry;
    log->since_request++;
}

static inline uint32_t take_slot(struct allocator *allocator, struct pool_log *log,
                                 const ms_block *block)
{
    uint32_t slot = log->spare_slots.count ? log->spare_slots.items[--log->spare_slots.count]
                                           : log->history.slot_count++;
    *MS_TABLE_AT(&allocator->slots, block->index, uint32_t) = slot;
    return slot;
}

static void find_arena(const struct allocator *allocator, struct pool_log *log,
                       const ms_event *event)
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

static uint64_t reserved_now(const ms_pool *pool)
{
    return pool->reserved_bytes ?: pool->segment_bytes;
}

static void note_reserved(struct pool_log *log)
{
    if (reserved_now(log->pool) <= log->peak_reserved)
        return;
    log->peak_reserved = reserved_now(log->pool);
    log->history.peak_position = log->history.entries.count;
}

/* Snapshots name no host, so two of them need not share the device that they both name. */
static bool shares_device(const ms_pool *pool)
{
    return pool->process->host->length;
}

static uint64_t outside_now(const ms_pool *pool)
{
    const ms_device_totals *totals = pool->device_totals;
    uint64_t used = shares_device(pool) ? totals->untraced_bytes + totals->used_bytes
                                        : ms_device_footprint(pool->process, pool->device);
    return excess(used, most(reserved_now(pool), ms_pool_footprint(pool)));
}

/* After a failure, the figures of that moment are the ones that count. */
static void note_device(struct pool_log *log)
{
    if (!log->failures)
        log->outside = most(log->outside, outside_now(log->pool));
    if (shares_device(log->pool))
        log->device_bytes = log->pool->device_totals->total_bytes;
}

/* Walks the entries since the last request, newest first. */
#define EACH_RECENT(entry, log)                                                                    \
    for (struct entry *entry = (log)->history.entries.items + (log)->history.entries.count,        \
                      *first = entry - least(least((log)->since_request, LOOK_BACK),               \
                                             (log)->history.entries.count);                        \
         entry != first && (entry--, true);)

/* A request explains the segments, releases and refusals just before it. */
static void settle(struct pool_log *log, const ms_event *event)
{
    uint64_t obtained = 0;
    bool caused = event->stack && event->stack == log->release_stack;
    EACH_RECENT(entry, log)
    {
        if (entry->kind == ENTRY_SEGMENT) {
            obtained += entry->size;
        } else if (entry->kind == ENTRY_RELEASE && caused && obtained) {
            entry->flags |= ENTRY_FORCED;
            log->had_pressure = true;
        } else if (entry->kind == ENTRY_FAILURE && !entry->slot && obtained >= entry->size) {
            entry->kind = ENTRY_VOID;
            log->request_unknown &= --log->failures != 0;
        }
    }
    log->unsettled = log->retrying = false;
    log->release_stack = NULL;
    if (event->flags & MS_EVENT_RESTATED) {
        log->started_late = true;
    } else {
        note_reserved(log);
        note_device(log);
    }
}

static uint32_t mix(uint32_t code, uint32_t value)
{
    code = (code ^ value) * UINT32_C(0x9e3779b1);
    return code ^ code >> 15;
}

/* Folders are left out, so that copies of a program count as the same. */
static uint32_t stack_code(ms_instance *self, const ms_stack *stack)
{
    uint32_t code = 0;
    for (; stack; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        const ms_name *file = frame->file ?: frame->module;
        code = mix(code, file ? ms_intern(self, basename(file->text))->index : 0);
        code = mix(code, frame->function ? frame->function->index : (uint32_t)frame->offset);
        code = mix(code, frame->line);
    }
    return code;
}

static void note_origin(ms_instance *self, struct allocator *allocator, struct pool_log *log,
                        const ms_event *event)
{
    const ms_site *site = event->block->site;
    struct origin *origin = MS_TABLE_AT(&allocator->lines, site->index, struct origin);
    if (!origin->line) {
        char *text = site->stack || site->context ? ms_site_text(site) : NULL;
        *origin = (struct origin){stack_code(self, site->stack),
                                  ms_intern(self, text ? text : "with no stack")};
        free(text);
    }
    const ms_name *operation = event->thread ? event->thread->operation : NULL;
    *MS_ARRAY_PUSH(log->origins) = (struct origin){
        operation ? mix(origin->code, operation->index) : origin->code, origin->line};
}

static void add_segment(struct allocator *allocator, struct pool_log *log, const ms_block *segment)
{
    bool old = segment->id <= process_state(allocator, log->pool->process)->last_restated_block;
    add(allocator, log,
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
    const ms_pool *carver = ms_segment_pool(block);
    struct pool_log *log = carver ? log_of(allocator, carver) : NULL;
    if (!log)
        return;
    size_t count = log->history.entries.count;
    struct entry *last = count ? &log->history.entries.items[count - 1] : NULL;
    if (last && last->kind == ENTRY_SEGMENT && last->address == block->address)
        last->flags |= ENTRY_AT_START;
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
        settle(log, event);
    uint64_t size = least(event->size, MAX_REQUEST);
    log->has_requested |= event->requested_size != 0;
    log->has_unrounded |= size % BLOCK_GRAIN != 0;
    log->requests++;
    add(allocator, log,
        (struct entry){event->address, size, least(event->requested_size ?: size, MAX_REQUEST),
                       take_slot(allocator, log, event->block), log->last_arena, ENTRY_ALLOC,
                       log->last_arena_flags |
                           (event->flags & MS_EVENT_RESTATED ? ENTRY_GIVEN : 0)});
    log->since_request = 0;
    if (allocator->sizes.count && !log->history.thinned)
        note_origin(self, allocator, log, event);
}

static void add_free(struct allocator *allocator, struct pool_log *log, uint32_t slot)
{
    add(allocator, log, (struct entry){.slot = slot, .kind = ENTRY_FREE});
    *MS_ARRAY_PUSH(log->spare_slots) = slot;
}

static void add_release(struct allocator *allocator, struct pool_log *log, struct entry release,
                        const ms_event *event)
{
    release.kind = ENTRY_RELEASE;
    release.flags = log->retrying ? ENTRY_FORCED : 0;
    add(allocator, log, release);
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
    const ms_pool *carver = log ? NULL : ms_segment_pool(block);
    if (!log && (!carver || !(log = log_of(allocator, carver))))
        return;
    uint32_t slot = *MS_TABLE_AT(&allocator->slots, block->index, uint32_t);
    if (carver) {
        add_release(allocator, log,
                    (struct entry){block->address, least(block->size, MAX_REQUEST), .slot = slot},
                    event);
        *MS_ARRAY_PUSH(log->spare_slots) = slot;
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

/*
 * A refusal by the driver is a failure until a retry overcomes it. The pool's own report, marked
 * by slot 1, is final. Each replaces those that the same request caused before.
 */
static void add_failure(struct allocator *allocator, struct pool_log *log, const ms_event *event)
{
    bool final = event->pool == log->pool;
    EACH_RECENT(entry, log)
    {
        if (entry->kind == ENTRY_RELEASE) {
            entry->flags |= ENTRY_FORCED;
        } else if (entry->kind == ENTRY_FAILURE) {
            log->failures -= !entry->slot;
            entry->kind = entry->slot ? ENTRY_FAILURE : ENTRY_VOID;
            break;
        }
    }
    if (final)
        find_arena(allocator, log, event);
    /* Where only the segment's size is told, that of a small request stands for the largest one. */
    uint64_t size = final && event->requested_size ? event->requested_size
                    : event->size == SMALL_SEGMENT ? SMALL_LIMIT
                                                   : least(event->size, MAX_REQUEST);
    add(allocator, log,
        (struct entry){.size = least(size, MAX_REQUEST),
                       .requested = reserved_now(log->pool),
                       .slot = final,
                       .arena = log->last_arena,
                       .kind = ENTRY_FAILURE,
                       .flags = log->last_arena_flags});
    log->failures++;
    log->had_pressure = true;
    log->room_denied = reserved_now(log->pool) + least(size, MAX_REQUEST) + LARGEST_ROUNDING;
    log->retrying = !final && !log->retrying;
    log->request_unknown =
        !size || (!final && event->name && !strcmp(event->name->text, "aclrtMallocPhysical"));
    log->outside = outside_now(log->pool);
    note_device(log);
    log->unsettled = true;
}

static bool may_be_segment(ms_instance *self, const ms_event *refusal)
{
    return (!refusal->pool || refusal->pool->allocator->level == MS_LEVEL_SYSTEM) &&
           refusal->size % SMALL_SEGMENT == 0 &&
           !ms_label_find(refusal->labels, ms_intern(self, "module"));
}

static void on_failure(ms_instance *self, void *state, const ms_event *event)
{
    struct process_state *process = process_state(state, event->process);
    const ms_name *limit = ms_label_find(event->labels, ms_intern(self, "limit_bytes"));
    if (event->pool)
        log_of(state, event->pool);
    for (size_t i = 0; i < process->logs.count; i++) {
        struct pool_log *log = process->logs.items[i];
        if (log->device != event->device ||
            (event->pool != log->pool && !may_be_segment(self, event)))
            continue;
        add_failure(state, log, event);
        log->pool_limit = limit ? strtoull(limit->text, NULL, 10) : 0;
    }
}

static void on_device_memory(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct process_state *process = process_state(state, event->process);
    for (size_t i = 0; i < process->logs.count; i++) {
        struct pool_log *log = process->logs.items[i];
        if (log->device != event->device)
            continue;
        log->device_bytes = event->size;
        note_device(log);
    }
}

static void on_pool_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct pool_log *log = event->pool ? log_of(state, event->pool) : NULL;
    if (!log)
        return;
    if (event->kind == MS_SEGMENT) {
        add_segment(state, log, event->block);
    } else {
        on_pool_size(state, log, event);
    }
}

static void on_system(ms_instance *self, void *state, const ms_event *event)
{
    if (!event->name || strcmp(event->name->text, "ALLOC_CONF") != 0)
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
    allocator->private_pool_key = ms_intern(self, "private_pool");
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, MS_KIND(MS_SEGMENT) | MS_KIND(MS_POOL_SIZE), on_pool_event);
    ms_subscribe(self, MS_KIND(MS_PROCESS_BEGIN), on_process_begin);
    ms_subscribe(self, MS_KIND(MS_OOM), on_failure);
    ms_subscribe(self, MS_KIND(MS_DEVICE_MEMORY), on_device_memory);
    ms_subscribe(self, MS_KIND(MS_SYSTEM), on_system);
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
