/* SPDX-License-Identifier: Apache-2.0 */
/* The part of retention.h that runs for each event. */
#include "retention.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_SLICE_SHIFT = 10,
    MIN_TICK = 64, /* nanoseconds that any event is worth */
    FIRST_USUAL_PAUSE = 200000,
    MAX_PAUSE_GROWTH = 16, /* slower, and the first bursts of a server would seem its busiest */
};

uint64_t timeline_period(const struct timeline *timeline, uint64_t id, uint64_t at)
{
    if (id > timeline->boundary_id)
        return timeline->completed + 1;
    if (timeline->stepped)
        return least(at, timeline->completed);
    size_t low = 0;
    for (size_t high = timeline->completed; low < high;) {
        size_t middle = (low + high) / 2;
        if (timeline->slice_ids[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low + 1;
}

/*
 * A freed block shows how long its site's blocks may live without leaking. A site that has just
 * lost most of its bytes may be clearing up for the exit, so its lifetimes count only one period
 * later.
 */
static void learn_lifetimes(struct retention *retention, struct timeline *timeline)
{
    size_t kept = 0;
    for (size_t i = 0; i < timeline->releases.count; i++) {
        struct release release = timeline->releases.items[i];
        struct site_record *record = record_of(retention, release.site);
        if (!release.deferred && record->history &&
            release.site->live_bytes < record->history->latest / 2) {
            release.deferred = true;
            timeline->releases.items[kept++] = release;
            continue;
        }
        uint64_t born = timeline_period(timeline, release.id, release.at);
        uint64_t lifetime = excess(timeline->completed + !release.deferred, born);
        record->lifetime = most(record->lifetime, lifetime << timeline->shift);
    }
    timeline->releases.count = kept;
}

static void end_period(struct retention *retention, struct timeline *timeline, uint64_t period,
                       uint64_t time)
{
    learn_lifetimes(retention, timeline);
    for (size_t i = 0; i < timeline->changed.count; i++) {
        const ms_site *site = timeline->changed.items[i];
        struct site_record *record = record_of(retention, site);
        struct level level = {period << timeline->shift, timeline->stepped ? period : time,
                              site->live_bytes, site->live_blocks};
        history_add(&record->history, level);
        record->changed = false;
    }
    timeline->changed.count = 0;
    timeline->completed = period;
    timeline->boundary_id = timeline->last_id;
    timeline->boundary_time = time;
}

static void end_slices(struct retention *retention, struct timeline *timeline, uint64_t time)
{
    if (!timeline->slice_ids) {
        timeline->slice_ids = ms_alloc(RETENTION_SLICES, sizeof *timeline->slice_ids);
        timeline->shift = FIRST_SLICE_SHIFT;
    }
    while ((timeline->slice_end = (timeline->completed + 1) << timeline->shift) <=
           timeline->clock) {
        end_period(retention, timeline, timeline->completed + 1, time);
        timeline->slice_ids[timeline->completed - 1] = timeline->last_id;
        if (timeline->completed < RETENTION_SLICES)
            continue;
        timeline->completed /= 2;
        timeline->shift++;
        for (size_t i = 0; i < timeline->completed; i++)
            timeline->slice_ids[i] = timeline->slice_ids[2 * i + 1];
    }
}

/* A server that idles after its load has not stopped leaking, so a rare pause counts for little. */
static inline void advance_clock(struct retention *retention, struct timeline *timeline,
                                 uint64_t time)
{
    uint64_t pause = time - timeline->last_time;
    if (__builtin_expect(pause > timeline->usual_pause, 0)) {
        uint64_t usual = timeline->usual_pause;
        pause = timeline->last_time ? pause : 0;
        timeline->usual_pause = most(least(pause, MAX_PAUSE_GROWTH * usual), FIRST_USUAL_PAUSE);
        pause = least(pause, 2 * usual);
    }
    timeline->last_time = time;
    timeline->clock += most(pause, MIN_TICK);
    if (__builtin_expect(timeline->clock >= timeline->slice_end, 0))
        end_slices(retention, timeline, time);
}

static inline struct site_record *mark_changed(struct retention *retention,
                                               struct timeline *timeline, const ms_site *site)
{
    struct site_record *record = record_of(retention, site);
    if (__builtin_expect(!record->changed, 0)) {
        record->changed = true;
        *MS_ARRAY_PUSH(timeline->changed) = site;
    }
    return record;
}

static void see_step(struct timeline *timeline, uint32_t step, uint64_t time)
{
    if (!timeline->first_step) {
        timeline->first_step = step;
        timeline->first_step_time = time;
    }
    timeline->last_step = step;
}

void retention_alloc(struct retention *retention, const ms_event *event)
{
    struct timeline *timeline = timeline_of(retention, event->process);
    if (!(event->flags & (MS_EVENT_HIDDEN | MS_EVENT_RESTATED))) {
        if (!timeline->stepped)
            advance_clock(retention, timeline, event->time);
        else if (timeline->last_step != event->process->step)
            see_step(timeline, event->process->step, event->time);
    }
    timeline->last_id = most(timeline->last_id, event->block->id);
    const ms_site *site = event->block->site;
    struct site_record *record = mark_changed(retention, timeline, site);
    if (!record->has_loop && site->allocations != site->live_blocks)
        record->has_loop = true;
}

static void add_release(struct retention *retention, struct timeline *timeline,
                        const ms_block *block)
{
    uint64_t at = timeline->stepped ? block->step : block->time;
    uint64_t period = timeline_period(timeline, block->id, at);
    uint32_t *hint =
        &retention
             ->release_hints[cohort_hash(block->site, period) % MS_COUNT(retention->release_hints)];
    struct release *like =
        *hint < timeline->releases.count ? &timeline->releases.items[*hint] : NULL;
    if (!like || like->site != block->site || like->deferred ||
        timeline_period(timeline, like->id, like->at) != period) {
        *hint = (uint32_t)timeline->releases.count;
        like = MS_ARRAY_PUSH(timeline->releases);
        *like = (struct release){block->site, block->stack, block->id};
    }
    like->at = most(like->at, at);
    like->blocks++;
    like->bytes += block->size;
}

void retention_free(struct retention *retention, const ms_event *event)
{
    const ms_block *block = event->block;
    if (!block)
        return;
    struct timeline *timeline = timeline_of(retention, event->process);
    struct site_record *record = mark_changed(retention, timeline, block->site);
    if ((block->id <= timeline->boundary_id || (!record->has_loop && record->history)) &&
        !block->site->hidden && !ms_segment_pool(block))
        add_release(retention, timeline, block);
}

void retention_forget(struct retention *retention, const ms_process *process)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        for (const ms_site *site = pool->sites; site; site = site->next) {
            struct site_record *record = record_of(retention, site);
            free(record->history);
            *record = (struct site_record){.has_segments = record->has_segments};
        }
    struct timeline *timeline = timeline_of(retention, process);
    free(timeline->changed.items);
    free(timeline->releases.items);
    free(timeline->slice_ids);
    *timeline = (struct timeline){.last_id = timeline->last_id};
}

static void start_stepping(struct retention *retention, const ms_process *process)
{
    retention_forget(retention, process);
    struct timeline *timeline = timeline_of(retention, process);
    timeline->stepped = true;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        for (const ms_site *site = pool->sites; site; site = site->next)
            if (site->live_blocks)
                mark_changed(retention, timeline, site);
}

void retention_event(struct retention *retention, const ms_event *event)
{
    struct timeline *timeline = timeline_of(retention, event->process);
    bool hidden = event->flags & MS_EVENT_HIDDEN;
    if (event->kind == MS_SEGMENT) {
        record_of(retention, event->block->site)->has_segments = true;
        return;
    }
    if (event->kind != MS_STEP_BEGIN && event->kind != MS_STEP_END) {
        if (timeline->stepped || hidden)
            return;
        timeline->phases += event->kind == MS_SCOPE_BEGIN && event->category &&
                            !strcmp(event->category->text, "phase");
        advance_clock(retention, timeline, event->time);
        return;
    }
    uint64_t ended = excess(event->id, event->kind == MS_STEP_BEGIN);
    /* A first step that is only implied may never end, as in a server. */
    if (!ended && event->flags & MS_EVENT_IMPLIED)
        return;
    if (!timeline->stepped)
        start_stepping(retention, event->process);
    if (ended > timeline->completed)
        end_period(retention, timeline, ended, event->time);
    if (!hidden && (event->kind == MS_STEP_BEGIN || !timeline->first_step))
        see_step(timeline, (uint32_t)event->id, event->time);
}

void retention_end(struct retention *retention, const ms_event *event)
{
    struct timeline *timeline = timeline_of(retention, event->process);
    uint64_t allocations = 0;
    uint64_t frees = 0;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next) {
        allocations += pool->allocations;
        frees += pool->frees;
    }
    /* A program that only loads and then falls silent is computing, not idling. */
    if (!timeline->stepped && timeline->last_time && frees < allocations / 4) {
        timeline->clock += event->time - timeline->last_time;
        timeline->last_time = event->time;
        end_slices(retention, timeline, event->time);
    }
}

void retention_close(struct retention *retention, ms_instance *self)
{
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        if (timeline_of(retention, process)->changed.items)
            retention_forget(retention, process);
    ms_table_free(&retention->timelines);
    ms_table_free(&retention->sites);
}
