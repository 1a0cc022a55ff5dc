/* SPDX-License-Identifier: Apache-2.0 */
/* Sets the ranks side by side, and finds the rank and the line that differ. */
#include "report/builder.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_COLUMNS 4
#define MAX_ROWS 1024
#define TOLERANCE_DIVISOR 50 /* ranks within 1/50 of the median are alike */
#define SAMPLED_TOLERANCE_DIVISOR 5

struct member {
    const ms_pool *pool;
    const struct ms_step_end *end; /* NULL where peaks are compared */
    uint64_t bytes;
};

struct comparison {
    struct ms_wrapper wrapper;       /* that of the highest peak, for all */
    MS_ARRAY(struct member) members; /* one for each rank, the most bytes first */
    bool by_rank;
    uint32_t step;       /* at whose end they are compared; 0 for their peaks */
    uint32_t equal_step; /* at whose end they were found alike, or 0 */
    const struct member *median;
    const struct member *outlier; /* or NULL */
    struct ms_line columns[MAX_COLUMNS];
    size_t column_count;
};

/* Workers share the rank of their parent, so the highest peak stands for a rank. */
static void gather(const struct ms_builder *builder, const ms_pool *like, struct comparison *c)
{
    ms_map ranks = {0};
    c->members.count = 0;
    for (size_t at = 0; at < builder->pool_count; at++) {
        const ms_pool *pool = builder->pools[at];
        int32_t rank = pool->process->rank;
        if (!ms_pools_alike(pool, like) ||
            ms_is_foreign_use(builder, pool->process, pool->device) ||
            (c->by_rank && (rank < 0 || ms_map_get(&ranks, (uint64_t)rank))))
            continue;
        ms_map_put(&ranks, (uint64_t)rank, pool);
        *MS_ARRAY_PUSH(c->members) = (struct member){pool};
    }
    ms_map_free(&ranks, NULL);
}

/* The last step whose end is known of all members, or 0. */
static uint32_t common_step(const struct comparison *c)
{
    uint32_t step = UINT32_MAX;
    for (size_t at = 0; at < c->members.count; at++) {
        const struct ms_step_end *end = ms_step_end_of(c->members.items[at].pool, 0);
        step = !end ? 0 : end->step < step ? end->step : step;
    }
    for (size_t at = 0; at < c->members.count && step; at++)
        step = ms_step_end_of(c->members.items[at].pool, step) ? step : 0;
    return step;
}

static int most_bytes_first(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    return MS_ORDER(b->bytes, a->bytes) ?: ms_pools_highest_first(&a->pool, &b->pool);
}

static void find_outlier(struct comparison *c, uint32_t step)
{
    c->step = step;
    for (size_t at = 0; at < c->members.count; at++) {
        struct member *member = &c->members.items[at];
        member->end = step ? ms_step_end_of(member->pool, step) : NULL;
        member->bytes = member->end ? member->end->bytes : member->pool->peak_bytes;
    }
    MS_ARRAY_SORT(c->members, most_bytes_first);
    const struct member *highest = c->members.items, *lowest = highest + c->members.count - 1;
    c->median = highest + c->members.count / 2;
    uint64_t above = highest->bytes - c->median->bytes;
    uint64_t below = c->median->bytes - lowest->bytes;
    uint64_t tolerance =
        c->median->bytes / (highest->pool->sampled ? SAMPLED_TOLERANCE_DIVISOR : TOLERANCE_DIVISOR);
    c->outlier = (above > below ? above : below) <= tolerance ? NULL
                 : above >= below                             ? highest
                                                              : lowest;
}

/* The line at which `high` holds the most beyond `low`; its bytes are that excess. */
static struct ms_line widest_gap(const struct comparison *c, const struct member *high,
                                 const struct member *low)
{
    struct ms_peak_lines *lower = ms_lines_under(low->pool, low->end, c->wrapper);
    struct ms_peak_lines *higher = ms_lines_under(high->pool, high->end, c->wrapper);
    ms_map held = {0};
    for (size_t at = 0; at < lower->lines.count; at++)
        ms_map_put(&held, lower->lines.items[at].key, &lower->lines.items[at]);
    struct ms_line widest = {0};
    for (size_t at = 0; at < higher->lines.count; at++) {
        struct ms_line line = higher->lines.items[at];
        const struct ms_line *base = ms_map_get(&held, line.key) ?: &(struct ms_line){0};
        line.bytes = line.bytes > base->bytes ? line.bytes - base->bytes : 0;
        if (line.bytes > widest.bytes)
            widest = line;
    }
    ms_map_free(&held, NULL);
    ms_peak_lines_free(lower);
    ms_peak_lines_free(higher);
    return widest;
}

