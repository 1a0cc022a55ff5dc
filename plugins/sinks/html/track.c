/* SPDX-License-Identifier: Apache-2.0 */
#include "track.h"

#include <stdlib.h>

/* Segments are graded by their own size and lifetime alone. */
static const struct key_moments no_key_moments;

struct track *track_new(const ms_pool *pool, const struct limits *limits)
{
    struct track *track = ms_alloc(1, sizeof *track);
    track->pool = pool;
    track->limits = limits;
    track->cohorts.shift = MS_FINEST_SHIFT;
    return track;
}

static void count_block(struct track *track, const struct lifetime *block)
{
    cohorts_add(&track->cohorts, block);
    lifetimes_add(&track->blocks, block, &track->key, track->limits->blocks);
}

void track_count_freed(struct track *track)
{
    for (size_t i = 0; i < track->freed_since.count; i++)
        count_block(track, &track->freed_since.items[i]);
    track->freed_since.count = 0;
}

static struct moment *keep_moment(struct track *track, const struct moment *moment, uint64_t until)
{
    struct cohorts *cohorts = &track->cohorts;
    size_t count = cohorts->moments.count;
    if (!count || cohorts->moments.items[count - 1].serial != moment->serial)
        *MS_ARRAY_PUSH(cohorts->moments) = *moment;
    struct moment *kept = &cohorts->moments.items[cohorts->moments.count - 1];
    kept->until = until;
    if (kept->bytes > track->key.peak.bytes)
        track->key.peak = *kept;
    track->key.duration = until - cohorts->moments.items[0].time;
    return kept;
}

/* It thins well below the limits, so that it seldom has to. */
static void stay_within_limits(struct track *track)
{
    const struct limits *limits = track->limits;
    bool many_moments = track->cohorts.moments.count > limits->moments;
    if (many_moments || track->cohorts.all.count > limits->cohorts)
        cohorts_thin(&track->cohorts, many_moments ? limits->moments * 3 / 4 : limits->moments,
                     limits->cohorts / 2);
}

void track_close_interval(struct track *track, uint64_t now)
{
    if (track->open_until) {
        keep_moment(track, &track->highest, track->highest.time);
        track_count_freed(track);
        track->open_until = 0;
    }
    const struct moment *latest = &track->latest;
    if (latest->serial &&
        (latest->serial == track->highest.serial || (now - latest->time) >> track->cohorts.shift))
        keep_moment(track, latest, now);
    stay_within_limits(track);
}

void track_open_with_free(struct track *track, const ms_event *event)
{
    track_close_interval(track, event->time);
    track->open_until = ms_interval_end(event->time, track->cohorts.shift);
    track_advance(track, event);
    track->highest = track->latest;
    struct lifetime freed = lifetime_of(event->block, event->time, track->latest.serial);
    count_block(track, &freed);
}

void track_refusal(struct track *track, uint64_t now)
{
    track_close_interval(track, now);
    if (!track->latest.serial)
        return;
    keep_moment(track, &track->latest, now)->refused = true;
    track->key.refusal = track->latest;
}

void track_add_segment(struct track *track, const ms_block *segment, uint64_t now,
                       uint64_t end_serial)
{
    struct lifetime lifetime = lifetime_of(segment, now, end_serial);
    lifetimes_add(&track->segments, &lifetime, &no_key_moments, track->limits->blocks);
}

static void count_live_block(ms_block *block, void *context)
{
    struct track *track = context;
    struct lifetime live = lifetime_of(block, track->latest.until, NEVER_FREED);
    count_block(track, &live);
    stay_within_limits(track);
}

void track_end(struct track *track, uint64_t now)
{
    if (track->ended)
        return;
    track->ended = true;
    track->latest.until = now = most(now, track->latest.time);
    track_close_interval(track, now);
    if (track->latest.serial)
        keep_moment(track, &track->latest, now);
    ms_pool_each_block(track->pool, count_live_block, track);
    free(track->freed_since.items);
    memset(&track->freed_since, 0, sizeof track->freed_since);
}

void track_thin(struct track *track, const struct limits *limits)
{
    ms_curve_thin(&track->reserved, limits->points / 4);
    ms_curve_thin(&track->allocated, limits->points);
    cohorts_thin(&track->cohorts, limits->moments, limits->cohorts);
    lifetimes_thin(&track->blocks, &track->key, limits->blocks);
    lifetimes_thin(&track->segments, &no_key_moments, limits->blocks);
}

static void transfer_origin(struct origin *origin, ms_archive *archive)
{
    origin->site = ms_archive_site(archive, origin->site);
    origin->stack = ms_archive_stack(archive, origin->stack);
    origin->labels = ms_archive_labels(archive, origin->labels);
}

static void transfer_lifetimes(struct lifetimes *lifetimes, ms_archive *archive)
{
    MS_TRANSFER_FIELDS(archive, lifetimes, lowest_grade, thinned);
    MS_TRANSFER_LENGTH(archive, lifetimes->kept);
    for (size_t i = 0; i < lifetimes->kept.count; i++) {
        transfer_origin(&lifetimes->kept.items[i].origin, archive);
        MS_TRANSFER_FIELDS(archive, &lifetimes->kept.items[i], address, end_serial);
    }
}

void track_transfer(struct track *track, ms_archive *archive)
{
    struct cohorts *cohorts = &track->cohorts;
    MS_TRANSFER(archive, track->latest);
    MS_TRANSFER(archive, track->key);
    MS_TRANSFER(archive, track->ended);
    ms_archive_curve(archive, &track->allocated);
    ms_archive_curve(archive, &track->reserved);
    transfer_lifetimes(&track->blocks, archive);
    transfer_lifetimes(&track->segments, archive);
    MS_TRANSFER(archive, cohorts->shift);
    MS_TRANSFER_ARRAY(archive, cohorts->moments);
    MS_TRANSFER_LENGTH(archive, cohorts->all);
    for (size_t i = 0; i < cohorts->all.count; i++) {
        struct cohort *cohort = &cohorts->all.items[i];
        transfer_origin(&cohort->origin, archive);
        MS_TRANSFER_FIELDS(archive, cohort, bytes, to);
        if (cohort->from > cohort->to || cohort->to > cohorts->moments.count)
            cohort->from = cohort->to = 0;
    }
}

void track_delete(struct track *track)
{
    free(track->allocated.points.items);
    free(track->reserved.points.items);
    free(track->blocks.kept.items);
    free(track->segments.kept.items);
    free(track->freed_since.items);
    free(track->cohorts.moments.items);
    free(track->cohorts.all.items);
    free(track);
}
