/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the verdicts on a process into findings. */
#include "leak.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL_STEP 0.001 /* seconds; the time of a quicker step says nothing of a real job */

static const struct {
    const char *name;
    ms_severity severity;
} kinds[] = {
    [VERDICT_LEAK] = {"leak", MS_PROBLEM},
    [VERDICT_GROWTH] = {"growth", MS_ADVICE},
    [VERDICT_BOUNDED] = {"bounded", MS_INFO},
    [VERDICT_UNFREED] = {"unfreed", MS_INFO},
};

struct report {
    ms_instance *self;
    struct leak *leak;
    const ms_pool *pool;
    bool stepped;
    double seconds_per_unit; /* of a rate */
    double until_full;       /* in those units; negative if unknown */
    bool tensors_grow;       /* a pool that is carved from segments has a leak or growth */
    bool ran_out;
    bool too_short;
    bool found;
    uint64_t suppressed_bytes;
};

static bool matches(const char *pattern, const ms_name *name, bool is_path)
{
    return name && (!fnmatch(pattern, name->text, 0) ||
                    (is_path && !fnmatch(pattern, basename(name->text), 0)));
}

bool leak_is_suppressed(const struct leak *leak, const ms_stack *stack)
{
    for (size_t i = 0; i < leak->suppress.count; i++)
        for (const ms_stack *at = stack; at; at = at->caller) {
            const char *pattern = leak->suppress.items[i];
            if (matches(pattern, at->frame->function, false) ||
                matches(pattern, at->frame->file, true) ||
                matches(pattern, at->frame->module, true))
                return true;
        }
    return false;
}

static ms_short_text rate_text(double rate)
{
    ms_short_text text = ms_bytes_text((uint64_t)(rate + 0.5));
    if (rate < 10)
        snprintf(text.text, sizeof text.text, "%.2g B", rate);
    return text;
}

/* A forecast is good for two digits. */
static double roughly(double value)
{
    double unit = 1;
    while (value >= 100 * unit)
        unit *= 10;
    return (double)(uint64_t)(value / unit + 0.5) * unit;
}

static char *forecast(const struct report *report)
{
    if (report->until_full < 0 || report->ran_out)
        return ms_format("%s", "");
    double seconds = report->until_full * report->seconds_per_unit;
    const char *unit = seconds < 120      ? "s"
                       : seconds < 7200   ? "min"
                       : seconds < 172800 ? "h"
                                          : "days";
    double divisor = seconds < 120 ? 1 : seconds < 7200 ? 60 : seconds < 172800 ? 3600 : 86400;
    ms_short_text device = ms_device_text(report->pool->device);
    double steps = roughly(report->until_full);
    if (report->stepped && (seconds < 1 || report->seconds_per_unit < REAL_STEP))
        return ms_format("; %s is full in about %.0f steps", device.text, steps);
    if (report->stepped)
        return ms_format("; %s is full in about %.0f steps (%.0f %s)", device.text, steps,
                         seconds / divisor, unit);
    return ms_format("; %s is full in about %.0f %s", device.text, seconds / divisor, unit);
}

static char *message_of(const struct report *report, const struct verdict *verdict,
                        const char *place)
{
    const char *pool = report->pool->allocator->name->text;
    const char *unit = report->stepped ? "step" : "second";
    ms_short_text rate = rate_text(verdict->trend.rate);
    char *amount = ms_format("%s in %" PRIu64 " block%s", ms_bytes_text(verdict->bytes).text,
                             verdict->blocks, plural(verdict->blocks));
    char *outlook = forecast(report);
    char *message;
    if (verdict->kind == VERDICT_LEAK)
        message = ms_format("%s blocks %s leak %s a %s: %s%s%s.", pool, place, rate.text, unit,
                            amount, verdict->freed ? ", freed only at the end" : "", outlook);
    else if (verdict->kind == VERDICT_GROWTH && verdict->freed)
        message = ms_format("%s blocks %s grew by %s a %s to %s, which the program then freed.",
                            pool, place, rate.text, unit, amount);
    else if (verdict->kind == VERDICT_GROWTH)
        message =
            ms_format("%s blocks %s grow by %s a %s: %s.", pool, place, rate.text, unit, amount);
    else if (verdict->kind == VERDICT_BOUNDED)
        message = ms_format("%s blocks %s have levelled off: %s at the end.", pool, place, amount);
    else
        message = ms_format("%s blocks %s were not freed: %s.", pool, place, amount);
    free(amount);
    free(outlook);
    return message;
}

