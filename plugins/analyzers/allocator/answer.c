/* SPDX-License-Identifier: Apache-2.0 */
/* Decides whether a pool deserves a study, and reports the study as findings. */
#include "predict.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

/* From here on, the cache is a large part of the peak. */
#define LARGE_CACHE_SHARE 0.2
#define LARGE_CACHE_BYTES (64 * MIB)

static bool has_large_cache(const struct pool_log *log)
{
    uint64_t cache = excess(log->peak_reserved, log->pool->peak_bytes);
    return cache >= LARGE_CACHE_BYTES &&
           (double)cache >= LARGE_CACHE_SHARE * (double)log->peak_reserved;
}

static char *curve_json(const struct study *study, const struct prediction *prediction)
{
    char *points = NULL;
    for (size_t i = 0; i < CURVE_POINTS; i++)
        ms_append(&points, ",", "[%" PRIu64 ",%" PRIu64 "]",
                  study->requests * (i + 1) / CURVE_POINTS, prediction->curve[i]);
    char *text = ms_format("{\"unit\":\"request\",\"points\":[%s]}", points);
    free(points);
    return text;
}

static char *settings_json(const struct study *study)
{
    json_t *list = json_array();
    for (size_t i = 0; i < study->predictions.count; i++) {
        const struct prediction *prediction = &study->predictions.items[i];
        json_array_append_new(list, json_pack("{ss sI}", "name", prediction->setting, "bytes",
                                              (json_int_t)prediction->peak.likely));
    }
    char *rows = json_dumps(list, JSON_COMPACT);
    json_decref(list);
    return rows;
}

static void add_figures(struct details *details, const struct study *study,
                        const struct prediction *prediction)
{
    const struct check *check = &study->check;
    detail_text(details, "setting", prediction->setting);
    detail_integer(details, "peak_reserved_bytes", prediction->peak.likely);
    detail_integer(details, "peak_reserved_low_bytes", prediction->peak.low);
    detail_integer(details, "peak_reserved_high_bytes", prediction->peak.high);
    detail_integer(details, "min_capacity_bytes", prediction->capacity.likely);
    detail_integer(details, "min_capacity_high_bytes", prediction->capacity.high);
    detail_integer(details, "min_capacity_retries", prediction->tight_retries);
    detail_integer(details, "outside_pool_bytes", study->log->outside);
    detail_integer(details, "retries", prediction->retries);
    if (study->capacity)
        detail_integer(details, "capacity_bytes", study->capacity);
    if (prediction->fits != FITS_UNKNOWN) {
        detail_integer(details, "fits", prediction->fits >= FITS_LIKELY);
        detail_integer(details, "certain",
                       prediction->fits == FITS_YES || prediction->fits == FITS_NO);
    }
    detail_integer(details, "confirmed_rules", prediction->confirmed);
    detail_text(details, "recorded_setting", check->setting);
    detail_integer(details, "recorded_peak_bytes", check->real_peak);
    detail_integer(details, "checked_peak_bytes", check->outcome.peak_reserved);
    detail_integer(details, "checked_blocks", check->outcome.tested);
    detail_integer(details, "misplaced_blocks", check->outcome.misplaced);
}

/* The subject of a study that chose among the sensible settings carries its verdict. */
static void report_prediction(ms_instance *self, const struct study *study,
                              const struct prediction *prediction, bool is_verdict)
{
    static const ms_chart charts[] = {{"min_capacity_bytes", MS_CHART_FIGURE, "Smallest device"},
                                      {"reserved", MS_CHART_SERIES, "Reserved in the model"}};
    bool advised = prediction == study->best;
    char *message = is_verdict ? verdict_text(study) : prediction_text(study, prediction);
    char *paste = paste_text(study, prediction), *check = check_text(&study->check);
    char *remedy = ms_format("%s it with: %s", prediction->confirmed ? "Select" : "Try", paste);
    char *curve = curve_json(study, prediction), *settings = settings_json(study),
         *limits = limits_text(study);
    struct details details = {0};
    add_figures(&details, study, prediction);
    detail_text(&details, "check", check);
    detail_text(&details, "limits", join_lines(limits));
    detail_json(&details, "reserved", curve);
    if (is_verdict)
        detail_json(&details, "settings", settings);
    report_with(self,
                (ms_finding){.kind = "prediction",
                             .severity = advised ? MS_ADVICE : MS_INFO,
                             .message = message,
                             .pool = study->log->pool,
                             .bytes = prediction->peak.likely,
                             .subject = prediction->setting,
                             .remedy = advised ? remedy : NULL,
                             .charts = charts,
                             .chart_count = MS_COUNT(charts)},
                &details);
    char *texts[] = {message, paste, check, remedy, curve, settings, limits};
    for (size_t i = 0; i < MS_COUNT(texts); i++)
        free(texts[i]);
}

/* Modelling holds up the collector, so while the job runs it is done only once for each failure. */
static const struct study *current_study(ms_instance *self, const struct allocator *allocator,
                                         struct pool_log *log)
{
    bool running = !log->pool->process->end_time;
    if (!log->requests ||
        !(is_asked(allocator) || log->failures || (!running && has_large_cache(log))))
        return NULL;
    struct study *study = log->study;
    if (!study || study->failures != log->failures ||
        (!running && study->requests != log->requests)) {
        study_free(study);
        log->study = study_make(self, allocator, log);
    }
    return log->study;
}

void answer_pool(ms_instance *self, const struct allocator *allocator, struct pool_log *log)
{
    const struct study *study = current_study(self, allocator, log);
    if (!study)
        return;
    for (size_t i = 0; i < study->predictions.count; i++) {
        const struct prediction *prediction = &study->predictions.items[i];
        if (prediction->rejection && is_asked(allocator))
            ms_fail(self, "%.200s: %s", prediction->setting, prediction->rejection);
        if (prediction->rejection)
            return;
    }
    if (allocator->print && log->pool->process->end_time)
        study_print(study, !allocator->settings.count);
    if (study->check.refusal) {
        if (is_asked(allocator))
            ms_notice(self, log->pool->process, "allocator", "no setting was tried for %s: %s",
                      ms_device_text(log->device).text, study->check.refusal);
        return;
    }
    if (!is_asked(allocator) && !study->models_failure && !has_large_cache(log))
        return;
    for (size_t i = 0; i < study->predictions.count; i++) {
        const struct prediction *prediction = &study->predictions.items[i];
        bool is_verdict = !allocator->settings.count && prediction == study_subject(study);
        if (is_verdict || is_asked(allocator))
            report_prediction(self, study, prediction, is_verdict);
    }
}
