/* SPDX-License-Identifier: Apache-2.0 */
/* Puts rows and holdings into words. */
#include "leak.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNNAMED_SCOPE "(anonymous namespace)::"

static ms_short_text rate_text(double rate)
{
    ms_short_text text = ms_bytes_text((uint64_t)(rate + 0.5));
    if (rate < 10)
        snprintf(text.text, sizeof text.text, "%.2g B", rate);
    return text;
}

/* The number of samples says nothing of the number of blocks. */
static void append_amount(char **text, const char *separator, const struct holding *held)
{
    if (held->estimated)
        ms_append(text, separator, "about %s, estimated from samples", BYTES(held->bytes));
    else
        ms_append(text, separator, "%s in %" PRIu64 " block%s", BYTES(held->bytes), held->blocks,
                  plural(held->blocks));
}

/* Without a C++ function's arguments, and without the tags of a Python extension. */
static char *native_text(const ms_frame *frame)
{
    const char *library = basename(frame->module->text);
    int length = (int)((strstr(library, ".cpython-") ?: strchr(library, 0)) - library);
    if (!frame->function)
        return ms_format("%.*s", length, library);
    const char *name = frame->function->text;
    for (const char *scope;
         (scope = strstr(name, UNNAMED_SCOPE)) && scope <= name + strcspn(name, "(<");)
        name = scope + strlen(UNNAMED_SCOPE);
    return ms_format("%.*s in %.*s", (int)strcspn(name, "(<"), name, length, library);
}

static char *message_of(const struct row *row, const char *native, struct forecast forecast)
{
    const struct growth *growth = &row->total;
    char *text = ms_format("%s blocks %s", row->pools, row->place);
    uint32_t unnamed = row->other_places - (row->second_place != NULL);
    if (row->second_place)
        ms_append(&text, unnamed ? ", " : " and ", "%s", row->second_place);
    if (unnamed)
        ms_append(&text, " and ", "%s %" PRIu32 " other %s%s", growth->held.stack ? "at" : "of",
                  unnamed, growth->held.stack ? "line" : "site", plural(unnamed));
    if (native)
        ms_append(&text, ", ", "made by %s,", native);
    if (growth->set_peak && !growth->is_leak) {
        if (growth->after_step)
            ms_append(&text, " ", "grew in a phase after step %" PRIu64, growth->after_step);
        else
            ms_append(&text, " ", "grew before the first step");
        ms_append(&text, " ", "and set the peak: %s%s", growth->held.estimated ? "about " : "",
                  BYTES(growth->held.bytes));
    } else {
        ms_append(&text, " ", "%s", growth->is_leak ? "leak" : growth->freed ? "grew" : "grow");
        if (growth->rate > 0)
            ms_append(&text, growth->is_leak ? " " : " by ", "%s a %s",
                      rate_text(growth->rate).text, growth->per_step ? "step" : "second");
        if (growth->after_step)
            ms_append(&text, " ", "in a phase after step %" PRIu64, growth->after_step);
        append_amount(&text, growth->freed && !growth->is_leak ? " to " : ": ", &growth->held);
    }
    if (growth->freed) {
        ms_append(&text, ", ", "%s",
                  growth->is_leak ? "freed only at the end" : "which the program then freed");
    } else if (!growth->is_leak && !trend_is_leak((struct trend){growth->held.rule}) &&
               growth->held.site && growth->held.rule != RULE_SETUP) {
        if (growth->decline_percent)
            ms_append(&text, "; ",
                      "the rate has fallen by %u%%, as when a cache fills or a loop slows down",
                      growth->decline_percent);
        ms_append(&text, "; ", "a longer run would show if that levels off");
    }
    append_forecast(&text, forecast);
    ms_append(&text, "", ".");
    return text;
}

static char *curve_json(const struct growth *growth)
{
    char *points = NULL;
    for (uint64_t at = 0; at < CURVE_POINTS; at++) {
        uint64_t end = growth->curve_end * (at + 1) / CURVE_POINTS;
        if (!growth->per_step)
            ms_append(&points, ",", "[%.6f,%" PRIu64 "]", (double)end / 1e9, growth->curve[at]);
        else if (end > growth->curve_end * at / CURVE_POINTS)
            ms_append(&points, ",", "[%" PRIu64 ",%" PRIu64 "]", end, growth->curve[at]);
    }
    char *json = ms_format("{\"unit\":\"%s\",\"points\":[%s]}",
                           growth->per_step ? "step" : "s of work", points ?: "");
    free(points);
    return json;
}

/* Adds what all kinds have in common to `finding`, and reports it. */
static void report_blocks(struct leak *leak, ms_finding finding, struct details *details,
                          const struct holding *held, const char *place)
{
    if (held->site || held->rule)
        detail_text(details, "rule", trend_rule_names[held->rule]);
    detail_text(details, "site", place);
    detail_integer(details, "sites", held->sites);
    if (held->estimated)
        detail_integer(details, "estimated", 1);
    finding.blocks = held->blocks;
    finding.bytes = held->bytes;
    finding.stack = held->stack;
    finding.subject = held->stack ? NULL : place;
    report_with(leak->self, finding, details);
}

