/* SPDX-License-Identifier: Apache-2.0 */
#include "data.h"

#include "names.h"

#include <jansson.h>
#include <stdlib.h>

/* What all pools may have together at the first attempt. Most runs need less of one or another. */
static const struct limits page_limits = {
    .points = 24000, .moments = 12000, .cohorts = 40000, .blocks = 8192};
#define PAGE_STEPS 12000
#define PAGE_SIDE_POINTS 8000 /* of resident memory and devices */
#define MAX_ATTEMPTS 12
#define RETRY_FILL 0.8 /* the part of the room that each further attempt aims at */

struct writer {
    struct history *history;
    MS_ARRAY(struct track *) tracks; /* the most important first */
    uint64_t start_time;             /* times are nanoseconds from here */
    double scale;                    /* of the limits */
    struct json_text out;
    struct names names;
};

static bool is_about(const json_t *peak, const ms_pool *pool)
{
    const char *device = json_string_value(json_object_get(peak, "device")) ?: "";
    const char *name = json_string_value(json_object_get(peak, "pool")) ?: "";
    return !strcmp(name, pool->allocator->name->text) &&
           !strcmp(device, ms_device_text(pool->device).text);
}

static void choose_tracks(ms_instance *self, struct writer *w, const char *report_text)
{
    json_t *report = json_loads(report_text, 0, NULL);
    const json_t *peaks = json_object_get(report, "peaks");
    for (size_t i = 0; i < json_array_size(peaks); i++) {
        const json_t *peak = json_array_get(peaks, i);
        json_int_t position = json_integer_value(json_object_get(peak, "process"));
        const ms_process *process = ms_processes(self);
        while (process && process->position != position)
            process = process->next;
        for (const ms_pool *pool = process ? process->pools : NULL; pool; pool = pool->next) {
            struct track *track =
                is_about(peak, pool) ? history_track(self, w->history, pool) : NULL;
            if (track && track->latest.serial)
                *MS_ARRAY_PUSH(w->tracks) = track;
        }
    }
    json_decref(report);
}

static size_t part_of(size_t whole, double fraction)
{
    return (size_t)((double)whole * fraction);
}

/* The earlier a track is listed, the larger its share. It also gets what later ones leave. */
static void thin_tracks(struct writer *w)
{
    double weights = 0;
    for (size_t at = 0; at < w->tracks.count; at++)
        weights += 1.0 / (double)(at + 2);
    struct limits left = {
        part_of(page_limits.points, w->scale), part_of(page_limits.moments, w->scale),
        part_of(page_limits.cohorts, w->scale), part_of(page_limits.blocks, w->scale)};
    for (size_t at = w->tracks.count; at--;) {
        struct track *track = w->tracks.items[at];
        double weight = 1.0 / (double)(at + 2), share = weight / weights;
        weights -= weight;
        track_thin(track,
                   &(struct limits){part_of(left.points, share), part_of(left.moments, share),
                                    part_of(left.cohorts, share), part_of(left.blocks, share)});
        left = (struct limits){excess(left.points, track->allocated.points.count),
                               excess(left.moments, track->cohorts.moments.count),
                               excess(left.cohorts, track->cohorts.all.count),
                               excess(left.blocks, track->blocks.kept.count)};
    }
}

static void put_time(struct writer *w, const char *before, uint64_t time)
{
    json_put_count(&w->out, before, excess(time, w->start_time));
}

/* A point with one value has it once. */
static void put_curve(struct writer *w, const char *before, const ms_curve *curve)
{
    json_put(&w->out, before);
    for (size_t i = 0; i < curve->points.count; i++) {
        const ms_point *point = &curve->points.items[i];
        put_time(w, "[", point->time);
        json_put_count(&w->out, "", point->low);
        if (point->low != point->high) {
            json_put_count(&w->out, "", point->high);
            json_put_count(&w->out, "", point->last);
        }
        json_close(&w->out, "],");
    }
    json_close(&w->out, "],");
}

static void put_cohorts(struct writer *w, const struct cohorts *cohorts)
{
    json_put(&w->out, "\"moments\":[");
    for (size_t i = 0; i < cohorts->moments.count; i++) {
        const struct moment *moment = &cohorts->moments.items[i];
        put_time(w, "[", moment->time);
        json_put_count(&w->out, "", moment->until - moment->time);
        json_put_count(&w->out, "", moment->bytes);
        json_close(&w->out, "],");
    }
    json_close(&w->out, "],\"cohorts\":[");
    for (size_t i = 0; i < cohorts->all.count; i++) {
        const struct cohort *cohort = &cohorts->all.items[i];
        json_put_count(&w->out, "[", names_number(&w->names, &cohort->origin));
        json_put_count(&w->out, "", cohort->from);
        json_put_count(&w->out, "", cohort->to);
        json_put_count(&w->out, "", cohort->bytes);
        json_close(&w->out, "],");
    }
    json_close(&w->out, "],");
}

/* With `cohorts`, each block also has its origin and the moments at which it is live. */
static void put_lifetimes(struct writer *w, const char *before, const struct lifetimes *blocks,
                          const struct cohorts *cohorts)
{
    json_put(&w->out, before);
    for (size_t i = 0; i < blocks->kept.count; i++) {
        const struct lifetime *block = &blocks->kept.items[i];
        json_put_count(&w->out, "[", block->address);
        json_put_count(&w->out, "", block->size);
        put_time(w, "", block->begin);
        json_put_count(&w->out, "", block->end - block->begin);
        json_put_count(&w->out, "", block->end_serial != NEVER_FREED);
        if (cohorts) {
            json_put_count(&w->out, "", names_number(&w->names, &block->origin));
            json_put_count(&w->out, "", moments_before_begin(cohorts, block));
            json_put_count(&w->out, "", moments_before_end(cohorts, block));
        }
        json_close(&w->out, "],");
    }
    json_close(&w->out, "],");
}

