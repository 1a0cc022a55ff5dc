/* SPDX-License-Identifier: Apache-2.0 */
/* What the files that fill the logs share. */
#ifndef MS_ALLOCATOR_COLLECT_H
#define MS_ALLOCATOR_COLLECT_H

#include "allocator.h"

#define MAX_REQUEST (UINT64_C(1) << 48) /* a larger one is damage, and would overflow the sums */

/* The slow half of log_of(). */
void *log_start(struct allocator *allocator, const ms_pool *pool);

/* NULL for a pool that is not followed. */
static inline struct pool_log *log_of(struct allocator *allocator, const ms_pool *pool)
{
    void **log = MS_TABLE_AT(&allocator->logs, pool->index, void *);
    if (__builtin_expect(!*log, 0))
        *log = log_start(allocator, pool);
    return *log == allocator ? NULL : *log;
}

static inline void log_add(const struct allocator *allocator, struct pool_log *log,
                           struct entry entry)
{
    struct history *history = &log->history;
    if (__builtin_expect(history->entries.count >= history->limit, 0))
        history_thin(history, (size_t)allocator->history / 4);
    *MS_ARRAY_PUSH(history->entries) = entry;
    log->since_request++;
}

/* Sets the log's `last_arena` from the event's stream and labels. */
void find_arena(const struct allocator *allocator, struct pool_log *log, const ms_event *event);

/* ---- pressure.c ---- */

void pressure_open(ms_instance *self);
/* A request explains the segments, releases and refusals just before it. */
void pressure_settle(struct pool_log *log, const ms_event *event);
void note_reserved(struct pool_log *log);

/* ---- fit/origins.c ---- */

void origin_add(ms_instance *self, struct allocator *allocator, struct pool_log *log,
                const ms_event *event);

#endif
