/* SPDX-License-Identifier: Apache-2.0 */
#include "history.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static void append(struct sink *sink, struct pool_history *history, const struct record *record,
                   bool shown)
{
    if (shown && history->window_begin == history->window_end)
        history->window_begin = history->journal.count;
    journal_add(&sink->file, &history->journal, record);
    history->window_end = shown ? history->journal.count : history->window_end;
}

void append_refusal(struct sink *sink, struct pool_history *history)
{
    if (history->refusal.time)
        append(sink, history, &history->refusal, true);
    history->refusal.time = 0;
}

static void on_block(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct sink *sink = state;
    const ms_block *block = event->block;
    if (!block || !block->size || block->address + block->size < block->address)
        return;
    bool shown = !(event->flags & (MS_EVENT_HIDDEN | MS_EVENT_RESTATED));
    bool is_free = event->kind == MS_FREE;
    struct record record = {event->time,
                            block->address,
                            block->size,
                            MIN(event->requested_size, block->size),
                            event->stream,
                            is_free ? event->stack : block->stack,
                            is_free ? SEGMENT_FREE : SEGMENT_ALLOC};
    const ms_pool *segment_pool = is_free                     ? ms_segment_pool(block)
                                  : event->kind == MS_SEGMENT ? event->pool
                                                              : NULL;
    if (is_wanted(sink, segment_pool)) {
        append(sink, history_of(sink, segment_pool), &record, shown);
        if (!is_free)
            history_of(sink, segment_pool)->refusal.time = 0;
    }
    if (event->kind == MS_SEGMENT || !is_wanted(sink, event->pool))
        return;
    struct pool_history *history = history_of(sink, event->pool);
    append_refusal(sink, history);
    if (event->kind == MS_MOVE) {
        append(sink, history, &(struct record){event->time, event->address, .change = BLOCK_FREE},
               shown);
        record.requested_size = 0;
    }
    record.change = is_free ? BLOCK_FREE : BLOCK_ALLOC;
    history->lacks_requests |= !is_free && !record.requested_size;
    append(sink, history, &record, shown);
}

/* When the driver refuses a segment, the pool empties its cache and asks again. */
static void on_failure(ms_instance *self, void *state, const ms_event *event)
{
    struct sink *sink = state;
    const ms_device_totals *totals = ms_device_totals_of(event->process, event->device);
    uint64_t used = totals ? totals->used_bytes + totals->untraced_bytes : 0;
    struct record record = {event->time,
                            totals && totals->total_bytes > used ? totals->total_bytes - used : 0,
                            event->requested_size ?: event->size,
                            .stream = event->stream,
                            .stack = event->stack,
                            .change = FAILED_REQUEST};
    const ms_pool *main_pool = ms_main_pool(self, event->process, event->device);
    if (is_wanted(sink, main_pool) && main_pool != event->pool && event->device)
        history_of(sink, main_pool)->refusal = record;
    if (is_wanted(sink, event->pool)) {
        history_of(sink, event->pool)->refusal = record;
        append_refusal(sink, history_of(sink, event->pool));
    }
}

static void on_step(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    if (!(event->flags & MS_EVENT_HIDDEN))
        *MS_ARRAY_PUSH(process_history_of(state, event->process)->steps) =
            (struct step_edge){event->time, (uint32_t)event->id, event->kind == MS_STEP_BEGIN};
}

static void on_setting(ms_instance *self, void *state, const ms_event *event)
{
    if (event->text && event->name == ms_intern(self, MS_ALLOC_CONF))
        process_history_of(state, event->process)->settings = ms_intern(self, event->text);
}

/* The files are written at the end of the run, so a process with a history must not be folded. */
static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    bool has_history = process_history_of(state, event->process)->steps.count;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        has_history |= history_of(state, pool)->journal.count > 0;
    if (has_history)
        ms_process_keep(event->process);
}

void history_open(ms_instance *self, void *state)
{
    struct sink *sink = state;
    ms_table_bind(self, &sink->pools, MS_PER_POOL, sizeof(struct pool_history));
    ms_table_bind(self, &sink->processes, MS_PER_PROCESS, sizeof(struct process_history));
    if (!journal_file_open(&sink->file, self))
        return;
    ms_subscribe(self,
                 MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE) | MS_KIND(MS_MOVE) | MS_KIND(MS_SEGMENT),
                 on_block);
    ms_subscribe(self, MS_KIND(MS_OOM), on_failure);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
    ms_subscribe(self, MS_KIND(MS_STEP_BEGIN) | MS_KIND(MS_STEP_END), on_step);
    ms_subscribe(self, MS_KIND(MS_SYSTEM), on_setting);
}

void history_close(ms_instance *self, void *state)
{
    struct sink *sink = state;
    for (const ms_process *process = ms_processes(self); process; process = process->next) {
        free(process_history_of(sink, process)->steps.items);
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            journal_free(&history_of(sink, pool)->journal);
    }
    ms_table_free(&sink->pools);
    ms_table_free(&sink->processes);
    if (sink->file.fd >= 0)
        close(sink->file.fd);
}
