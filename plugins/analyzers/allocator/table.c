/* SPDX-License-Identifier: Apache-2.0 */
/* Prints a study for `memscope whatif`. */
#include "predict.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SETTING, PEAK, CAPACITY, RETRIES, FITS, COLUMNS };

struct row {
    char *cells[COLUMNS];
};

/* In MiB, since settings often differ by less than a tenth of a GiB. */
static char *range_cell(struct range range)
{
    uint64_t low = (range.low + MIB - 1) / MIB, high = (range.high + MIB - 1) / MIB;
    if (low == high)
        return ms_format("%s MiB", ms_count_text(high).text);
    return ms_format("%s to %s MiB", ms_count_text(low).text, ms_count_text(high).text);
}

static char *fits_cell(const struct study *study, const struct prediction *prediction)
{
    static const char *const answers[] = {"unknown", "no", "probably not", "probably", "yes"};
    char *text = ms_format("%s", is_room_known(study) ? answers[prediction->fits] : "");
    if (prediction->fits >= FITS_LIKELY && prediction->retries)
        ms_append(&text, ", ", "with %s", retries_text(prediction->retries).text);
    return text;
}

static struct row row_of(const struct study *study, const struct prediction *prediction)
{
    return (struct row){{
        ms_format("%s%s%s", prediction->setting, prediction->confirmed ? "" : " *",
                  prediction->recorded ? " (this run)" : ""),
        range_cell(prediction->peak),
        range_cell(prediction->capacity),
        ms_format("%s", ms_count_text(prediction->tight_retries).text),
        fits_cell(study, prediction),
    }};
}

static void print_table(const struct study *study)
{
    size_t count = study->predictions.count + 1;
    struct row *rows = ms_alloc(count, sizeof *rows);
    rows[0] =
        (struct row){{ms_format("Setting"), ms_format("Reserved peak"),
                      ms_format("Smallest device"), ms_format("Retries on it"),
                      study->capacity ? ms_format("Fits %s", BYTES(study->capacity))
                                      : ms_format("%s", study->models_failure ? "Passes" : "")}};
    int widths[COLUMNS] = {0};
    for (size_t i = 0; i < count; i++) {
        if (i)
            rows[i] = row_of(study, &study->predictions.items[i - 1]);
        for (int column = 0; column < COLUMNS; column++)
            widths[column] = (int)most((size_t)widths[column], strlen(rows[i].cells[column]));
    }
    for (size_t i = 0; i < count; i++) {
        char **cells = rows[i].cells;
        print_line(ms_format("  %-*s  %*s  %*s  %*s%s%s", widths[SETTING], cells[SETTING],
                             widths[PEAK], cells[PEAK], widths[CAPACITY], cells[CAPACITY],
                             widths[RETRIES], cells[RETRIES], *cells[FITS] ? "  " : "",
                             cells[FITS]));
        for (int column = 0; column < COLUMNS; column++)
            free(cells[column]);
    }
    free(rows);
}

void print_line(char *text)
{
    for (const char *at = text; *at; at++)
        putchar(((unsigned char)*at < ' ' && *at != '\n') || *at == '\x7f' ? '?' : *at);
    putchar('\n');
    free(text);
}

char *join_lines(char *text)
{
    for (char *end = text; (end = strchr(end, '\n'));)
        *end = ' ';
    return text;
}

void study_print(const struct study *study, bool recommends)
{
    const ms_pool *pool = study->log->pool;
    char *title =
        ms_format("%s on %s", pool->allocator->name->text, ms_device_text(pool->device).text);
    if (pool->process->rank >= 0)
        ms_append(&title, ", ", "rank %d", pool->process->rank);
    ms_append(&title, ": ", "%s requests, and at most %s in use.",
              ms_count_text(study->log->requests).text, BYTES(pool->peak_bytes));
    print_line(title);
    if (study->check.refusal) {
        print_line(ms_format("No prediction: %s.\n", study->check.refusal));
        return;
    }
    print_line(check_text(&study->check));
    putchar('\n');
    print_table(study);
    bool confirmed = true;
    for (size_t i = 0; i < study->predictions.count; i++)
        confirmed &= study->predictions.items[i].confirmed;
    puts(confirmed ? "" : "  * follows rules that no real trace has confirmed\n");
    print_line(limits_text(study));
    const struct prediction *subject =
        study->predictions.count == 1 ? study->predictions.items : study->best;
    if (recommends || subject) {
        putchar('\n');
        print_line(recommends ? verdict_text(study) : prediction_text(study, subject));
    }
    if (subject && !subject->recorded) {
        char *line = paste_text(study, subject);
        print_line(ms_format("  %s", line));
        free(line);
    }
    putchar('\n');
}
