/* SPDX-License-Identifier: Apache-2.0 */
/* A loaded dump: its order, its faults, and which other dumps it belongs with. */
#include "dump.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* The times of fewer rows may all end in zeros by chance, or because they were written by hand. */
#define MIN_ROWS_TO_SEE_ROUNDING 20

void dump_damage(struct dump *dump, const char *format, ...)
{
    if (dump->damaged++)
        return;
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    dump->first_damage = ms_format("%s, %s %zu: %s", dump->path, dump->unit, dump->place, cause);
}

void dump_report(const struct dump *dump)
{
    if (dump->damaged) {
        char *text = dump->damaged == 1
                         ? ms_format("%s", dump->first_damage)
                         : ms_format("%s (the first of %zu damaged rows%s)", dump->first_damage,
                                     dump->damaged,
                                     dump->abandoned ? ", after which the rest was not read" : "");
        ms_publish(dump->self, &(ms_event){.kind = MS_LOSS, .size = dump->damaged, .text = text});
        free(text);
    }
    if (dump->unknown_pool)
        ms_notice(dump->self, NULL, "unknown_pool", "%s", dump->unknown_pool);
    if (dump->rounded_times ||
        (dump->rows.count >= MIN_ROWS_TO_SEE_ROUNDING && dump->whole_times >= dump->rows.count))
        ms_notice(dump->self, NULL, "rounded_times",
                  "%s: its timestamps have lost digits, as in a spreadsheet. Rows with equal times "
                  "were ordered by ID, so sizes are right, but times and rates may not be",
                  dump->path);
}

/* What happened during a stop is all stamped with one time, and addresses may have been reused. */
int row_compare(const struct row *a, const struct row *b)
{
    if (a->time != b->time)
        return MS_ORDER(a->time, b->time);
    if ((a->kind == ROW_SHADOW_FREE) != (b->kind == ROW_SHADOW_FREE))
        return a->kind == ROW_SHADOW_FREE ? -1 : 1;
    if (a->order != b->order)
        return MS_ORDER(a->order, b->order);
    return a->pid != b->pid ? MS_ORDER(a->pid, b->pid) : MS_ORDER(a->kind, b->kind);
}

static int compare_rows(const void *a, const void *b)
{
    return row_compare(a, b);
}

void dump_sort(struct dump *dump)
{
    bool sorted = true;
    for (size_t i = 0; i < dump->rows.count; i++) {
        const struct row *row = &dump->rows.items[i];
        sorted &= !i || row_compare(row - 1, row) <= 0;
        if (row->device)
            ms_map_put(&dump->devices, row->device, (void *)(uintptr_t)row->device);
        else if (!dump->first_shared.time || row_compare(row, &dump->first_shared) < 0)
            dump->first_shared = *row;
    }
    if (!sorted)
        MS_ARRAY_SORT(dump->rows, compare_rows);
}

/* msMemScope writes a file for each device, and copies the rows that have none into each. */
bool dump_same_job(const struct dump *one, const struct dump *other)
{
    if (one->host || !one->first_shared.time ||
        row_compare(&one->first_shared, &other->first_shared))
        return false;
    size_t cursor = 0;
    for (void *device; (device = ms_map_next(&one->devices, &cursor));)
        if (ms_map_get(&other->devices, (uintptr_t)device))
            return false;
    return true;
}

void dump_free(struct dump *dump)
{
    for (size_t i = 0; i < dump->rows.count; i++)
        row_free(&dump->rows.items[i]);
    if (dump->job)
        job_close(dump->job);
    free(dump->real_path);
    free(dump->rows.items);
    free(dump->first_damage);
    free(dump->unknown_pool);
    ms_map_free(&dump->stacks, NULL);
    ms_map_free(&dump->frames, NULL);
    ms_map_free(&dump->devices, NULL);
    free(dump);
}
