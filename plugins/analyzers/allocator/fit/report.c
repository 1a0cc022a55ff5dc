/* SPDX-License-Identifier: Apache-2.0 */
/* The answer of `memscope fit`, as a finding and as text. */
#include "fit.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#define SHOWN_LINES 8
#define LISTED_LINES 50
#define NOTABLE_SHARE 0.005 /* of the peak */

static char *peak_text(const struct fit *fit, const struct forecast *forecast)
{
    char *text = ms_format("tensors peak at %s", BYTES(forecast->peak_bytes));
    if (fit->modelled)
        ms_append(&text, forecast->outside ? ", " : " and ", "the pool reserves %s",
                  BYTES(forecast->outcome.peak_reserved));
    if (forecast->outcome.retries)
        ms_append(&text, " ", "with %s", retries_text(forecast->outcome.retries).text);
    if (forecast->outside)
        ms_append(&text, ", ", "and %s lies outside the pool", BYTES(forecast->outside));
    return text;
}

static double share_of(const struct forecast *forecast, enum growth_quality quality)
{
    return (double)forecast->by_quality[quality] / (double)most(forecast->peak_used, 1);
}

/* Blocks that are taken too small may miss the peak at one N, and still make the true one. */
static double highest_share(const struct fit *fit, enum growth_quality quality)
{
    double asked = share_of(&fit->asked, quality), largest = share_of(&fit->largest, quality);
    return asked > largest ? asked : largest;
}

static bool is_guess(const struct fit *fit)
{
    return highest_share(fit, GROWTH_IRREGULAR) >= NOTABLE_SHARE ||
           highest_share(fit, GROWTH_GUESSED) >= NOTABLE_SHARE;
}

static bool is_too_low(const struct fit *fit)
{
    return highest_share(fit, GROWTH_NEEDS_THIRD_RUN) >= NOTABLE_SHARE;
}

static const char *fits_text(const struct fit *fit)
{
    if (!fit->asked.fits)
        return is_guess(fit) ? "probably does not fit" : "does not fit";
    return is_guess(fit) || is_too_low(fit) ? "may fit" : "fits";
}

static char *message_of(const struct fit *fit, size_t pool_count)
{
    const struct pool_log *log = fit->scaling.runs->log;
    char *peak = peak_text(fit, &fit->largest),
         *place = ms_format("%s", ms_device_text(log->device).text);
    if (pool_count > 1 && log->rank >= 0)
        ms_append(&place, " ", "of rank %d", log->rank);
    if (pool_count > 1)
        ms_append(&place, ", ", "the fullest of %zu,", pool_count);
    const char *bound = is_too_low(fit) ? "at most " : is_guess(fit) ? "about " : "";
    char *text = fit->largest.fits
                     ? ms_format("The largest N that fits in %s on %s is %s%" PRIu64 ". There, %s.",
                                 BYTES(fit->capacity), place, bound, fit->largest.n, peak)
                     : ms_format("Not even N = 1 fits in %s on %s. There, %s.",
                                 BYTES(fit->capacity), place, peak);
    free(peak);
    free(place);
    if (fit->asked.n) {
        peak = peak_text(fit, &fit->asked);
        ms_append(&text, "\n", "N = %" PRIu64 " %s: %s.", fit->asked.n, fits_text(fit), peak);
        free(peak);
    }
    return text;
}

static char *remedy_of(const struct fit *fit)
{
    if (fit->largest_expandable <= (fit->largest.fits ? fit->largest.n : 0))
        return NULL;
    return ms_format("With expandable_segments:True in %s, it is %" PRIu64 ".",
                     setting_variable(vendor_of(fit->scaling.runs->log)), fit->largest_expandable);
}

static char *limits_of(const struct fit *fit)
{
    static const char *const doubts[] = {
        [GROWTH_NEEDS_THIRD_RUN] =
            "grow faster than N, so the true peak is higher. Give a third run",
        [GROWTH_IRREGULAR] = "shrink or level off, and their size is a guess",
        [GROWTH_GUESSED] = "are in the largest run alone. They are taken to grow with N",
    };
    const struct pool_log *log = fit->scaling.runs->log;
    char *text = fit->scaling.unaligned
                     ? ms_format("%s of %s requests have no match in the other runs.",
                                 ms_count_text(fit->scaling.unaligned).text,
                                 ms_count_text(log->requests).text)
                     : ms_format("All %s requests were matched between the runs.",
                                 ms_count_text(log->requests).text);
    for (enum growth_quality quality = GROWTH_EXACT + 1; quality < MS_COUNT(doubts); quality++)
        if (highest_share(fit, quality) >= NOTABLE_SHARE)
            ms_append(&text, "\n", "Blocks that make up to %.1f%% of the peak %s.",
                      100 * highest_share(fit, quality), doubts[quality]);
    if (!fit->modelled) {
        ms_append(&text, "\n", "On the host, only tensors are counted.");
        return text;
    }
    char *check = fit->check.refusal
                      ? ms_format("The reserved figures are unchecked: %s.", fit->check.refusal)
                      : check_text(&fit->check);
    ms_append(&text, "\n", "%s", check);
    free(check);
    if (!has_true_sizes(log))
        ms_append(&text, "\n",
                  "The runs have only the rounded sizes of blocks, so expect a larger error.");
    if (!log->outside)
        ms_append(&text, "\n",
                  "The runs show nothing outside the pool. Take the memory of the "
                  "runtime off the capacity.");
    return text;
}

