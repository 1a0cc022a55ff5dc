/* SPDX-License-Identifier: Apache-2.0 */
/* What plugins have to tell the user: findings, notices and failures. */
#include "host/state.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NOTICES 1000
#define RESERVED_NOTICES 100 /* more, for those that explain the exit status */

static char *copy_text(const char *text)
{
    return text ? ms_utf8_copy(text, strlen(text)) : ms_utf8_copy("", 0);
}

/* Sinks paste JSON into their files, so what does not parse becomes plain text. */
static ms_detail copy_detail(ms_instance *self, ms_detail detail)
{
    detail.key = ms_intern(self, detail.key ? detail.key : "")->text;
    detail.text = detail.type >= MS_DETAIL_TEXT ? copy_text(detail.text) : NULL;
    json_t *parsed = detail.type == MS_DETAIL_JSON ? json_loads(detail.text, 0, NULL) : NULL;
    if (detail.text && !parsed)
        detail.type = MS_DETAIL_TEXT;
    json_decref(parsed);
    return detail;
}

const ms_detail *ms_detail_find(const ms_finding *finding, const char *key)
{
    for (size_t at = 0; at < finding->detail_count; at++)
        if (strcmp(finding->details[at].key, key) == 0)
            return &finding->details[at];
    return NULL;
}

/* 0 if the detail is missing or no positive integer. */
static uint64_t positive_detail(const ms_finding *finding, const char *key)
{
    const ms_detail *detail = ms_detail_find(finding, key);
    bool counts = detail && detail->type == MS_DETAIL_INTEGER && detail->integer > 0;
    return counts ? (uint64_t)detail->integer : 0;
}

static void copy_charts(ms_instance *self, const ms_finding *given, struct ms_result *result)
{
    ms_chart *charts = (ms_chart *)result->charts;
    for (size_t at = 0; at < given->chart_count; at++) {
        ms_chart chart =
            MS_STRUCT_FROM(self, chart, (const char *)given->charts + at * self->sizes.chart);
        const ms_detail *detail = chart.key ? ms_detail_find(&result->finding, chart.key) : NULL;
        if (detail && chart.type <= MS_CHART_SEGMENTS)
            charts[result->chart_count++] =
                (ms_chart){detail->key, chart.type, copy_text(chart.title ?: chart.key),
                           ms_intern(self, chart.field ?: "bytes")->text};
    }
}

struct ms_result *ms_result_new(const ms_finding *given)
{
    struct ms_result *result =
        ms_alloc(1, sizeof *result + given->detail_count * sizeof(ms_detail) +
                        given->chart_count * sizeof(ms_chart));
    result->finding = *given;
    result->finding.details = (ms_detail *)(result + 1);
    result->finding.charts = NULL;
    result->finding.chart_count = 0;
    result->charts = (const ms_chart *)(result->finding.details + given->detail_count);
    return result;
}

static struct ms_result *copy_finding(ms_instance *self, const ms_finding *given)
{
    struct ms_result *result = ms_result_new(given);
    ms_finding *copy = &result->finding;
    ms_detail *details = (ms_detail *)copy->details;
    copy->analyzer = ms_intern(self, self->stage ? self->stage->name : "memscope")->text;
    copy->kind = ms_intern(self, given->kind ?: copy->analyzer)->text;
    copy->severity = given->severity > MS_PROBLEM ? MS_PROBLEM : given->severity;
    copy->message = copy_text(given->message);
    copy->subject = given->subject ? copy_text(given->subject) : NULL;
    copy->remedy = given->remedy ? copy_text(given->remedy) : NULL;
    copy->time = given->time ?: self->ledger->now;
    if (given->pool) {
        copy->process = given->process ?: given->pool->process;
        copy->device = given->device ?: given->pool->device;
    }
    for (size_t at = 0; at < given->detail_count; at++)
        details[at] = copy_detail(self, given->details[at]);
    copy->peak_saving_bytes =
        given->peak_saving_bytes ?: positive_detail(copy, "peak_saving_bytes");
    result->intended = positive_detail(copy, "intended");
    copy_charts(self, given, result);
    return result;
}

static uint64_t stamp_time(const struct ms_host *host)
{
    return host->results.reporting_run ? MS_AFTER_ALL_EVENTS : host->ledger.now;
}

