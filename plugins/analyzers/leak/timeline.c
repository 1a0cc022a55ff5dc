/* SPDX-License-Identifier: Apache-2.0 */
#include "timeline.h"

#include <stdlib.h>

#define FIRST_SLICE_SHIFT 10

uint64_t timeline_period(const struct timeline *timeline, uint64_t id, uint64_t at)
{
    if (id < timeline->first_id)
        return 0;
    if (id > timeline->boundary_id)
        return timeline->completed + 1;
    if (timeline->stepped)
        return least(at, timeline->completed);
    size_t low = 0;
    for (size_t high = timeline->completed; low < high;) {
        size_t middle = (low + high) / 2;
        if (timeline->slices[middle].last_id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low + 1;
}

uint64_t timeline_work(const struct timeline *timeline, uint64_t id, uint64_t period)
{
    if (timeline->stepped || !period || period > timeline->completed)
        return 0;
    struct slice to = timeline->slices[period - 1];
    struct slice from = period > 1 ? timeline->slices[period - 2] : to;
    return to.frees -
           (to.frees - from.frees) * (to.last_id - id) / most(to.last_id - from.last_id, 1);
}

uint64_t timeline_lifetime(struct sites *sites, const struct timeline *timeline,
                           const ms_site *site)
{
    uint64_t lifetime = site ? record_of(sites, timeline, site)->lifetime : 0;
    return (lifetime + (UINT64_C(1) << timeline->shift) - 1) >> timeline->shift;
}

void timeline_release(struct sites *sites, struct timeline *timeline, const ms_block *block)
{
    uint64_t at = timeline->stepped ? block->step : block->time;
    uint64_t period = timeline_period(timeline, block->id, at);
    uint32_t *hint =
        &sites->release_hints[cohort_hash(block->site, period) % MS_COUNT(sites->release_hints)];
    struct release *same =
        *hint < timeline->releases.count ? &timeline->releases.items[*hint] : NULL;
    if (!same || same->site != block->site || same->deferred || same->period != period) {
        *hint = (uint32_t)timeline->releases.count;
        same = MS_ARRAY_PUSH(timeline->releases);
        *same = (struct release){block->site, block->stack, .period = (uint32_t)period,
                                 .estimated = ms_label_find(block->labels, sites->estimated_key),
                                 .owner = ms_label_find(block->labels, sites->owner_key)};
    }
    same->id = most(same->id, block->id);
    same->at = most(same->at, at);
    same->blocks++;
    same->bytes += block->size;
}

/*
 * A freed block shows how long its site's blocks may live without leaking. A site that has just
 * lost most of its bytes may be clearing up for the exit, so its blocks count one period later.
 */
static void learn_lifetimes(struct sites *sites, struct timeline *timeline)
{
    size_t kept = 0;
    for (size_t i = 0; i < timeline->releases.count; i++) {
        struct release release = timeline->releases.items[i];
        struct site_record *record = record_of(sites, timeline, release.site);
        if (!release.deferred && record->history &&
            release.site->live_bytes < record->history->latest / 2) {
            release.deferred = true;
            timeline->releases.items[kept++] = release;
            continue;
        }
        uint64_t born =
            release.deferred ? timeline_period(timeline, release.id, release.at) : release.period;
        uint64_t lifetime = excess(timeline->completed + !release.deferred, born);
        record->lifetime = most(record->lifetime, lifetime << timeline->shift);
    }
    timeline->releases.count = kept;
}

/* A slice may end between the allocation of a buffer and the free of the one that it replaces. */
static bool is_replacing(const struct site_record *record, const ms_site *site)
{
    const struct history *history = record->history;
    return record->allocated_last && record->has_loop && history &&
           site->live_blocks == history->levels[history->count - 1].blocks + 1 &&
           site->live_blocks > 1 && site->live_blocks <= MAX_BUFFERS + 1;
}

/* A site leads to its record, and that to its history. With many sites, each is a cache miss. */
static void prefetch_changed(struct sites *sites, const struct timeline *timeline, size_t at)
{
    enum { HISTORY_AHEAD = 4, RECORD_AHEAD = 8, SITE_AHEAD = 16 };
    const ms_site *const *coming = timeline->changed.items + at;
    if (at + SITE_AHEAD >= timeline->changed.count)
        return;
    __builtin_prefetch(coming[SITE_AHEAD]);
    __builtin_prefetch(&coming[SITE_AHEAD]->index);
    __builtin_prefetch(record_of(sites, timeline, coming[RECORD_AHEAD]));
    __builtin_prefetch(record_of(sites, timeline, coming[HISTORY_AHEAD])->history);
}

void timeline_end_period(struct sites *sites, struct timeline *timeline, uint64_t period,
                         uint64_t time)
{
    learn_lifetimes(sites, timeline);
    for (size_t i = 0; i < timeline->changed.count; i++) {
        const ms_site *site = timeline->changed.items[i];
        prefetch_changed(sites, timeline, i);
        struct site_record *record = record_of(sites, timeline, site);
        record->changed = false;
        if (timeline->stepped || !is_replacing(record, site))
            history_add(&record->history,
                        (struct level){period << timeline->shift, timeline->stepped ? period : time,
                                       site->live_bytes, site->live_blocks, timeline->frees});
    }
    timeline->changed.count = 0;
    timeline->completed = period;
    timeline->boundary_id = timeline->last_id;
    timeline->boundary_time = time;
}

void timeline_end_slices(struct sites *sites, struct timeline *timeline, uint64_t time)
{
    if (!timeline->slices) {
        timeline->slices = ms_alloc(MAX_SLICES, sizeof *timeline->slices);
        timeline->shift = (unsigned)most(timeline->shift, FIRST_SLICE_SHIFT);
    }
    while ((timeline->slice_end = (timeline->completed + 1) << timeline->shift) <=
           timeline->clock) {
        timeline_end_period(sites, timeline, timeline->completed + 1, time);
        timeline->slices[timeline->completed - 1] =
            (struct slice){timeline->last_id, timeline->frees};
        if (timeline->completed < MAX_SLICES)
            continue;
        timeline->completed /= 2;
        timeline->shift++;
        for (size_t i = 0; i < timeline->completed; i++)
            timeline->slices[i] = timeline->slices[2 * i + 1];
    }
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->changed.items);
    free(timeline->releases.items);
    free(timeline->slices);
    *timeline = (struct timeline){0};
}
