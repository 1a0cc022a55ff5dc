/* SPDX-License-Identifier: Apache-2.0 */
#include "series.h"

#include "../../common/sinks/buffer.h"

#include <stdlib.h>

#define FINEST_SHIFT 10 /* a point spans 2^shift ns */
#define MAX_POINTS 8192 /* of a pool */
#define MAX_STEPS 1024  /* of a process */
#define MAX_TRACKS 256  /* on the page: the highest peaks */
#define PAGE_POINTS 24000
#define MAX_FAILURES 1024

struct point {
    uint64_t low;
    uint64_t high;
    uint64_t last;
    uint64_t time; /* of its first event */
    uint64_t reserved_high;
    uint64_t reserved_last;
};

struct track {
    uint64_t open_until;
    struct point open;
    const ms_pool *pool;
    unsigned shift;
    ARRAY(struct point) points;
};

struct step {
    uint64_t time;
    uint64_t number;
};

struct steps {
    const ms_process *process;
    uint64_t skip_mask; /* numbers with any of these bits are left out */
    ARRAY(struct step) kept;
};

static void merge_neighbours(struct track *track)
{
    struct point *points = track->points.items;
    size_t count = 0;
    for (size_t i = 0; i < track->points.count; i++) {
        struct point *into = &points[count ? count - 1 : 0];
        if (!count || into->time >> track->shift != points[i].time >> track->shift) {
            points[count++] = points[i];
            continue;
        }
        into->low = least(into->low, points[i].low);
        into->high = most(into->high, points[i].high);
        into->last = points[i].last;
        into->reserved_high = most(into->reserved_high, points[i].reserved_high);
        into->reserved_last = points[i].reserved_last;
    }
    track->points.count = count;
}

static void thin_points(struct track *track, size_t limit)
{
    while (track->points.count > limit) {
        track->shift++;
        merge_neighbours(track);
    }
}

static __attribute__((noinline)) void open_point(struct series *series, struct track *track,
                                                 const ms_event *event)
{
    const ms_pool *pool = event->pool;
    if (track->pool) {
        *ARRAY_PUSH(track->points) = track->open;
    } else {
        *track = (struct track){.pool = pool, .shift = FINEST_SHIFT};
        *ARRAY_PUSH(series->tracks) = track;
    }
    if (track->points.count == MAX_POINTS)
        thin_points(track, MAX_POINTS * 3 / 4);
    uint64_t live = pool->live_bytes;
    track->open =
        (struct point){live, live, live, event->time, pool->reserved_bytes, pool->reserved_bytes};
    track->open_until = ((event->time >> track->shift) + 1) << track->shift;
}

static inline struct track *track_of(struct series *series, const ms_event *event)
{
    return MS_TABLE_AT(&series->by_pool, event->pool->index, struct track);
}

static void on_block(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct track *track = track_of(state, event);
    if (__builtin_expect(event->time >= track->open_until, 0)) {
        open_point(state, track, event);
        return;
    }
    uint64_t live = event->pool->live_bytes;
    track->open.low = least(track->open.low, live);
    track->open.high = most(track->open.high, live);
    track->open.last = live;
}

static void on_pool_size(ms_instance *self, void *state, const ms_event *event)
{
    on_block(self, state, event);
    struct point *point = &track_of(state, event)->open;
    point->reserved_last = event->pool->reserved_bytes;
    point->reserved_high = most(point->reserved_high, point->reserved_last);
}

static void thin_steps(struct steps *steps, size_t limit)
{
    while (steps->kept.count > limit) {
        steps->skip_mask = steps->skip_mask << 1 | 1;
        size_t count = 0;
        for (size_t i = 0; i < steps->kept.count; i += 2)
            steps->kept.items[count++] = steps->kept.items[i];
        steps->kept.count = count;
    }
}