/* Takes `place` and frees it. */
static void report_verdict(const struct report *report, const struct verdict *verdict, char *place)
{
    struct details details = {0};
    if (verdict->kind <= VERDICT_GROWTH) {
        detail_real(&details, report->stepped ? "bytes_per_step" : "bytes_per_second",
                    verdict->trend.rate);
        if (report->stepped && verdict->trend.since)
            detail_integer(&details, "since_step", verdict->trend.since);
        detail_integer(&details, "freed", verdict->freed);
    }
    if (verdict->kind == VERDICT_LEAK && report->until_full >= 0) {
        detail_real(&details, "seconds_until_full", report->until_full * report->seconds_per_unit);
        if (report->stepped)
            detail_integer(&details, "steps_until_full", (uint64_t)report->until_full);
    }
    if (verdict->site || verdict->trend.rule)
        detail_text(&details, "rule", trend_rule_names[verdict->trend.rule]);
    detail_text(&details, "site", place);
    detail_integer(&details, "sites", verdict->sites);
    char *message = message_of(report, verdict, place);
    /* No more can come off the peak than the leak's line held then. */
    uint64_t saving = verdict->kind == VERDICT_LEAK && verdict->stack
                          ? least(ms_line_peak_bytes(report->pool, verdict->stack), verdict->bytes)
                          : 0;
    char *remedy = saving ? ms_format("Ending the leak %s would lower the peak by up to %s.", place,
                                      ms_bytes_text(saving).text)
                          : NULL;
    report_with(report->self,
                (ms_finding){.kind = kinds[verdict->kind].name,
                             .severity = kinds[verdict->kind].severity,
                             .message = message,
                             .pool = report->pool,
                             .blocks = verdict->blocks,
                             .bytes = verdict->bytes,
                             .stack = verdict->stack,
                             .subject = verdict->stack ? NULL : place,
                             .remedy = remedy,
                             .peak_saving_bytes = saving},
                &details);
    free(remedy);
    free(message);
    free(place);
}

/* The device is full when the pool's peak has used up its cache and the device's free memory. */
static double until_full(const struct report *report, const struct verdicts *verdicts)
{
    const ms_pool *pool = report->pool;
    const ms_device_totals *device = pool->device_totals;
    double rate = 0;
    for (size_t i = 0; i < verdicts->list.count; i++)
        rate +=
            verdicts->list.items[i].kind == VERDICT_LEAK ? verdicts->list.items[i].trend.rate : 0;
    if (!device->total_bytes || rate <= 0)
        return -1;
    uint64_t others = excess(device->used_bytes, ms_pool_footprint(pool));
    return (double)excess(device->total_bytes, device->untraced_bytes + others + pool->peak_bytes) /
           rate;
}

static bool is_wanted(struct report *report, const struct verdict *verdict)
{
    if (!verdict->site)
        return !report->tensors_grow;
    if (verdict->kind <= VERDICT_GROWTH && report->pool->allocator->level == MS_LEVEL_POOL)
        report->tensors_grow = true;
    if (leak_is_suppressed(report->leak, verdict->stack)) {
        report->suppressed_bytes += verdict->bytes;
        return false;
    }
    return true;
}

static void report_kind(struct report *report, const struct verdicts *verdicts,
                        enum verdict_kind kind)
{
    struct verdict rest = {kind, .freed = true};
    int64_t shown = 0;
    for (size_t i = 0; i < verdicts->list.count; i++) {
        const struct verdict *verdict = &verdicts->list.items[i];
        if (verdict->kind != kind || !is_wanted(report, verdict))
            continue;
        report->found |= kind <= VERDICT_GROWTH;
        if (shown++ < report->leak->top) {
            report_verdict(report, verdict,
                           verdict->site ? verdict_place(verdict)
                                         : ms_format("that a pool keeps as its cache"));
            continue;
        }
        rest.sites += verdict->sites;
        rest.blocks += verdict->blocks;
        rest.bytes += verdict->bytes;
        rest.trend.rate += verdict->trend.rate;
        rest.freed &= verdict->freed;
    }
    if (rest.sites)
        report_verdict(report, &rest,
                       ms_format("at %" PRIu32 " other site%s", rest.sites, plural(rest.sites)));
}