static void add_holder(struct leak *leak, const struct holder *holder, bool freed, char **message,
                       struct details *details)
{
    if (!holder)
        return;
    char *phrase = holder_phrase(leak->self, holder);
    ms_append(message, " ", "They %s %s.", freed ? "were" : "are", phrase);
    holder_add_details(leak->self, holder, details);
    free(phrase);
}

/* The reader takes "the peak" for that of the main pool, which the digest shows. */
static const char *peak_text(ms_instance *self, const struct row *row)
{
    const ms_pool *pool = row->total.pool;
    if (pool->device != MS_CPU)
        return "the peak";
    bool only_main = ms_main_pool(self, pool->process, 0) == pool;
    for (size_t at = 0; at < row->sites.count; at++)
        only_main &= row->sites.items[at]->pool == pool;
    return only_main ? "the peak" : "the peak on the host";
}

/* The line to change is the one that stores the blocks, which may not be the one that made them. */
static char *remedy_of(ms_instance *self, const struct row *row, const ms_name *stored_at)
{
    const struct growth *growth = &row->total;
    if (!row->saving)
        return NULL;
    char *text = ms_format("Ending the %s %s", growth->is_leak ? "leak" : "growth", row->place);
    char *line = stored_at ? ms_format("(%s)", stored_at->text) : NULL;
    if (line && !strstr(row->place, line))
        ms_append(&text, ", ", "stored at %s,", stored_at->text);
    free(line);
    ms_append(&text, " ", "would lower %s by %s%s.", peak_text(self, row),
              growth->held.estimated ? "about " : "", BYTES(row->saving));
    return text;
}

/* The compiler's own tables hold what it keeps, so the edit is not at the holder. */
static const char *advice_on(ms_instance *self, const struct growth *growth,
                             const struct holder *holder)
{
    if (is_from_compiler(self, growth->held.stack))
        return "`torch.compile` compiles again and again, and keeps each graph. "
               "`TORCH_LOGS=recompiles` names the input that changes; keep it the same, or make "
               "it a tensor.";
    return holder ? holder_advice(self, holder) : NULL;
}

static void report_row(struct leak *leak, const struct row *row, struct forecast forecast)
{
    static const ms_chart chart = {"curve", MS_CHART_SERIES, "What it holds"};
    const struct growth *growth = &row->total;
    char *native = growth->native ? native_text(growth->native) : NULL;
    char *message = message_of(row, native, forecast);
    char *curve = growth->curve_end ? curve_json(growth) : NULL;
    const struct holder *holder = holder_of_row(leak, row);
    char *remedy = remedy_of(leak->self, row, storing_line(leak, row));
    struct details details = {0};
    add_holder(leak, holder, growth->freed, &message, &details);
    const char *advice = advice_on(leak->self, growth, holder);
    if (advice)
        ms_append(&message, " ", "%s", advice);
    if (growth->held.stack && growth->held.site &&
        site_state(&leak->sites, growth->held.site)->maps_files) {
        ms_append(&message, " ",
                  "Each is shared memory or a mapped file, and may hold a file "
                  "descriptor; a `.clone()` holds none.");
        detail_integer(&details, MS_MAPPED_FILE, 1);
    }
    if (growth->rate > 0)
        detail_real(&details, growth->per_step ? "bytes_per_step" : "bytes_per_second",
                    growth->rate);
    if (growth->decline_percent)
        detail_integer(&details, "decline_percent", growth->decline_percent);
    if (growth->since_step)
        detail_integer(&details, "since_step", growth->since_step);
    if (growth->after_step)
        detail_integer(&details, "after_step", growth->after_step);
    detail_integer(&details, "freed", growth->freed);
    add_forecast_details(&details, forecast);
    if (is_harmless(growth))
        detail_integer(&details, "intended", 1);
    if (growth->held.owner)
        detail_text(&details, "owner", growth->held.owner->text);
    if (native)
        detail_text(&details, "native", native);
    if (row->parts)
        detail_json(&details, "parts", row->parts);
    if (curve)
        detail_json(&details, chart.key, curve);
    report_blocks(leak,
                  (ms_finding){.kind = growth->is_leak ? "leak" : "growth",
                               .severity = growth->is_leak       ? MS_PROBLEM
                                           : is_harmless(growth) ? MS_INFO
                                                                 : MS_ADVICE,
                               .message = message,
                               .pool = growth->pool,
                               .remedy = remedy,
                               .peak_saving_bytes = row->saving,
                               .urgent = !growth->freed && is_urgent(forecast),
                               .charts = &chart,
                               .chart_count = 1},
                  &details, &growth->held, row->place);
    free(native);
    free(message);
    free(curve);
    free(remedy);
}

