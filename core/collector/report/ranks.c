/* SPDX-License-Identifier: Apache-2.0 */
/* Sets the peaks of the ranks side by side, and finds the rank and the line that differ. */
#include "report/builder.h"

#include <stdlib.h>

#define MAX_COLUMNS 4
#define MAX_ROWS 1024
#define TOLERANCE 50 /* peaks within this fraction of the median are alike */

struct comparison {
    struct ms_wrapper wrapper; /* that of the highest peak, for all */
    const ms_pool **pools;     /* one for each rank, the highest peak first */
    size_t count;
    bool by_rank;
    const ms_pool *median;
    const ms_pool *odd; /* or NULL */
    struct ms_line columns[MAX_COLUMNS];
    size_t column_count;
};

/* Workers share the rank of their parent, so the highest peak stands for a rank. */
static void gather(const struct ms_builder *builder, const ms_pool *like, struct comparison *c)
{
    ms_map ranks = {0};
    c->count = 0;
    for (size_t at = 0; at < builder->pool_count; at++) {
        const ms_pool *pool = builder->pools[at];
        int32_t rank = pool->process->rank;
        if (!ms_pools_alike(pool, like) ||
            (c->by_rank && (rank < 0 || ms_map_get(&ranks, (uint64_t)rank))))
            continue;
        ms_map_put(&ranks, (uint64_t)rank, pool);
        c->pools[c->count++] = pool;
    }
    ms_map_free(&ranks, NULL);
}

static const ms_pool *furthest_from_median(const struct comparison *c)
{
    const ms_pool *lowest = c->pools[c->count - 1];
    uint64_t above = c->pools[0]->peak_bytes - c->median->peak_bytes;
    uint64_t below = c->median->peak_bytes - lowest->peak_bytes;
    if ((above > below ? above : below) <= c->median->peak_bytes / TOLERANCE)
        return NULL;
    return above >= below ? c->pools[0] : lowest;
}

/* The line at which `high` holds the most beyond `low`; its bytes are that excess. */
static struct ms_line widest_gap(const struct comparison *c, const ms_pool *high,
                                 const ms_pool *low)
{
    struct ms_peak_lines *lower = ms_peak_lines_under(low, c->wrapper);
    struct ms_peak_lines *higher = ms_peak_lines_under(high, c->wrapper);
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
    const struct ms_peak_lines *peak = ms_peak_lines(c->pools[0]);
    c->wrapper = peak->wrapper;
    if (c->odd) {
        bool above = c->odd == c->pools[0];
        c->columns[c->column_count++] =
            widest_gap(c, above ? c->odd : c->median, above ? c->median : c->odd);
    }
    for (size_t at = 0; at < peak->lines.count && c->column_count < MAX_COLUMNS; at++)
        if (!c->odd || peak->lines.items[at].key != c->columns[0].key)
            c->columns[c->column_count++] = peak->lines.items[at];
}

static json_t *name_json(const struct comparison *c, const ms_pool *pool)
{
    ms_short_text process = ms_process_text(pool->process);
    return c->by_rank ? json_string(process.text)
                      : json_sprintf("%s of %s", ms_device_text(pool->device).text, process.text);
}

static json_t *row_json(const struct comparison *c, const ms_pool *pool)
{
    struct ms_peak_lines *peak = ms_peak_lines_under(pool, c->wrapper);
    json_t *cells = json_array();
    for (size_t at = 0; at < c->column_count; at++)
        json_array_append_new(cells, ms_json_count(ms_peak_lines_bytes(peak, c->columns[at].key)));
    ms_peak_lines_free(peak);
    return ms_json_with(ms_about_pool(pool),
                        json_pack("{so so so so so}", "name", name_json(c, pool), "steps",
                                  ms_json_count(pool->process->steps), "peak_bytes",
                                  ms_json_count(pool->peak_bytes), "live_bytes",
                                  ms_json_count(pool->live_bytes), "site_bytes", cells));
}

