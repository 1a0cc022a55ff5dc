/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the accounts of a device into findings, in which every byte appears once. */
#include "decompose.h"

#include <stdlib.h>
#include <string.h>

struct row {
    const ms_name *owner;
    const ms_pool *pool;
    struct amount peak;
    struct amount end;
    uint64_t at_pool_peak;
    const struct account *account;
};

struct table {
    ms_instance *self;
    const ms_process *process;
    const struct device_usage *usage;
    MS_ARRAY(struct row) rows;
    uint64_t peak_bytes;
};

static void add_row(struct table *table, const ms_name *owner, const struct account *account)
{
    uint64_t serial = table->usage->peak_serial;
    struct amount live = account->live;
    bool is_cache = account == &account->in_pool->cache;
    *MS_ARRAY_PUSH(table->rows) =
        (struct row){owner,
                     account->in_pool->pool,
                     {ms_peak_share_get(&account->peak_bytes, serial, live.bytes),
                      ms_peak_share_get(&account->peak_blocks, serial, live.blocks)},
                     live,
                     is_cache ? 0
                              : ms_peak_share_get(&account->pool_peak_bytes,
                                                  account->in_pool->peak_serial, live.bytes),
                     account};
}

/* Nested blocks take their bytes out of the blocks that they lie in, as far as those reach. */
static void subtract_nested(struct amount *nested, struct amount *outer)
{
    nested->bytes = least(nested->bytes, outer->bytes);
    outer->bytes -= nested->bytes;
}

static void subtract_nested_rows(struct table *table)
{
    ms_map rows = {0};
    struct row *end = table->rows.items + table->rows.count;
    for (struct row *row = table->rows.items; row < end; row++)
        ms_map_put(&rows, (uintptr_t)row->account, row);
    for (struct row *row = table->rows.items; row < end; row++) {
        struct row *outer = ms_map_get(&rows, (uintptr_t)row->account->container);
        if (outer) {
            subtract_nested(&row->peak, &outer->peak);
            subtract_nested(&row->end, &outer->end);
        }
    }
    ms_map_free(&rows, NULL);
}

uint64_t untraced_at_peak(const struct device_usage *usage)
{
    return usage->sample_serial == usage->peak_serial ? usage->untraced_at_peak : usage->untraced;
}

static void gather(struct table *table, const struct device_usage *usage)
{
    for (struct account *account = usage->accounts; account; account = account->next)
        add_row(table, owner_label(table->self, account)->value, account);
    for (const struct pool_usage *in_pool = usage->pools; in_pool; in_pool = in_pool->next) {
        char *owner = ms_format("%s@cached", in_pool->pool->allocator->name->text);
        add_row(table, intern_and_free(table->self, owner), &in_pool->cache);
    }
    if (table->rows.count)
        subtract_nested_rows(table);
    struct row untraced = {ms_intern(table->self, MS_OWNER_UNTRACED),
                           .peak.bytes = untraced_at_peak(usage), .end.bytes = usage->untraced};
    *MS_ARRAY_PUSH(table->rows) = untraced;
}

static void add_to_row(struct row *into, const struct row *row)
{
    into->peak.bytes += row->peak.bytes;
    into->peak.blocks += row->peak.blocks;
    into->at_pool_peak += row->at_pool_peak;
    into->end.bytes += row->end.bytes;
    into->end.blocks += row->end.blocks;
}

static int by_owner(const void *left, const void *right)
{
    return strcmp(((const struct row *)left)->owner->text,
                  ((const struct row *)right)->owner->text);
}

static int largest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return MS_ORDER(b->peak.bytes, a->peak.bytes) ?: MS_ORDER(b->end.bytes, a->end.bytes) ?: by_owner(a, b);
}

static void merge_equal_owners(struct table *table)
{
    MS_ARRAY_SORT(table->rows, by_owner);
    struct row *rows = table->rows.items;
    size_t count = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        if (!rows[i].peak.bytes && !rows[i].end.bytes && !rows[i].at_pool_peak)
            continue;
        table->peak_bytes += rows[i].peak.bytes;
        if (count && rows[count - 1].owner == rows[i].owner)
            add_to_row(&rows[count - 1], &rows[i]);
        else
            rows[count++] = rows[i];
    }
    table->rows.count = count;
}

/* A sampled heap has no owners of its own, and a leak in it is not unexplained. */
static const char *untraced_text(const struct table *table)
{
    for (const ms_pool *pool = table->process->pools; pool; pool = pool->next)
        if (pool->sampled && pool->device == table->usage->device)
            return "The sampled heap, with all other memory that has no owner,";
    return "Memory that no traced block explains";
}

static void report_row(const struct table *table, const struct row *row)
{
    const struct device_usage *usage = table->usage;
    bool untraced = !row->pool && !strcmp(row->owner->text, MS_OWNER_UNTRACED);
    char *message =
        ms_format("%s holds %s (%.0f%%) at the peak of %s, and %s %s.",
                  untraced ? untraced_text(table) : row->owner->text, BYTES(row->peak.bytes),
                  100.0 * (double)row->peak.bytes / (double)most(table->peak_bytes, 1),
                  ms_device_text(usage->device).text, BYTES(row->end.bytes),
                  table->process->end_time ? "at the end" : "now");
    struct details details = {0};
    detail_text(&details, "owner", row->owner->text);
    detail_integer(&details, MS_OWNER_END_BYTES, row->end.bytes);
    detail_integer(&details, "end_blocks", row->end.blocks);
    detail_integer(&details, "bytes_at_pool_peak", row->at_pool_peak);
    detail_integer(&details, "device_peak_bytes", table->peak_bytes);
    detail_integer(&details, "peak_step", usage->peak_step);
    const ms_device_totals *device = ms_device_totals_of(table->process, usage->device);
    if (device && device->total_bytes)
        detail_integer(&details, "device_total_bytes", device->total_bytes);
    report_with(table->self,
                (ms_finding){.kind = "owner",
                             .severity = MS_INFO,
                             .message = message,
                             .process = table->process,
                             .pool = row->pool,
                             .device = usage->device,
                             .blocks = row->peak.blocks,
                             .bytes = row->peak.bytes,
                             .time = usage->peak_time,
                             .subject = row->owner->text},
                &details);
    free(message);
}

void report_owners(const struct decompose *d, const ms_process *process,
                   const struct device_usage *usage)
{
    struct table table = {d->self, process, usage};
    gather(&table, usage);
    merge_equal_owners(&table);
    MS_ARRAY_SORT(table.rows, largest_first);
    struct row rest = {ms_intern(d->self, "other")};
    for (size_t i = 0; i < table.rows.count; i++) {
        if (i < (size_t)d->top)
            report_row(&table, &table.rows.items[i]);
        else
            add_to_row(&rest, &table.rows.items[i]);
    }
    if (table.rows.count > (size_t)d->top)
        report_row(&table, &rest);
    free(table.rows.items);
}