void ms_report(ms_instance *self, const ms_finding *finding)
{
    struct ms_host *host = self->host;
    if (self->muted && !host->asking)
        return;
    struct ms_results *results = host->draft ?: &host->results;
    struct ms_result *result = copy_finding(self, &MS_STRUCT_FROM(self, finding, finding));
    *MS_ARRAY_PUSH(results->findings) = result;
    result->stamp = (struct ms_stamp){stamp_time(host), results->edition++};
    const ms_process *process = host->draft ? NULL : result->finding.process;
    if (process)
        ms_state_of(process)->finding_count++;
    if (process && result->finding.pool && result->finding.pool->process != process)
        ms_process_keep(result->finding.pool->process);
    ms_publish(&host->core, &(ms_event){.kind = MS_FINDING,
                                        .flags = MS_EVENT_DERIVED,
                                        .process = (ms_process *)result->finding.process,
                                        .finding = &result->finding});
}

bool ms_notice_is_severe(const char *topic)
{
    return !strcmp(topic, "loss") || !strcmp(topic, "failure");
}

static bool has_room_for(const struct ms_results *results, const char *topic)
{
    return results->notices.count <
           MAX_NOTICES + (ms_notice_is_severe(topic) ? RESERVED_NOTICES : 0);
}

void ms_notice_count_add(ms_instance *self, struct ms_results *results,
                         struct ms_notice_count notice)
{
    if (!has_room_for(results, notice.topic->text)) {
        notice.topic = ms_intern(self, "notice");
        notice.text = ms_intern(self, "there were more notices than these");
    }
    notice.stamp.edition = results->edition++;
    for (size_t at = results->notices.count; at--;) {
        struct ms_notice_count *known = &results->notices.items[at];
        if (known->topic == notice.topic && known->text == notice.text) {
            known->count = notice.count += known->count;
            if (notice.stamp.time < known->stamp.time)
                *known = notice;
            return;
        }
    }
    *MS_ARRAY_PUSH(results->notices) = notice;
}

void ms_notice_add(ms_instance *self, struct ms_results *results, const char *topic,
                   const char *text, const ms_process *process)
{
    /* Past the limit, a text must not take memory. */
    text = text && has_room_for(results, topic) ? text : "";
    ms_notice_count_add(
        self, results,
        (struct ms_notice_count){
            ms_intern(self, topic), ms_intern(self, text), process, 1, {stamp_time(self->host)}});
}

const char *ms_notice_find(const struct ms_results *results, const char *topic)
{
    for (size_t at = 0; at < results->notices.count; at++)
        if (strcmp(results->notices.items[at].topic->text, topic) == 0)
            return results->notices.items[at].text->text;
    return NULL;
}

void ms_notice(ms_instance *self, ms_process *process, const char *topic, const char *format, ...)
{
    if (self->muted)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = ms_vformat(format, arguments);
    va_end(arguments);
    if (self->host->draft)
        ms_notice_add(self, self->host->draft, topic, text, process);
    else
        ms_publish(self, &(ms_event){.kind = MS_NOTICE,
                                     .process = process,
                                     .name = ms_intern(self, topic),
                                     .text = text});
    free(text);
}

void ms_fail(ms_instance *self, const char *format, ...)
{
    if (self->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *cause = ms_vformat(format, arguments);
    va_end(arguments);
    char *text = self->stage ? ms_format("%s: %s", self->stage->name, cause) : copy_text(cause);
    ms_progress_clear();
    ms_error("%s", text);
    ms_notice_add(self, &self->host->results, "failure", text, NULL);
    free(text);
    free(cause);
    self->failed = self->stage != NULL;
    self->host->results.failed = true;
    ms_unsubscribe(self, MS_ALL_KINDS, NULL);
}

void ms_result_free(struct ms_result *result)
{
    for (size_t detail = 0; detail < result->finding.detail_count; detail++)
        free((char *)result->finding.details[detail].text);
    for (size_t chart = 0; chart < result->chart_count; chart++)
        free((char *)result->charts[chart].title);
    free((char *)result->finding.message);
    free((char *)result->finding.subject);
    free((char *)result->finding.remedy);
    free(result);
}

void ms_results_free(struct ms_results *results)
{
    for (size_t at = results->borrowed; at < results->findings.count; at++)
        ms_result_free(results->findings.items[at]);
    free(results->findings.items);
    free(results->notices.items);
}
