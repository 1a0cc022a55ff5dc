/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The history of one pool. Of each interval of time it keeps the highest moment, and the last one
 * if a pause follows. A block that is live at no such moment costs only a few comparisons.
 */
#ifndef MS_HTML_TRACK_H
#define MS_HTML_TRACK_H

#include "cohorts.h"

#include <memscope/shards.h>

/* How many of each a track may keep. */
struct limits {
    size_t points;
    size_t moments;
    size_t cohorts;
    size_t blocks;
};

struct track {
    uint64_t open_until;   /* the end of the open interval; 0 if there is none */
    struct moment latest;  /* after the latest event */
    struct moment highest; /* of the open interval so far */
    ms_curve allocated;
    struct lifetimes blocks;
    const struct limits *limits;
    const ms_pool *pool;
    /* Blocks that were live at `highest`. They count there unless a higher moment replaces it. */
    MS_ARRAY(struct lifetime) freed_since;
    struct key_moments key;
    ms_curve reserved;
    struct lifetimes segments;
    bool ended;
    struct cohorts cohorts;
};

/* The slow halves of track_alloc() and track_free(). */
void track_close_interval(struct track *track, uint64_t now);
void track_count_freed(struct track *track);
void track_open_with_free(struct track *track, const ms_event *event);

static inline void track_advance(struct track *track, const ms_event *event)
{
    track->latest.time = event->time;
    track->latest.bytes = event->pool->live_bytes;
    track->latest.serial++;
    ms_curve_add(&track->allocated, event->time, event->pool->live_bytes, track->limits->points);
}

static inline void track_alloc(struct track *track, const ms_event *event)
{
    bool opens = event->time >= track->open_until;
    if (__builtin_expect(opens, 0)) {
        track_close_interval(track, event->time);
        track->open_until = ms_interval_end(event->time, track->cohorts.shift);
    }
    track_advance(track, event);
    /* A plugin that joins late is told the live blocks in any order. */
    track->latest.last_block_id = most(track->latest.last_block_id, event->block->id);
    if (opens || track->latest.bytes > track->highest.bytes) {
        if (track->freed_since.count)
            track_count_freed(track);
        track->highest = track->latest;
    }
}

static inline void track_free(struct track *track, const ms_event *event)
{
    if (__builtin_expect(event->time >= track->open_until, 0)) {
        track_open_with_free(track, event);
        return;
    }
    track_advance(track, event);
    const ms_block *block = event->block;
    if (block->id <= track->highest.last_block_id) {
        *MS_ARRAY_PUSH(track->freed_since) = lifetime_of(block, event->time, track->latest.serial);
    } else if (lifetime_grade(block->size, event->time - block->time) >=
               track->blocks.lowest_grade) {
        struct lifetime freed = lifetime_of(block, event->time, track->latest.serial);
        lifetimes_add(&track->blocks, &freed, &track->key, track->limits->blocks);
    }
}

struct track *track_new(const ms_pool *pool, const struct limits *limits);
/* Keeps the present moment, as a request has failed. */
void track_refusal(struct track *track, uint64_t now);
/* `end_serial` is NEVER_FREED, or any other number. */
void track_add_segment(struct track *track, const ms_block *segment, uint64_t now,
                       uint64_t end_serial);
/* Adds the blocks that are still live. No event may follow. */
void track_end(struct track *track, uint64_t now);
void track_thin(struct track *track, const struct limits *limits);
/* Saves a track that has ended, or loads it. */
void track_transfer(struct track *track, ms_archive *archive);
void track_delete(struct track *track);

#endif