static void on_step(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct series *series = state;
    struct steps *steps = MS_TABLE_AT(&series->by_process, event->process->index, struct steps);
    if (!steps->process) {
        steps->process = event->process;
        *ARRAY_PUSH(series->stepped) = steps;
    }
    if (!((event->id - 1) & steps->skip_mask))
        *ARRAY_PUSH(steps->kept) = (struct step){event->time, event->id};
    thin_steps(steps, MAX_STEPS);
}

static void on_finding(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct series *series = state;
    if (strcmp(event->finding->kind, "oom") == 0 && event->finding->process &&
        series->failures.count < MAX_FAILURES)
        *ARRAY_PUSH(series->failures) = event->finding;
}

static int highest_first(const void *left, const void *right)
{
    const ms_pool *a = (*(struct track *const *)left)->pool;
    const ms_pool *b = (*(struct track *const *)right)->pool;
    return ORDER(b->peak_bytes, a->peak_bytes) ?: ORDER(a->index, b->index);
}

/* A script may start thousands of processes. One that has ended too low can never be shown. */
static void drop_low_tracks(struct series *series)
{
    ARRAY_SORT(series->tracks, highest_first);
    size_t count = 0;
    for (size_t i = 0; i < series->tracks.count; i++) {
        struct track *track = series->tracks.items[i];
        if (i < MAX_TRACKS || !track->pool->process->end_time) {
            series->tracks.items[count++] = track;
        } else {
            free(track->points.items);
            *track = (struct track){.open_until = UINT64_MAX};
        }
    }
    series->tracks.count = count;
    series->ended_tracks = 0;
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct series *series = state;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        series->ended_tracks++;
    if (series->ended_tracks > MAX_TRACKS)
        drop_low_tracks(series);
}

#define REMOVE_PROCESS(list, field, removed)                                                       \
    do {                                                                                           \
        size_t count = 0;                                                                          \
        for (size_t i = 0; i < (list).count; i++)                                                  \
            if ((list).items[i]->field != (removed))                                               \
                (list).items[count++] = (list).items[i];                                           \
        (list).count = count;                                                                      \
    } while (0)

void series_forget(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    struct series *series = state;
    if (!process->folded)
        return;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        free(MS_TABLE_AT(&series->by_pool, pool->index, struct track)->points.items);
    free(MS_TABLE_AT(&series->by_process, process->index, struct steps)->kept.items);
    REMOVE_PROCESS(series->tracks, pool->process, process);
    REMOVE_PROCESS(series->stepped, process, process);
    REMOVE_PROCESS(series->failures, process, process);
}

void series_open(ms_instance *self, void *state)
{
    struct series *series = state;
    ms_table_bind(self, &series->by_pool, MS_PER_POOL, sizeof(struct track));
    ms_table_bind(self, &series->by_process, MS_PER_PROCESS, sizeof(struct steps));
    ms_subscribe(self, MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE), on_block);
    ms_subscribe(self, MS_KIND(MS_POOL_SIZE), on_pool_size);
    ms_subscribe(self, MS_KIND(MS_STEP_BEGIN), on_step);
    ms_subscribe(self, MS_KIND(MS_FINDING), on_finding);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

/* ---- As JSON. Times are microseconds from the first point. ---- */

struct writer {
    buffer text;
    char *at;
    uint64_t origin;
};

static void put(struct writer *w, const char *text)
{
    w->at = buffer_text(&w->text, w->at, text);
}

/* A list's items each end in a comma, and this takes the last one back. */
static void put_end(struct writer *w, const char *text)
{
    w->at -= w->at[-1] == ',';
    put(w, text);
}

static void put_count(struct writer *w, const char *before, uint64_t count)
{
    put(w, before);
    w->at = put_text(put_decimal(w->at, count), ",");
}

static void put_time(struct writer *w, const char *before, uint64_t time)
{
    put_count(w, before, excess(time, w->origin) / 1000);
}

