/* SPDX-License-Identifier: Apache-2.0 */
/* Sets the peaks of the ranks side by side, and finds the rank and the line that differ. */
#include "report/figures.h"

#include <stdlib.h>

#define MAX_COLUMNS 4
#define MAX_ROWS 1024
#define TOLERANCE 50 /* peaks within this fraction of the median are alike */

struct comparison {
    struct ms_tally *tally;
    const ms_pool **pools; /* one for each rank, the highest peak first */
    size_t count;
    bool by_rank;
    const ms_pool *median;
    const ms_pool *odd; /* or NULL */
    struct ms_line columns[MAX_COLUMNS];
    size_t column_count;
};

/* Workers share the rank of their parent, so the highest peak stands for a rank. */
static void gather(const struct ms_figures *figures, const ms_pool *like, struct comparison *c)
{
    ms_map ranks = {0};
    c->count = 0;
    for (size_t at = 0; at < figures->pool_count; at++) {
        const ms_pool *pool = figures->pools[at];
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
static struct ms_line widest_gap(struct ms_tally *tally, const ms_pool *high, const ms_pool *low)
{
    ms_map held = {0};
    ms_tally_peak(tally, low);
    for (size_t at = 0; at < tally->line_count; at++)
        ms_map_put(&held, tally->lines[at].key, (void *)(uintptr_t)tally->lines[at].bytes);
    ms_tally_peak(tally, high);
    struct ms_line widest = {0};
    for (size_t at = 0; at < tally->line_count; at++) {
        struct ms_line line = tally->lines[at];
        uint64_t base = (uintptr_t)ms_map_get(&held, line.key);
        line.bytes = line.bytes > base ? line.bytes - base : 0;
        if (line.bytes > widest.bytes)
            widest = line;
    }
    ms_map_free(&held, NULL);
    return widest;
}

static void choose_columns(struct comparison *c)
{
    if (c->odd) {
        bool above = c->odd == c->pools[0];
        c->columns[c->column_count++] =
            widest_gap(c->tally, above ? c->odd : c->median, above ? c->median : c->odd);
    }
    ms_tally_peak(c->tally, c->pools[0]);
    for (size_t at = 0; at < c->tally->line_count && c->column_count < MAX_COLUMNS; at++)
        if (!c->odd || c->tally->lines[at].key != c->columns[0].key)
            c->columns[c->column_count++] = c->tally->lines[at];
}

static json_t *name_json(const struct comparison *c, const ms_pool *pool)
{
    ms_short_text process = ms_process_text(pool->process);
    return c->by_rank ? json_string(process.text)
                      : json_sprintf("%s of %s", ms_device_text(pool->device).text, process.text);
}

static json_t *row_json(const struct comparison *c, const ms_pool *pool)
{
    ms_tally_peak(c->tally, pool);
    json_t *cells = json_array();
    for (size_t at = 0; at < c->column_count; at++)
        json_array_append_new(cells, ms_json_count(ms_tally_bytes(c->tally, c->columns[at].key)));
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
    return json_pack("{so so so so}", "name", name_json(c, c->odd), "peak_bytes",
                     ms_json_count(c->odd->peak_bytes), "site",
                     ms_json_text(ms_line_text(&c->columns[0])), "site_bytes",
                     ms_json_count(c->columns[0].bytes));
}

static json_t *comparison_json(struct comparison *c)
{
    c->median = c->pools[c->count / 2];
    c->odd = furthest_from_median(c);
    choose_columns(c);
    json_t *sites = json_array();
    for (size_t at = 0; at < c->column_count; at++)
        json_array_append_new(sites, ms_json_text(ms_line_text(&c->columns[at])));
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

static void compare(struct ms_figures *figures, const ms_pool *like, json_t *list)
{
    struct comparison c = {&figures->tally, ms_alloc(figures->pool_count, sizeof(void *)),
                           .by_rank = true};
    gather(figures, like, &c);
    /* A dump names no ranks, and one process may drive several devices. */
    if (c.count < 2 && MS_DEVICE_TYPE(like->device) > MS_DEVICE_CPU) {
        c.by_rank = false;
        gather(figures, like, &c);
    }
    if (c.count >= 2)
        json_array_append_new(list, comparison_json(&c));
    figures->odd_pool = figures->odd_pool ?: c.odd;
    free(c.pools);
}

json_t *ms_ranks_json(struct ms_figures *figures)
{
    json_t *list = json_array();
    const ms_pool *main = figures->main_pool;
    if (!main)
        return list;
    compare(figures, main, list);
    const ms_pool *host = ms_leading_pool(figures, MS_DEVICE_CPU);
    if (host && MS_DEVICE_TYPE(main->device) != MS_DEVICE_CPU)
        compare(figures, host, list);
    return list;
}