static char *other_sites(uint32_t count)
{
    return ms_format("at %" PRIu32 " other site%s", count, plural(count));
}

static void report_rows_of(struct leak *leak, const row_list *rows, const ms_pool *pool, bool leaks)
{
    struct row rest = {{.pool = pool, .is_leak = leaks, .freed = true}};
    int64_t shown = 0;
    for (const struct row *row = rows->items; row && row < rows->items + rows->count; row++) {
        if (row->total.pool != pool || row->total.is_leak != leaks)
            continue;
        if (shown++ < leak->top) {
            report_row(leak, row, forecast_of(leak, rows, &row->total));
            continue;
        }
        rest.total.per_step = rest.total.held.sites ? rest.total.per_step : row->total.per_step;
        growth_add(&rest.total, &row->total);
        rest.total.freed &= row->total.freed;
    }
    if (!rest.total.held.sites)
        return;
    rest.place = other_sites(rest.total.held.sites);
    rest.pools = (char *)pool->allocator->name->text;
    report_row(leak, &rest, forecast_of(leak, rows, &rest.total));
    free(rest.place);
}

void report_rows(struct leak *leak, const ms_process *process, const row_list *rows)
{
    for (const ms_pool *pool = process->pools; pool && rows->count; pool = pool->next) {
        report_rows_of(leak, rows, pool, true);
        report_rows_of(leak, rows, pool, false);
    }
}

static void report_holding(struct leak *leak, const ms_pool *pool, const struct holding *held,
                           bool bounded)
{
    char *place = held->site ? ms_site_text(held->site) : other_sites(held->sites);
    char *message = ms_format("%s blocks %s %s", pool->allocator->name->text, place,
                              !bounded                     ? "were not freed"
                              : held->rule == RULE_FILLING ? "are levelling off"
                                                           : "have levelled off");
    append_amount(&message, ": ", held);
    ms_append(&message, "", "%s.", bounded && !held->estimated ? " at the end" : "");
    struct details details = {0};
    if (bounded)
        add_holder(leak, holder_at(leak, held->site), false, &message, &details);
    /* No Python program frees its globals itself. */
    if (!bounded && pool_state(leak, pool)->is_frozen && held->site && held->stack &&
        ms_stack_lead(held->stack)->flags & MS_FRAME_PYTHON &&
        held->site->live_bytes < held->bytes / 2)
        detail_integer(&details, "intended", 1);
    report_blocks(
        leak,
        (ms_finding){.kind = bounded ? "bounded" : "unfreed", .message = message, .pool = pool},
        &details, held, place);
    free(message);
    free(place);
}

static int bounded_and_largest_first(const void *left, const void *right)
{
    const struct holding *a = left;
    const struct holding *b = right;
    return MS_ORDER(is_bounded(b), is_bounded(a)) ?: MS_ORDER(b->bytes, a->bytes) ?: MS_ORDER(a->site->index, b->site->index);
}

/* A line is named once: its largest site stands for the others. */
static void join_bounded_lines(struct leak *leak, struct verdicts *verdicts)
{
    ms_map lines = {0};
    size_t count = 0;
    MS_ARRAY_SORT(verdicts->holdings, bounded_and_largest_first);
    for (size_t at = 0; at < verdicts->holdings.count; at++) {
        struct holding *held = &verdicts->holdings.items[count];
        *held = verdicts->holdings.items[at];
        uint64_t key =
            is_bounded(held) ? intern_and_free(leak->self, ms_site_text(held->site))->index : 0;
        struct holding *same = ms_map_get(&lines, key);
        if (same)
            holding_add(same, held);
        else if (key)
            ms_map_put(&lines, key, held);
        count += !same;
    }
    verdicts->holdings.count = count;
    ms_map_free(&lines, NULL);
    MS_ARRAY_SORT(verdicts->holdings, bounded_and_largest_first);
}

void report_holdings(struct leak *leak, const ms_pool *pool, struct verdicts *verdicts)
{
    join_bounded_lines(leak, verdicts);
    struct holding rests[2] = {0};
    int64_t shown[2] = {0};
    for (size_t at = 0; at < verdicts->holdings.count; at++) {
        const struct holding *held = &verdicts->holdings.items[at];
        bool bounded = is_bounded(held);
        if ((held->estimated && held->bytes < MIN_ESTIMATE_BYTES) ||
            (!bounded && pool->process->ending == MS_ENDING_RUNNING))
            continue;
        if (shown[bounded]++ < leak->top)
            report_holding(leak, pool, held, bounded);
        else
            holding_add(&rests[bounded], held);
    }
    for (int bounded = 1; bounded >= 0; bounded--)
        if (rests[bounded].sites)
            report_holding(leak, pool, &rests[bounded], bounded);
}
