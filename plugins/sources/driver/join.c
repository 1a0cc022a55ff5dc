/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Ids repeat: a stream's ids wrap, and a new stream reuses those of an old one. An id is used again
 * only after its task has run, so a start belongs to the last task submitted under that id before
 * it. Any earlier one has lost its entries, and must not give its name to the wrong run.
 */
#include "join.h"

#include <stdlib.h>

struct waiting {
    struct task task;
    uint64_t key;
    uint64_t start_ticks;
    bool started;
    bool has_run;
    struct waiting *older, *newer; /* with the same key */
    TAILQ_ENTRY(waiting) link;
};

struct join *join_new(enum log_format format, uint64_t khz, run_handler *handler, void *context)
{
    struct join *join = ms_alloc(1, sizeof *join);
    join->decoder.format = format;
    join->clock.khz = khz;
    join->handler = handler;
    join->context = context;
    TAILQ_INIT(&join->by_age);
    return join;
}

static void retire(struct join *join, struct waiting *entry)
{
    const struct task *task = &entry->task;
    join->untimed += task->name && task->wanted && !task->in_graph && !entry->has_run;
    if (entry->older)
        entry->older->newer = entry->newer;
    if (entry->newer)
        entry->newer->older = entry->older;
    else if (entry->older)
        ms_map_put(&join->newest, entry->key, entry->older);
    else
        ms_map_remove(&join->newest, entry->key);
    TAILQ_REMOVE(&join->by_age, entry, link);
    join->waiting--;
    free(entry);
}

uint64_t join_free(struct join *join)
{
    for (struct waiting *entry = TAILQ_FIRST(&join->by_age), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        retire(join, entry);
    }
    uint64_t untimed = join->untimed;
    ms_map_free(&join->newest, NULL);
    free(join);
    return untimed;
}

void join_submit(struct join *join, const struct task *task)
{
    if (join->waiting == JOIN_MAX_WAITING)
        retire(join, TAILQ_FIRST(&join->by_age));
    struct waiting *entry = ms_alloc(1, sizeof *entry);
    entry->task = *task;
    entry->key = log_key(join->decoder.format, task->stream, task->number);
    entry->older = ms_map_get(&join->newest, entry->key);
    if (entry->older)
        entry->older->newer = entry;
    ms_map_put(&join->newest, entry->key, entry);
    TAILQ_INSERT_TAIL(&join->by_age, entry, link);
    join->waiting++;
}

static void start(struct join *join, struct waiting *entry, uint64_t ticks)
{
    if (entry->older) {
        uint64_t time = clock_time_of(&join->clock, ticks);
        while (entry->older && entry->task.time > time)
            entry = entry->older;
    }
    for (struct waiting *lost = entry->older, *next; lost; lost = next) {
        next = lost->older;
        retire(join, lost);
    }
    entry->started = true;
    entry->start_ticks = ticks;
}

static void end(struct join *join, struct waiting *entry, uint64_t ticks)
{
    uint64_t time = clock_time_of(&join->clock, ticks);
    while (entry->older && !entry->started && entry->task.time > time)
        entry = entry->older;
    if (!entry->started || ticks < entry->start_ticks)
        return;
    entry->started = false;
    entry->has_run = true;
    if (entry->task.name)
        join->handler(join->context, &entry->task, clock_time_of(&join->clock, entry->start_ticks),
                      time);
    if (!entry->task.in_graph) {
        retire(join, entry);
        return;
    }
    /* A graph that still runs is never the oldest. */
    TAILQ_REMOVE(&join->by_age, entry, link);
    TAILQ_INSERT_TAIL(&join->by_age, entry, link);
}

static void on_entry(void *context, const struct log_entry *logged)
{
    struct join *join = context;
    struct waiting *newest = join->clock.count ? ms_map_get(&join->newest, logged->key) : NULL;
    if (newest)
        (logged->is_end ? end : start)(join, newest, logged->ticks);
}

void join_feed(struct join *join, const void *bytes, size_t size)
{
    log_feed(&join->decoder, bytes, size, on_entry, join);
}
