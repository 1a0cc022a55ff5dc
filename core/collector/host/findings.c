/* SPDX-License-Identifier: Apache-2.0 */
/* What plugins have to tell the user: findings, notices and failures. */
#include "host/host.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define MAX_REMARKS 1000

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

void ms_report(ms_instance *self, const ms_finding *finding)
{
    if (self->muted)
        return;
    struct ms_host *host = self->host;
    ms_finding *copy = ms_alloc(1, sizeof *copy + finding->detail_count * sizeof(ms_detail));
    ms_detail *details = (ms_detail *)(copy + 1);
    *copy = *finding;
    copy->analyzer = ms_intern(self, self->stage ? self->stage->name : "memscope")->text;
    copy->kind = ms_intern(self, finding->kind ? finding->kind : copy->analyzer)->text;
    copy->severity = finding->severity > MS_PROBLEM ? MS_PROBLEM : finding->severity;
    copy->message = copy_text(finding->message);
    copy->time = finding->time ? finding->time : host->now;
    copy->details = details;
    if (finding->pool) {
        copy->process = finding->process ? finding->process : finding->pool->process;
        copy->device = finding->device ? finding->device : finding->pool->device;
    }
    for (size_t at = 0; at < finding->detail_count; at++)
        details[at] = copy_detail(self, finding->details[at]);
    host->findings =
        ms_grow(host->findings, &host->finding_capacity, host->finding_count + 1, sizeof(void *));
    host->findings[host->finding_count++] = copy;
    ms_publish(self, &(ms_event){.kind = MS_FINDING,
                                 .flags = MS_EVENT_DERIVED,
                                 .process = (ms_process *)copy->process,
                                 .finding = copy});
}

void ms_remark_add(struct ms_host *host, const ms_name *topic, const char *text,
                   const ms_process *process)
{
    if (host->remark_count >= MAX_REMARKS) {
        topic = NULL;
        text = "there were more notices than these";
    }
    struct ms_remark remark = {topic ? topic : ms_intern(&host->core, "notice"),
                               ms_intern(&host->core, text ? text : ""), process, 1};
    for (size_t at = host->remark_count; at--;) {
        if (host->remarks[at].topic == remark.topic && host->remarks[at].text == remark.text) {
            host->remarks[at].count++;
            return;
        }
    }
    host->remarks =
        ms_grow(host->remarks, &host->remark_capacity, host->remark_count + 1, sizeof remark);
    host->remarks[host->remark_count++] = remark;
}

void ms_notice(ms_instance *self, ms_process *process, const char *topic, const char *format, ...)
{
    if (self->muted)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = ms_vformat(format, arguments);
    va_end(arguments);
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
    ms_progress_clear(self->host);
    ms_error("%s", text);
    ms_remark_add(self->host, ms_intern(self, "failure"), text, NULL);
    free(text);
    free(cause);
    self->failed = self->stage != NULL;
    self->host->failed = true;
    ms_unsubscribe(self, MS_ALL_KINDS, NULL);
}

void ms_findings_free(struct ms_host *host)
{
    for (size_t at = 0; at < host->finding_count; at++) {
        ms_finding *finding = host->findings[at];
        for (size_t detail = 0; detail < finding->detail_count; detail++)
            free((char *)finding->details[detail].text);
        free((char *)finding->message);
        free(finding);
    }
    free(host->findings);
    free(host->remarks);
}
