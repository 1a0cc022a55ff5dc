/* SPDX-License-Identifier: Apache-2.0 */
/* Says which lines made the segments that were unused at the pool's largest reserve, and why. */
#include "cache.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LINES = 5,
    MIN_LINE_PART = 10,     /* of the cache */
    MIN_EXTRA_SEGMENTS = 5, /* fewer segments are a pool that is still finding its sizes */
};

enum reason { PRIVATE_POOL, OTHER_STREAM, WAITS, FREE, PINS, ROUNDING, REASON_COUNT };

static const struct {
    const char *name;
    const char *phrase;
    const char *remedy;
} reasons[] = {
    [PRIVATE_POOL] = {"private_pool", "in the private pool of a graph",
                      "Let the graphs share one pool, or capture fewer of them."},
    [OTHER_STREAM] = {"other_stream", "on another stream",
                      "Only their own stream can reuse them: allocate on the main stream, or empty "
                      "the cache after that work."},
    [WAITS] = {"waiting", "waiting for a stream",
               "After record_stream a block stays unusable until that stream is done: synchronize "
               "sooner, or keep the tensor instead."},
    [FREE] = {"wholly_free", "in empty ones",
              "Emptying the cache gives them back. The pool does that itself only when one of its "
              "own requests fails."},
    [PINS] =
        {"pinned", "beside blocks that are still live",
         "Allocate long-lived blocks before the temporary ones, so that they share no segment."},
    [ROUNDING] = {"rounding", "at their ends, which no block has used",
                  "The pool rounds each segment up. Expandable segments avoid most of that."},
};

struct cache_line {
    const ms_name *place;
    const ms_stack *stack;
    uint64_t bytes;
    uint64_t by_reason[REASON_COUNT];
    uint64_t extra_segments;
    uint64_t wholly_free;
};

typedef MS_ARRAY(struct cache_line) line_list;

static enum reason reason_of(const struct cached_pool *pool, const struct segment_group *group,
                             enum unused_kind kind)
{
    if (group->private_pool)
        return PRIVATE_POOL;
    if (kind == WAITING)
        return WAITS;
    if (group->stream != pool->peak_stream)
        return OTHER_STREAM;
    return kind == WHOLLY_FREE ? FREE : kind == NEVER_USED ? ROUNDING : PINS;
}

/* The line is named as it is among the pool's own, not as among the driver's. */
static struct cache_line *line_of(ms_instance *self, const ms_pool *pool, line_list *lines,
                                  ms_map *positions, const struct segment_group *group)
{
    char *line = group->stack ? ms_line_text(pool, group->stack) : NULL;
    const ms_name *place =
        intern_and_free(self, line ? ms_format("at %s", line) : ms_site_text(group->site));
    free(line);
    uintptr_t position = (uintptr_t)ms_map_get(positions, place->index);
    if (!position) {
        *MS_ARRAY_PUSH(*lines) = (struct cache_line){place, group->stack};
        ms_map_put(positions, place->index, (void *)(position = lines->count));
    }
    return &lines->items[position - 1];
}

static int largest_first(const void *left, const void *right)
{
    const struct cache_line *a = left;
    const struct cache_line *b = right;
    return MS_ORDER(b->bytes, a->bytes) ?: strcmp(a->place->text, b->place->text);
}

static line_list lines_of(ms_instance *self, const ms_pool *owner, const struct cached_pool *pool)
{
    line_list lines = {0};
    ms_map positions = {0};
    for (const struct segment_group *group = pool->groups; group; group = group->next) {
        struct cache_line *line = line_of(self, owner, &lines, &positions, group);
        for (enum unused_kind kind = 0; kind < UNUSED_KINDS; kind++) {
            uint64_t bytes =
                ms_peak_share_get(&group->at_peak[kind], pool->peak_serial, group->unused[kind]);
            line->by_reason[reason_of(pool, group, kind)] += bytes;
            line->bytes += bytes;
            /* At the peak, not now: torch_npu gives all of its segments back as it exits. */
            if (kind == WHOLLY_FREE && bytes) {
                line->extra_segments += group->extra_segments;
                line->wholly_free += bytes;
            }
        }
    }
    ms_map_free(&positions, NULL);
    MS_ARRAY_SORT(lines, largest_first);
    return lines;
}

static const char *remedy_for(const struct cache_line *line, enum reason reason)
{
    if (reason == OTHER_STREAM && line->wholly_free < line->by_reason[reason] / 2)
        return "Only their own stream can reuse them, and live blocks in them keep the pool from "
               "giving them back. Allocate on the main stream, or free those blocks and then "
               "empty the cache.";
    return reasons[reason].remedy;
}

static void report_line(ms_instance *self, const ms_pool *pool, const struct cache_line *line,
                        bool grows)
{
    enum reason main = 0;
    struct details details = {0};
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        main = line->by_reason[reason] > line->by_reason[main] ? reason : main;
    detail_text(&details, "site", line->place->text);
    detail_text(&details, "reason", reasons[main].name);
    detail_integer(&details, "reason_bytes", line->by_reason[main]);
    const char *name = pool->allocator->name->text;
    char *message =
        grows ? ms_format("The cache of %s grows: %llu times, a request %s did not fit "
                          "in the free segments that it had made before. They hold %s.",
                          name, (unsigned long long)line->extra_segments, line->place->text,
                          BYTES(line->wholly_free))
              : ms_format("%s keeps %s unused in segments made %s, %s%s.", name, BYTES(line->bytes),
                          line->place->text, line->by_reason[main] < line->bytes ? "mostly " : "",
                          reasons[main].phrase);
    report_with(
        self,
        (ms_finding){
            .kind = grows ? "growth" : "cached",
            .severity = MS_ADVICE,
            .message = message,
            .pool = pool,
            .bytes = grows ? line->wholly_free : line->bytes,
            .stack = line->stack,
            .subject = line->stack ? NULL : line->place->text,
            .remedy =
                grows ? "Ask for the largest size first, or empty the cache between those requests."
                      : remedy_for(line, main)},
        &details);
    free(message);
}

void cache_report(ms_instance *self, void *state, ms_process *process)
{
    struct cache *cache = state;
    for (const ms_pool *pool = process ? process->pools : NULL; pool; pool = pool->next) {
        if (!pool->has_segments)
            continue;
        const struct cached_pool *cached = cached_pool(cache, pool);
        uint64_t unused = excess(cached->peak_reserved, cached->peak_live);
        /* Segments that were in use at another moment of the job do not stay unused. */
        uint64_t never_needed = excess(cached->peak_reserved, pool->peak_bytes);
        if (!never_needed || never_needed < cache->min_bytes ||
            never_needed < cached->peak_reserved / 100 * (uint64_t)cache->min_percent)
            continue;
        line_list lines = lines_of(self, pool, cached);
        for (size_t i = 0;
             i < least(lines.count, MAX_LINES) && lines.items[i].bytes > unused / MIN_LINE_PART;
             i++) {
            const struct cache_line *line = &lines.items[i];
            report_line(self, pool, line, false);
            if (line->extra_segments >= MIN_EXTRA_SEGMENTS)
                report_line(self, pool, line, true);
        }
        free(lines.items);
    }
}
