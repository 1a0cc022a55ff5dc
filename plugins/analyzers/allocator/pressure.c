/* SPDX-License-Identifier: Apache-2.0 */
/* Follows how much room a pool has, and tells its retries from its failures. */
#include "collect.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_ROUNDING (20 * MIB) /* by which a segment exceeds its request */
#define LOOK_BACK 65536             /* entries that one request can be the cause of */

static uint64_t reserved_now(const ms_pool *pool)
{
    return pool->reserved_bytes ?: pool->segment_bytes;
}

void note_reserved(struct pool_log *log)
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

static uint64_t outside_of(const ms_pool *pool, uint64_t used)
{
    return excess(used, most(reserved_now(pool), ms_pool_footprint(pool)));
}

static uint64_t own_outside_now(const ms_pool *pool)
{
    return outside_of(pool, ms_device_footprint(pool->process, pool->device));
}

static uint64_t outside_now(const ms_pool *pool)
{
    const ms_device_totals *totals = pool->device_totals;
    return shares_device(pool) ? outside_of(pool, totals->untraced_bytes + totals->used_bytes)
                               : own_outside_now(pool);
}

/* After a failure, the figures of that moment are the ones that count. */
static void note_device(struct pool_log *log)
{
    if (!log->failures)
        log->outside = most(log->outside, outside_now(log->pool));
    log->own_outside = most(log->own_outside, own_outside_now(log->pool));
    if (shares_device(log->pool))
        log->device_bytes = log->pool->device_totals->total_bytes;
}

/* How many of the latest entries came after the last request. */
static size_t recent_count(const struct pool_log *log)
{
    return least(least(log->since_request, LOOK_BACK), log->history.entries.count);
}

static struct entry *recent(const struct pool_log *log, size_t age)
{
    return &log->history.entries.items[log->history.entries.count - 1 - age];
}

void pressure_settle(struct pool_log *log, const ms_event *event)
{
    uint64_t obtained = 0;
    bool caused = event->stack && event->stack == log->release_stack;
    for (size_t age = 0; age < recent_count(log); age++) {
        struct entry *entry = recent(log, age);
        if (entry->kind == ENTRY_SEGMENT) {
            obtained += entry->size;
        } else if (entry->kind == ENTRY_RELEASE && caused && obtained) {
            entry->flags |= ENTRY_FORCED;
            log->had_pressure = true;
        } else if (entry->kind == ENTRY_FAILURE && !(entry->flags & ENTRY_FINAL) &&
                   obtained >= entry->size) {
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

/*
 * A refusal by the driver is a failure until a retry overcomes it. The pool's own report is
 * final. Each replaces those that the same request caused before.
 */
static void add_failure(struct allocator *allocator, struct pool_log *log, const ms_event *event)
{
    bool final = event->pool == log->pool;
    for (size_t age = 0; age < recent_count(log); age++) {
        struct entry *entry = recent(log, age);
        if (entry->kind == ENTRY_RELEASE) {
            entry->flags |= ENTRY_FORCED;
        } else if (entry->kind == ENTRY_FAILURE) {
            if (!(entry->flags & ENTRY_FINAL)) {
                entry->kind = ENTRY_VOID;
                log->failures--;
            }
            break;
        }
    }
    if (final)
        find_arena(allocator, log, event);
    /* Where only the segment's size is told, that of a small request stands for the largest one. */
    uint64_t size = final && event->requested_size ? event->requested_size
                    : event->size == SMALL_SEGMENT ? SMALL_LIMIT
                                                   : event->size;
    size = least(size, MAX_REQUEST);
    log_add(allocator, log,
            (struct entry){.size = size,
                           .requested = reserved_now(log->pool),
                           .arena = log->last_arena,
                           .kind = ENTRY_FAILURE,
                           .flags = log->last_arena_flags | (final ? ENTRY_FINAL : 0)});
    log->failures++;
    log->had_pressure = true;
    log->room_denied = reserved_now(log->pool) + size + LARGEST_ROUNDING;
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
    const ms_name *limit = ms_label_find(event->labels, ms_intern(self, MS_LIMIT_BYTES));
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

/*
 * A sample often follows a new segment, which the pool has not yet claimed. So what lies outside
 * the pool is measured only at its next request.
 */
static void on_device_memory(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct process_state *process = process_state(state, event->process);
    for (size_t i = 0; i < process->logs.count; i++) {
        struct pool_log *log = process->logs.items[i];
        if (log->device != event->device)
            continue;
        log->device_bytes = event->size;
        log->unsettled = true;
    }
}

void pressure_open(ms_instance *self)
{
    ms_subscribe(self, MS_KIND(MS_OOM), on_failure);
    ms_subscribe(self, MS_KIND(MS_DEVICE_MEMORY), on_device_memory);
}