static void choose_columns(struct comparison *c)
{
    const struct ms_peak_lines *peak = ms_peak_lines(c->members.items->pool);
    c->wrapper = peak->wrapper;
    if (c->outlier) {
        bool above = c->outlier == c->members.items;
        c->columns[c->column_count++] =
            widest_gap(c, above ? c->outlier : c->median, above ? c->median : c->outlier);
    }
    for (size_t at = 0; at < peak->lines.count && c->column_count < MAX_COLUMNS; at++)
        if (!c->outlier || peak->lines.items[at].key != c->columns[0].key)
            c->columns[c->column_count++] = peak->lines.items[at];
}

static json_t *name_json(const struct comparison *c, const ms_pool *pool)
{
    ms_short_text process = ms_process_text(pool->process);
    return c->by_rank ? json_string(process.text)
                      : json_sprintf("%s of %s", ms_device_text(pool->device).text, process.text);
}

static json_t *row_json(const struct comparison *c, const struct member *member)
{
    const ms_pool *pool = member->pool;
    struct ms_peak_lines *lines = ms_lines_under(pool, member->end, c->wrapper);
    json_t *cells = json_array();
    for (size_t at = 0; at < c->column_count; at++)
        json_array_append_new(cells, ms_json_count(ms_peak_lines_bytes(lines, c->columns[at].key)));
    ms_peak_lines_free(lines);
    return ms_json_with(ms_about_pool(pool),
                        json_pack("{so so so so so so}", "name", name_json(c, pool), "steps",
                                  ms_json_count(pool->process->steps), "bytes",
                                  ms_json_count(member->bytes), "peak_bytes",
                                  ms_json_count(pool->peak_bytes), "live_bytes",
                                  ms_json_count(pool->live_bytes), "site_bytes", cells));
}

static json_t *outlier_json(const struct comparison *c)
{
    if (!c->outlier)
        return json_null();
    return json_pack("{so sb so so so so}", "name", name_json(c, c->outlier->pool), "has_stack",
                     c->columns[0].lead != NULL, "bytes", ms_json_count(c->outlier->bytes),
                     "peak_bytes", ms_json_count(c->outlier->pool->peak_bytes), "site",
                     ms_json_text(ms_line_name(&c->columns[0])), "site_bytes",
                     ms_json_count(c->columns[0].bytes));
}

/* A peak depends on how threads and collectives happened to overlap. The end of a step does not. */
static json_t *comparison_json(struct comparison *c)
{
    find_outlier(c, common_step(c));
    if (c->step && !c->outlier) {
        c->equal_step = c->step;
        find_outlier(c, 0);
    }
    choose_columns(c);
    json_t *sites = json_array();
    for (size_t at = 0; at < c->column_count; at++)
        json_array_append_new(sites, ms_json_text(ms_line_name(&c->columns[at])));
    json_t *rows = json_array();
    for (size_t at = 0; at < c->members.count; at++)
        if (at < MAX_ROWS || &c->members.items[at] == c->outlier)
            json_array_append_new(rows, row_json(c, &c->members.items[at]));
    return json_pack("{ss ss so so so so so so so}", "pool", c->median->pool->allocator->name->text,
                     "unit", c->by_rank ? "rank" : "device", "count",
                     ms_json_count(c->members.count), "step", ms_json_count(c->step), "equal_step",
                     ms_json_count(c->equal_step), "median_bytes", ms_json_count(c->median->bytes),
                     "differs", outlier_json(c), "sites", sites, "rows", rows);
}