/* What only the interpreter's shutdown frees, the program has kept to its end. */
void leak_on_system(ms_instance *self, void *state, const ms_event *event)
{
    struct leak *leak = state;
    if (event->name != ms_intern(self, MS_PYTHON_SHUTDOWN) ||
        timeline_of(&leak->retention, event->process)->stepped)
        return;
    retention_end(&leak->retention, event);
    struct verdicts *kept = &leak_process(leak, event->process)->at_shutdown;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next) {
        struct verdicts verdicts = retention_judge(&leak->retention, pool);
        for (size_t i = 0; i < verdicts.list.count; i++)
            if (verdicts.list.items[i].kind == VERDICT_LEAK)
                *MS_ARRAY_PUSH(kept->list) = verdicts.list.items[i];
        free(verdicts.list.items);
        ms_progress(self, "judging leaks", 0, 0);
    }
}

/* A leak that was found at the shutdown replaces what is said of its site at the end. */
static struct verdicts final_verdicts(struct leak *leak, const ms_pool *pool)
{
    struct verdicts late = retention_judge(&leak->retention, pool);
    const struct verdicts *early = &leak_process(leak, pool->process)->at_shutdown;
    struct verdicts all = {.stepped = late.stepped, .too_short = late.too_short};
    ms_map settled = {0};
    for (size_t i = 0; i < early->list.count; i++)
        if (early->list.items[i].site->pool == pool) {
            *MS_ARRAY_PUSH(all.list) = early->list.items[i];
            ms_map_put(&settled, early->list.items[i].site->index, leak);
        }
    for (size_t i = 0; i < late.list.count; i++) {
        const ms_site *site = late.list.items[i].site;
        if (!site || !ms_map_get(&settled, site->index))
            *MS_ARRAY_PUSH(all.list) = late.list.items[i];
    }
    ms_map_free(&settled, NULL);
    free(late.list.items);
    return all;
}

static void report_pool(struct report *report, const ms_pool *pool)
{
    struct verdicts verdicts = final_verdicts(report->leak, pool);
    report->pool = pool;
    report->too_short |= verdicts.too_short;
    report->until_full = until_full(report, &verdicts);
    for (size_t kind = 0; kind < MS_COUNT(kinds); kind++)
        report_kind(report, &verdicts, kind);
    free(verdicts.list.items);
}

static void note_length(const struct report *report, ms_process *process)
{
    struct leak *leak = report->leak;
    if (!report->too_short || report->found)
        leak_process(leak, process)->outcome = LEAK_JUDGED;
    else if (!report->stepped)
        leak_process(leak, process)->outcome = LEAK_TOO_SHORT;
    else
        ms_notice(report->self, process, "leak",
                  "The run is too short to judge leaks: that takes %d captured steps after %" PRId64
                  " of warm-up.",
                  MIN_STEP_GAINS, leak->warmup_steps);
}

void leak_report_process(ms_instance *self, struct leak *leak, ms_process *process)
{
    const struct timeline *timeline = timeline_of(&leak->retention, process);
    struct report report = {self, leak, .stepped = timeline->stepped, .seconds_per_unit = 1,
                            .ran_out = process->failed_requests};
    if (timeline->stepped)
        report.seconds_per_unit =
            (double)excess(timeline->boundary_time, timeline->first_step_time) / 1e9 /
            (double)(excess(timeline->completed, timeline->first_step) + 1);
    /* Inner pools first: segments that grow because their tensors leak are no second finding. */
    for (uint32_t level = MS_LEVEL_FOREIGN + 1; level--;)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (pool->allocator->level == level && pool->allocations) {
                report_pool(&report, pool);
                ms_progress(self, "judging leaks", 0, 0);
            }
    leak_process(leak, process)->outcome = 0;
    if (report.pool)
        note_length(&report, process);
    if (report.suppressed_bytes)
        ms_notice(self, process, "suppressed", "Suppressions hid %s from the leak analyzer.",
                  ms_bytes_text(report.suppressed_bytes).text);
}