static void put_string(struct writer *w, const char *before, const char *text)
{
    put(w, before);
    w->at = put_text(buffer_json(&w->text, put_text(w->at, "\""), text, strlen(text)), "\",");
}

static void put_track(struct writer *w, struct track *track, size_t limit)
{
    const ms_pool *pool = track->pool;
    *ARRAY_PUSH(track->points) = track->open;
    thin_points(track, limit);
    put_count(w, "{\"process\":", pool->process->position);
    put_string(w, "\"device\":", ms_device_text(pool->device).text);
    put_string(w, "\"pool\":", pool->allocator->name->text);
    put_time(w, "\"peak_time\":", pool->peak_time);
    put_time(w, "\"end_time\":", most(pool->process->end_time, track->open.time));
    put(w, "\"points\":[");
    for (size_t i = 0; i < track->points.count; i++) {
        const struct point *point = &track->points.items[i];
        put_time(w, "[", point->time);
        put_count(w, "", point->low);
        put_count(w, "", point->high);
        put_count(w, "", point->last);
        if (point->reserved_high) {
            put_count(w, "", point->reserved_high);
            put_count(w, "", point->reserved_last);
        }
        put_end(w, "],");
    }
    put_end(w, "]},");
}

static void put_steps(struct writer *w, struct steps *steps, size_t limit)
{
    thin_steps(steps, limit);
    put_count(w, "{\"process\":", steps->process->position);
    put_count(w, "\"stride\":", steps->skip_mask + 1);
    put(w, "\"starts\":[");
    for (size_t i = 0; i < steps->kept.count; i++) {
        /* The last optimizer step is followed by the shutdown, not by one more step. */
        if (steps->kept.items[i].number > steps->process->steps)
            continue;
        put_time(w, "[", steps->kept.items[i].time);
        put_count(w, "", steps->kept.items[i].number);
        put_end(w, "],");
    }
    put_end(w, "]},");
}

static void put_failure(struct writer *w, const ms_finding *finding)
{
    put_count(w, "{\"process\":", finding->process->position);
    put_string(w, "\"device\":", ms_device_text(finding->device).text);
    put_time(w, "\"time\":", finding->time);
    put_count(w, "\"bytes\":", finding->bytes);
    put_end(w, "},");
}

char *series_json(struct series *series)
{
    ARRAY_SORT(series->tracks, highest_first);
    size_t count = least(series->tracks.count, MAX_TRACKS);
    struct writer w = {.origin = UINT64_MAX};
    for (size_t i = 0; i < count; i++) {
        const struct track *track = series->tracks.items[i];
        w.origin =
            least(w.origin, (track->points.count ? track->points.items : &track->open)->time);
    }
    w.at = buffer_begin(&w.text);
    put(&w, "{\"tracks\":[");
    /* What a short track leaves of its share goes to the others; the lowest tend to be short. */
    for (size_t left = count, points = PAGE_POINTS; left; left--) {
        put_track(&w, series->tracks.items[left - 1], points / left);
        points -= series->tracks.items[left - 1]->points.count;
    }
    put_end(&w, "],\"steps\":[");
    size_t stepped = least(series->stepped.count, PAGE_POINTS / 16);
    for (size_t i = 0; i < stepped; i++)
        put_steps(&w, series->stepped.items[i], PAGE_POINTS / 2 / stepped);
    put_end(&w, "],\"failures\":[");
    for (size_t i = 0; i < series->failures.count; i++)
        put_failure(&w, series->failures.items[i]);
    put_end(&w, "]}");
    *w.at = '\0';
    return w.text.data;
}

void series_free(struct series *series)
{
    for (size_t i = 0; i < series->tracks.count; i++)
        free(series->tracks.items[i]->points.items);
    for (size_t i = 0; i < series->stepped.count; i++)
        free(series->stepped.items[i]->kept.items);
    free(series->tracks.items);
    free(series->stepped.items);
    free(series->failures.items);
    ms_table_free(&series->by_pool);
    ms_table_free(&series->by_process);
}