static void put_track(struct writer *w, const struct track *track)
{
    const ms_pool *pool = track->pool;
    json_put_count(&w->out, "{\"process\":", pool->process->position);
    json_put_string(&w->out, "\"device\":", ms_device_text(pool->device).text);
    json_put_string(&w->out, "\"pool\":", pool->allocator->name->text);
    json_put_count(&w->out, "\"sampled\":", pool->sampled);
    json_put_count(&w->out, "\"events\":", track->latest.serial);
    json_put_count(&w->out, "\"allocations\":", pool->allocations);
    json_put_count(&w->out, "\"segments_thinned\":", track->segments.thinned);
    put_curve(w, "\"points\":[", &track->allocated);
    put_curve(w, "\"reserved\":[", &track->reserved);
    put_cohorts(w, &track->cohorts);
    put_lifetimes(w, "\"blocks\":[", &track->blocks, &track->cohorts);
    put_lifetimes(w, "\"segments\":[", &track->segments, NULL);
    json_close(&w->out, "},");
}

static void put_process(struct writer *w, const ms_process *process, double share)
{
    struct process_history *kept = history_of_process(w->history, process);
    history_thin_steps(kept, part_of(PAGE_STEPS, share));
    ms_curve_thin(&kept->resident, part_of(PAGE_SIDE_POINTS, share));
    json_put_count(&w->out, "{\"process\":", process->position);
    json_put_count(&w->out, "\"stride\":", kept->skip_mask + 1);
    uint32_t last_step =
        process->ending == MS_ENDING_RUNNING || !process->end_time ? process->step : process->steps;
    json_put_count(&w->out, "\"last_step\":", last_step);
    /* The last optimizer step is followed by the shutdown, not by one more step. */
    if (process->step > last_step)
        put_time(w, "\"last_step_end\":", kept->last_step_end);
    json_put(&w->out, "\"steps\":[");
    for (size_t i = 0; i < kept->steps.count; i++) {
        if (kept->steps.items[i].number > last_step)
            continue;
        put_time(w, "[", kept->steps.items[i].time);
        json_put_count(&w->out, "", kept->steps.items[i].number);
        json_close(&w->out, "],");
    }
    json_close(&w->out, "],\"refusals\":[");
    for (size_t i = 0; i < kept->refusals.count; i++) {
        put_time(w, "[", kept->refusals.items[i].time);
        json_put_count(&w->out, "", kept->refusals.items[i].bytes);
        json_put_string(&w->out, "", ms_device_text(kept->refusals.items[i].device).text);
        json_close(&w->out, "],");
    }
    json_close(&w->out, "],");
    put_curve(w, "\"resident\":[", &kept->resident);
    json_close(&w->out, "},");
}

static void put_device(struct writer *w, const ms_device_totals *totals, double share)
{
    ms_curve use = *totals->use;
    use.points.capacity = use.points.count + 1;
    use.points.items = ms_alloc(use.points.capacity, sizeof(ms_point));
    for (size_t at = 0; at < use.points.count; at++)
        use.points.items[at] = totals->use->points.items[at];
    ms_curve_thin(&use, part_of(PAGE_SIDE_POINTS, share));
    json_put_string(&w->out, "{\"host\":", totals->host->text);
    json_put_string(&w->out, "\"device\":", ms_device_text(totals->device).text);
    json_put_count(&w->out, "\"total_bytes\":", totals->total_bytes);
    put_curve(w, "\"points\":[", &use);
    json_close(&w->out, "},");
    free(use.points.items);
}

/* Whether `key` is seen for the first time. */
static bool is_new(ms_map *seen, const void *key)
{
    if (ms_map_get(seen, (uintptr_t)key))
        return false;
    ms_map_put(seen, (uintptr_t)key, key);
    return true;
}

static void put_all(struct writer *w)
{
    struct track **tracks = w->tracks.items;
    double share = w->scale / (double)most(w->tracks.count, 1);
    ms_map seen = {0};
    json_put(&w->out, "{\"tracks\":[");
    for (size_t at = 0; at < w->tracks.count; at++)
        put_track(w, tracks[at]);
    json_close(&w->out, "],\"processes\":[");
    for (size_t at = 0; at < w->tracks.count; at++)
        if (is_new(&seen, tracks[at]->pool->process))
            put_process(w, tracks[at]->pool->process, share);
    json_close(&w->out, "],\"devices\":[");
    for (size_t at = 0; at < w->tracks.count; at++)
        if (tracks[at]->pool->device != MS_CPU && is_new(&seen, tracks[at]->pool->device_totals))
            put_device(w, tracks[at]->pool->device_totals, share);
    json_close(&w->out, "],");
    names_put(&w->names, &w->out);
    json_close(&w->out, "}");
    ms_map_free(&seen, NULL);
}

char *history_json(ms_instance *self, struct history *history, const char *report, size_t room)
{
    const ms_process *first = ms_processes(self);
    struct writer w = {history, .start_time = first ? first->begin_time : 0, .scale = 1};
    history_end(self, history);
    choose_tracks(self, &w, report);
    for (int attempt = 1;; attempt++) {
        ms_progress(self, "writing the page", 0, 0);
        thin_tracks(&w);
        w.names = (struct names){.room = room / 3};
        put_all(&w);
        if (json_size(&w.out) <= room || attempt == MAX_ATTEMPTS)
            break;
        w.scale *= RETRY_FILL * (double)room / (double)json_size(&w.out);
        w.out.at = w.out.text.data;
    }
    free(w.tracks.items);
    return w.out.text.data;
}