static json_t *odd_json(const struct comparison *c)
{
    if (!c->odd)
        return json_null();
    return json_pack("{so sb so so so}", "name", name_json(c, c->odd), "has_stack",
                     c->columns[0].lead != NULL, "peak_bytes", ms_json_count(c->odd->peak_bytes),
                     "site", ms_json_text(ms_line_name(&c->columns[0])), "site_bytes",
                     ms_json_count(c->columns[0].bytes));
}

static json_t *comparison_json(struct comparison *c)
{
    c->median = c->pools[c->count / 2];
    c->odd = furthest_from_median(c);
    choose_columns(c);
    json_t *sites = json_array();
    for (size_t at = 0; at < c->column_count; at++)
        json_array_append_new(sites, ms_json_text(ms_line_name(&c->columns[at])));
    json_t *rows = json_array();
    for (size_t at = 0; at < c->count; at++) {
        if (at < MAX_ROWS || c->pools[at] == c->odd)
            json_array_append_new(rows, row_json(c, c->pools[at]));
    }
    return json_pack("{ss ss so so so so so}", "pool", c->median->allocator->name->text, "unit",
                     c->by_rank ? "rank" : "device", "count", ms_json_count(c->count),
                     "median_bytes", ms_json_count(c->median->peak_bytes), "differs", odd_json(c),
                     "sites", sites, "rows", rows);
}

static void compare(struct ms_builder *builder, const ms_pool *like, json_t *list)
{
    struct comparison c = {.pools = ms_alloc(builder->pool_count, sizeof(void *)), .by_rank = true};
    gather(builder, like, &c);
    /* A dump names no ranks, and one process may drive several devices. */
    if (c.count < 2 && MS_DEVICE_TYPE(like->device) > MS_DEVICE_CPU) {
        c.by_rank = false;
        gather(builder, like, &c);
    }
    if (c.count >= 2)
        json_array_append_new(list, comparison_json(&c));
    builder->odd_pool = builder->odd_pool ?: c.odd;
    free(c.pools);
}

json_t *ms_ranks_json(struct ms_builder *builder)
{
    json_t *list = json_array();
    const ms_pool *main = builder->main_pool;
    if (!main)
        return list;
    compare(builder, main, list);
    const ms_pool *host = ms_main_pool(builder->core, NULL, MS_CPU);
    if (host && MS_DEVICE_TYPE(main->device) != MS_DEVICE_CPU)
        compare(builder, host, list);
    return list;
}

static void add_difference(json_t *entries, const json_t *comparison)
{
    const json_t *odd = json_object_get(comparison, "differs");
    uint64_t median = ms_count_at(comparison, "median_bytes");
    uint64_t peak = ms_count_at(odd, "peak_bytes");
    const char *site = ms_text_at(odd, "site");
    char *text = ms_format(
        "In %s, %s peaks %s %s the median of %s: it holds %s %s %s %s.",
        ms_text_at(comparison, "pool"), ms_text_at(odd, "name"),
        MS_BYTES(peak > median ? peak - median : median - peak), peak > median ? "above" : "below",
        MS_BYTES(median), MS_BYTES(ms_count_at(odd, "site_bytes")), peak > median ? "more" : "less",
        json_is_true(json_object_get(odd, "has_stack")) ? "at" : "in", site);
    json_object_set_new(ms_entry_add(entries, "advice", text), "lead", json_string(site));
}

void ms_answer_ranks(struct ms_builder *builder, json_t *entries)
{
    const json_t *all = json_object_get(builder->report, "ranks");
    const json_t *comparison;
    for (size_t at = 0; (comparison = json_array_get(all, at)); at++)
        if (json_is_object(json_object_get(comparison, "differs")))
            add_difference(entries, comparison);
    if (json_array_size(entries) || !builder->traced)
        return;
    if ((comparison = json_array_get(all, 0)))
        ms_entry_add(entries, "good",
                     ms_format("None of the %s %ss differs: %s peaks at about %s in each.",
                               ms_count_text(ms_count_at(comparison, "count")).text,
                               ms_text_at(comparison, "unit"), ms_text_at(comparison, "pool"),
                               MS_BYTES(ms_count_at(comparison, "median_bytes"))));
    else
        ms_entry_add(entries, "unknown", ms_format("There is no second rank to compare with."));
}
