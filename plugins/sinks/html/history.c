/* SPDX-License-Identifier: Apache-2.0 */
#include "history.h"

#include "../../common/sinks/map_entry.h"

#include <stdlib.h>

#define MAX_STEPS 1024       /* of a process */
#define MAX_REFUSALS 32      /* the latest ones of a process */
#define MAX_ENDED_TRACKS 256 /* the highest peaks */
#define MAX_RESTORED 1000000 /* cohorts and blocks from shards; the page shows far fewer */
#define FULL_TRACKS 16       /* so many get the full limits; more share that memory */
#define SMALLEST_SHARE 64    /* as a fraction of the full limits */

static const struct limits full_limits = {
    .points = 8192, .moments = 2048, .cohorts = 65536, .blocks = 8192};

static void share_limits(struct history *history)
{
    size_t tracks = least(most(history->tracks.count, FULL_TRACKS), FULL_TRACKS * SMALLEST_SHARE);
    history->limits = (struct limits){
        full_limits.points * FULL_TRACKS / tracks, full_limits.moments * FULL_TRACKS / tracks,
        full_limits.cohorts * FULL_TRACKS / tracks, full_limits.blocks * FULL_TRACKS / tracks};
}

struct process_history *history_of_process(struct history *history, const ms_process *process)
{
    return map_entry(&history->processes, (uintptr_t)process, sizeof(struct process_history));
}

static inline struct track **place_of(struct history *history, const ms_pool *pool)
{
    return MS_TABLE_AT(&history->tracks_by_pool, pool->index, struct track *);
}

static __attribute__((noinline)) struct track *add_track(struct history *history,
                                                         const ms_pool *pool)
{
    struct track *track = track_new(pool, &history->limits);
    *place_of(history, pool) = *MS_ARRAY_PUSH(history->tracks) = track;
    share_limits(history);
    return track;
}

static inline struct track *track_of(struct history *history, const ms_pool *pool)
{
    return *place_of(history, pool) ?: add_track(history, pool);
}

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    track_alloc(track_of(state, event->pool), event);
}

static void note_reserve(struct track *track, const ms_pool *pool, uint64_t time)
{
    if (pool->reserved_bytes != track->reserved.open.last)
        ms_curve_add(&track->reserved, time, pool->reserved_bytes, track->limits->points);
}

static void on_free(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    if (!event->block)
        return;
    track_free(track_of(state, event->pool), event);
    const ms_pool *segment_pool = ms_segment_pool(event->block);
    if (segment_pool) {
        track_add_segment(track_of(state, segment_pool), event->block, event->time, 0);
        note_reserve(track_of(state, segment_pool), segment_pool, event->time);
    }
}

static void on_pool_size(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    note_reserve(track_of(state, event->pool), event->pool, event->time);
}

static void on_refusal(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct process_history *process = history_of_process(state, event->process);
    struct refusal *refusals = process->refusals.items;
    if (process->refusals.count == MAX_REFUSALS)
        memmove(refusals, refusals + 1, --process->refusals.count * sizeof *refusals);
    *MS_ARRAY_PUSH(process->refusals) = (struct refusal){event->time, event->size, event->device};
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        if (pool->device == event->device && *place_of(state, pool))
            track_refusal(*place_of(state, pool), event->time);
}

static void on_resident(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct history *history = state;
    ms_curve_add(&history_of_process(history, event->process)->resident, event->time, event->size,
                 history->limits.moments);
}

void history_thin_steps(struct process_history *process, size_t limit)
{
    while (process->steps.count > most(limit, 1)) {
        process->skip_mask = process->skip_mask << 1 | 1;
        size_t count = 0;
        for (size_t i = 0; i < process->steps.count; i += 2)
            process->steps.items[count++] = process->steps.items[i];
        process->steps.count = count;
    }
}

static void on_step(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct process_history *process = history_of_process(state, event->process);
    if (event->kind == MS_STEP_END)
        process->last_step_end = event->time;
    else if (!((event->id - 1) & process->skip_mask))
        *MS_ARRAY_PUSH(process->steps) = (struct step){event->time, event->id};
    history_thin_steps(process, MAX_STEPS);
}

static void delete_process(void *entry)
{
    struct process_history *process = entry;
    free(process->steps.items);
    free(process->refusals.items);
    free(process->resident.points.items);
    free(process);
}

static void drop_process_without_tracks(struct history *history, const ms_process *process)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (*place_of(history, pool))
            return;
    struct process_history *entry = ms_map_remove(&history->processes, (uintptr_t)process);
    if (entry)
        delete_process(entry);
}