static void compare(struct ms_builder *builder, const ms_pool *like, json_t *list)
{
    struct comparison c = {.by_rank = true};
    gather(builder, like, &c);
    /* A dump names no ranks, and one process may drive several devices. */
    if (c.members.count < 2 && ms_device_is_accelerator(like->device)) {
        c.by_rank = false;
        gather(builder, like, &c);
    }
    json_t *comparison = c.members.count >= 2 ? comparison_json(&c) : NULL;
    /* If most devices are empty, they are not doing the same work, so nothing is shown. */
    if (comparison && (c.by_rank || c.median->bytes)) {
        json_array_append(list, comparison);
        if (c.outlier && !builder->outlier_pool)
            builder->outlier_pool = c.outlier->pool;
    }
    json_decref(comparison);
    free(c.members.items);
}

/* A difference shows in the tensors before it does in the driver's blocks or the heap. */
static const ms_pool *tensor_pool(const struct ms_builder *builder, const ms_pool *main)
{
    for (size_t at = 0; at < builder->pool_count; at++) {
        const ms_pool *pool = builder->pools[at];
        if (MS_DEVICE_TYPE(pool->device) == MS_DEVICE_TYPE(main->device) &&
            ms_pool_holds_tensors(pool))
            return pool;
    }
    return main;
}

json_t *ms_ranks_json(struct ms_builder *builder)
{
    json_t *list = json_array();
    if (!builder->main_pool)
        return list;
    const ms_pool *first = tensor_pool(builder, builder->main_pool);
    const ms_pool *host = ms_main_pool(builder->core, NULL, MS_CPU);
    compare(builder, first, list);
    if (host && !ms_pools_alike(host, first))
        compare(builder, host, list);
    return list;
}

static void add_difference(json_t *entries, const json_t *comparison)
{
    const json_t *outlier = json_object_get(comparison, "differs");
    uint64_t median = ms_count_at(comparison, "median_bytes");
    uint64_t bytes = ms_count_at(outlier, "bytes");
    uint64_t step = ms_count_at(comparison, "step");
    uint64_t equal_step = ms_count_at(comparison, "equal_step");
    const char *site = ms_text_at(outlier, "site");
    char *verb = step ? ms_format("ends step %" PRIu64 " at", step) : ms_format("peaks");
    char *text =
        ms_format("In %s, %s %s %s %s the median of %s: it holds %s %s %s %s.",
                  ms_text_at(comparison, "pool"), ms_text_at(outlier, "name"), verb,
                  MS_BYTES(bytes > median ? bytes - median : median - bytes),
                  bytes > median ? "above" : "below", MS_BYTES(median),
                  MS_BYTES(ms_count_at(outlier, "site_bytes")), bytes > median ? "more" : "less",
                  json_is_true(json_object_get(outlier, "has_stack")) ? "at" : "in", site);
    if (equal_step)
        ms_append(&text, " ",
                  "This is temporary: all ranks hold the same at the end of step %" PRIu64 ".",
                  equal_step);
    json_object_set_new(ms_entry_add(entries, equal_step ? "info" : "advice", text), "lead",
                        json_string(site));
    free(verb);
}

/* Then the ranks differ, however little that shows so far. */
static bool only_some_ranks_leak(const struct ms_builder *builder)
{
    for (const struct ms_group *group = builder->groups;
         group < builder->groups + builder->group_count; group++)
        if (ms_answers_topic(group->worst, MS_TOPIC_GROWTH) &&
            group->worst->finding->severity == MS_PROBLEM &&
            group->processes.count < builder->rank_count)
            return true;
    return false;
}

void ms_answer_ranks(struct ms_builder *builder, json_t *entries)
{
    const json_t *all = json_object_get(builder->report, "ranks");
    const json_t *comparison;
    ms_add_foreign_uses(builder, entries);
    for (size_t at = 0; (comparison = json_array_get(all, at)); at++)
        if (json_is_object(json_object_get(comparison, "differs")))
            add_difference(entries, comparison);
    if (json_array_size(entries) || !builder->traced || !(comparison = json_array_get(all, 0)))
        return;
    if (only_some_ranks_leak(builder))
        ms_entry_add(
            entries, "advice",
            ms_format("The ranks hold about the same so far, but only some of them leak."));
    else
        ms_entry_add(entries, "good",
                     ms_format("None of the %s %ss differs: %s peaks at about %s in each.",
                               ms_count_text(ms_count_at(comparison, "count")).text,
                               ms_text_at(comparison, "unit"), ms_text_at(comparison, "pool"),
                               MS_BYTES(ms_count_at(comparison, "median_bytes"))));
}