static void print_lines(const struct forecast *forecast)
{
    print_line(ms_format("\nWhat grows, at the peak for N = %" PRIu64 ":\n  %10s  %10s",
                         forecast->n, "Size", "Next N adds"));
    for (size_t i = 0; i < least(forecast->lines.count, SHOWN_LINES); i++) {
        const struct line_growth *line = &forecast->lines.items[i];
        print_line(ms_format("  %10s  %11s  %s%s", BYTES(line->bytes), BYTES(line->per_step),
                             line->line->text, line->squared ? ", with the square of N" : ""));
    }
    if (forecast->lines.count > SHOWN_LINES)
        print_line(ms_format("  and %zu more", forecast->lines.count - SHOWN_LINES));
    print_line(ms_format("%s", ""));
}

static char *lines_json(const struct forecast *forecast)
{
    json_t *list = json_array();
    for (size_t i = 0; i < least(forecast->lines.count, LISTED_LINES); i++) {
        const struct line_growth *line = &forecast->lines.items[i];
        json_array_append_new(list,
                              json_pack("{ss sI sI si}", "name", line->line->text, "bytes",
                                        (json_int_t)line->bytes, "next_bytes",
                                        (json_int_t)line->per_step, "power", 1 + line->squared));
    }
    char *text = json_dumps(list, JSON_COMPACT);
    json_decref(list);
    return text;
}

static void add_figures(struct details *details, const struct fit *fit,
                        const struct forecast *forecast)
{
    detail_integer(details, "largest", fit->largest.fits ? fit->largest.n : 0);
    detail_integer(details, "capacity_bytes", fit->capacity);
    detail_integer(details, "n", forecast->n);
    detail_integer(details, "fits", forecast->fits);
    detail_integer(details, "peak_bytes", forecast->peak_bytes);
    detail_integer(details, "peak_requested_bytes", forecast->peak_used);
    detail_integer(details, "unaligned_requests", fit->scaling.unaligned);
    detail_integer(details, "uncertain_bytes",
                   forecast->peak_used - forecast->by_quality[GROWTH_EXACT]);
    if (!fit->modelled)
        return;
    detail_text(details, "setting", fit->setting);
    detail_integer(details, "peak_reserved_bytes", forecast->outcome.peak_reserved);
    detail_integer(details, "outside_pool_bytes", forecast->outside);
    detail_integer(details, "retries", forecast->outcome.retries);
    if (fit->largest_expandable)
        detail_integer(details, "largest_with_expandable_segments", fit->largest_expandable);
}

void fit_publish(ms_instance *self, const struct fit *fit, size_t pool_count, bool print)
{
    static const ms_chart chart = {"lines", MS_CHART_TREE, "What grows"};
    const struct forecast *forecast = fit->asked.n ? &fit->asked : &fit->largest;
    char *message = message_of(fit, pool_count), *remedy = remedy_of(fit);
    char *limits = limits_of(fit), *lines = lines_json(forecast);
    if (print) {
        print_line(ms_format("%s%s%s", message, remedy ? "\n" : "", remedy ? remedy : ""));
        print_lines(forecast);
        print_line(ms_format("%s\n", limits));
    }
    struct details details = {0};
    add_figures(&details, fit, forecast);
    detail_text(&details, "limits", join_lines(limits));
    detail_json(&details, "lines", lines);
    report_with(self,
                (ms_finding){.kind = "fit",
                             .message = join_lines(message),
                             .device = fit->scaling.runs->log->device,
                             .bytes = forecast->peak_bytes,
                             .remedy = remedy,
                             .charts = &chart,
                             .chart_count = 1},
                &details);
    free(message);
    free(remedy);
    free(limits);
    free(lines);
}