/* The last track takes its place in the list. */
static void drop_track(struct history *history, size_t at)
{
    struct track *track = history->tracks.items[at];
    *place_of(history, track->pool) = NULL;
    history->tracks.items[at] = history->tracks.items[--history->tracks.count];
    drop_process_without_tracks(history, track->pool->process);
    track_delete(track);
    share_limits(history);
}

void history_forget(struct history *history, const ms_process *process)
{
    for (size_t at = history->tracks.count; at--;)
        if (history->tracks.items[at]->pool->process == process)
            drop_track(history, at);
    drop_process_without_tracks(history, process);
}

static int highest_first(const void *left, const void *right)
{
    const ms_pool *a = (*(struct track *const *)left)->pool;
    const ms_pool *b = (*(struct track *const *)right)->pool;
    return MS_ORDER(b->peak_bytes, a->peak_bytes)
               ?: MS_ORDER(a->process->serial, b->process->serial);
}

/* A script may start thousands of processes. An ended one with a low peak is never shown. */
static void drop_low_tracks(struct history *history)
{
    MS_ARRAY_SORT(history->tracks, highest_first);
    for (size_t at = history->tracks.count; at-- > MAX_ENDED_TRACKS;)
        if (history->tracks.items[at]->ended)
            drop_track(history, at);
    history->ended_tracks = 0;
}

struct ending {
    struct history *history;
    uint64_t time;
};

static void add_live_segment(ms_block *block, void *context)
{
    const struct ending *ending = context;
    const ms_pool *segment_pool = ms_segment_pool(block);
    if (segment_pool)
        track_add_segment(track_of(ending->history, segment_pool), block, ending->time,
                          NEVER_FREED);
}

static void end_process(struct history *history, const ms_process *process, uint64_t time)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (pool->segment_blocks)
            ms_pool_each_block(pool, add_live_segment, &(struct ending){history, time});
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        struct track *track = *place_of(history, pool);
        if (track)
            track_end(track, time);
        history->ended_tracks += track != NULL;
    }
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct history *history = state;
    end_process(history, event->process, event->time);
    drop_process_without_tracks(history, event->process);
    if (history->ended_tracks > MAX_ENDED_TRACKS)
        drop_low_tracks(history);
}

void history_end(ms_instance *self, struct history *history)
{
    if (history->has_ended)
        return;
    history->has_ended = true;
    uint64_t now = 0;
    for (size_t at = 0; at < history->tracks.count; at++)
        now = most(now, history->tracks.items[at]->latest.time);
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        if (!process->end_time)
            end_process(history, process,
                        most(now, history_of_process(history, process)->resident.open.time));
}

static void transfer_pool(ms_instance *self, void *state, const ms_pool *pool, ms_archive *archive)
{
    struct history *history = state;
    if (!ms_archive_loads(archive) && !pool->process->end_time)
        history_end(self, history);
    struct track *track =
        ms_archive_loads(archive) ? track_of(history, pool) : *place_of(history, pool);
    if (!track)
        return;
    track_transfer(track, archive);
    struct process_history *process = history_of_process(history, pool->process);
    MS_TRANSFER(archive, process->skip_mask);
    MS_TRANSFER(archive, process->last_step_end);
    MS_TRANSFER_ARRAY(archive, process->steps);
    MS_TRANSFER_ARRAY(archive, process->refusals);
    ms_archive_curve(archive, &process->resident);
}

struct track *history_track(ms_instance *self, struct history *history, const ms_pool *pool)
{
    struct track **track = place_of(history, pool);
    if (!*track && history->restored < MAX_RESTORED && ms_pool_restore(self, pool) && *track) {
        history->restored += (*track)->cohorts.all.count + (*track)->blocks.kept.count;
        track_thin(*track, &history->limits);
    }
    return *track;
}

void history_subscribe(ms_instance *self, struct history *history)
{
    ms_allow_shards(self, NULL, transfer_pool);
    share_limits(history);
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, MS_KIND(MS_POOL_SIZE), on_pool_size);
    ms_subscribe(self, MS_KIND(MS_OOM), on_refusal);
    ms_subscribe(self, MS_KIND(MS_RESIDENT), on_resident);
    ms_subscribe(self, MS_KIND(MS_STEP_BEGIN) | MS_KIND(MS_STEP_END), on_step);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

void history_free(struct history *history)
{
    for (size_t at = 0; at < history->tracks.count; at++)
        track_delete(history->tracks.items[at]);
    free(history->tracks.items);
    ms_table_free(&history->tracks_by_pool);
    ms_map_free(&history->processes, delete_process);
}
