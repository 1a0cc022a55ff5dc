/* SPDX-License-Identifier: Apache-2.0 */
/* Builds and writes summary.json. */
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define JSON_STYLE (JSON_INDENT(1) | JSON_REAL_PRECISION(12))

static json_t *count_json(uint64_t count)
{
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

static json_t *device_json(ms_device device)
{
    return device ? json_string(ms_device_text(device).text) : json_null();
}

/* Starts an object with the fields that say which process it is about. */
static json_t *about(const ms_process *process)
{
    if (!process)
        return json_pack("{sn}", "pid");
    return json_pack("{sI ss so sI}", "pid", (json_int_t)process->pid, "host", process->host->text,
                     "rank", process->rank < 0 ? json_null() : json_integer(process->rank),
                     "process", (json_int_t)process->index);
}

static json_t *with(json_t *object, json_t *fields)
{
    json_object_update_new(object, fields);
    return object;
}

static json_t *process_json(const ms_process *process)
{
    static const char *const endings[] = {"unknown", "exit", "signal", "exec", "running"};
    return with(about(process),
                json_pack("{ss sI sI sb ss si}", "command", process->command->text, "steps",
                          (json_int_t)process->steps, "parent_pid", (json_int_t)process->parent_pid,
                          "forked", process->forked, "ending",
                          endings[process->ending < MS_COUNT(endings) ? process->ending : 0],
                          "status", process->status));
}

static json_t *pool_json(const ms_pool *pool)
{
    json_t *object =
        with(about(pool->process), json_pack("{so ss}", "device", device_json(pool->device), "pool",
                                             pool->allocator->name->text));
    const struct {
        const char *key;
        uint64_t count;
    } figures[] = {
        {"allocations", pool->allocations},
        {"frees", pool->frees},
        {"unmatched_frees", pool->unmatched_frees},
        {"peak_bytes", pool->peak_bytes},
        {"live_blocks", pool->live_blocks},
        {"live_bytes", pool->live_bytes},
        {"peak_step", pool->peak_step},
        {"peak_reserved_bytes", pool->peak_reserved_bytes},
        {"level", pool->allocator->level},
    };
    for (size_t at = 0; at < MS_COUNT(figures); at++)
        json_object_set_new(object, figures[at].key, count_json(figures[at].count));
    return object;
}

static json_t *stack_json(const ms_stack *stack)
{
    json_t *frames = json_array();
    for (; stack; stack = stack->caller) {
        char *text = ms_frame_text(stack->frame);
        json_array_append_new(frames, json_string(text));
        free(text);
    }
    return frames;
}

static json_t *detail_json(const ms_detail *detail)
{
    switch (detail->type) {
    case MS_DETAIL_INTEGER:
        return json_integer(detail->integer);
    case MS_DETAIL_REAL:
        return json_real(detail->real) ?: json_null();
    case MS_DETAIL_JSON:
        return json_loads(detail->text, 0, NULL) ?: json_string(detail->text);
    default:
        return json_string(detail->text);
    }
}

static json_t *finding_json(const ms_finding *finding)
{
    static const char *const severities[] = {"info", "advice", "problem"};
    json_t *details = json_object();
    for (size_t at = 0; at < finding->detail_count; at++)
        json_object_set_new(details, finding->details[at].key, detail_json(&finding->details[at]));
    json_t *object =
        json_pack("{ss ss ss ss}", "analyzer", finding->analyzer, "kind", finding->kind, "severity",
                  severities[finding->severity], "message", finding->message);
    return with(with(object, about(finding->process)),
                json_pack("{so ss? so so so so}", "device", device_json(finding->device), "pool",
                          finding->pool ? finding->pool->allocator->name->text : NULL, "blocks",
                          count_json(finding->blocks), "bytes", count_json(finding->bytes), "stack",
                          stack_json(finding->stack), "details", details));
}

json_t *ms_summary_build(struct ms_host *host)
{
    json_t *processes = json_array();
    json_t *pools = json_array();
    for (const ms_process *process = host->first_process; process; process = process->next) {
        json_array_append_new(processes, process_json(process));
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            json_array_append_new(pools, pool_json(pool));
    }
    /* Within a severity, analyzers rank their own findings. */
    json_t *findings = json_array();
    for (int severity = MS_PROBLEM; severity >= MS_INFO; severity--)
        for (size_t at = 0; at < host->finding_count; at++)
            if ((int)host->findings[at]->severity == severity)
                json_array_append_new(findings, finding_json(host->findings[at]));
    json_t *notices = json_array();
    for (size_t at = 0; at < host->remark_count; at++) {
        const struct ms_remark *remark = &host->remarks[at];
        json_array_append_new(
            notices, with(json_pack("{ss ss so}", "topic", remark->topic->text, "message",
                                    remark->text->text, "count", count_json(remark->count)),
                          about(remark->process)));
    }
    return json_pack("{s{so so sb} so so so so}", "capture", "events",
                     count_json(host->event_count), "lost", count_json(host->lost), "complete",
                     !host->incomplete, "processes", processes, "pools", pools, "findings",
                     findings, "notices", notices);
}

const char *ms_summary(ms_instance *self)
{
    json_t *summary = ms_summary_build(self->host);
    free(self->host->summary_text);
    self->host->summary_text = ms_checked(json_dumps(summary, JSON_COMPACT));
    json_decref(summary);
    return self->host->summary_text;
}

void ms_report_write(struct ms_host *host)
{
    json_t *summary = ms_summary_build(host);
    int fd = ms_output_create(&host->core, "summary.json", NULL);
    if (fd >= 0) {
        FILE *file = ms_checked(fdopen(fd, "w"));
        bool written = json_dumpf(summary, file, JSON_STYLE) == 0 && fputc('\n', file) != EOF;
        if (fclose(file) != 0 || !written)
            ms_fail(&host->core, "cannot write summary.json: %s", strerror(errno));
    }
    /* A reader of standard error may take its time. */
    atomic_store(&host->vitals->done, true);
    if (!host->pipeline->quiet)
        ms_digest_print(summary, host->folder.path);
    json_decref(summary);
}

void ms_report_write_lost(const struct ms_vitals *vitals, const char *cause)
{
    char *path = ms_format("%.*s/summary.json", (int)sizeof vitals->folder, vitals->folder);
    char *message = ms_utf8_copy(cause, strlen(cause));
    json_t *notice =
        json_pack("{ss ss si sn}", "topic", "loss", "message", message, "count", 1, "pid");
    json_t *summary = json_pack("{s{so si sb} s[] s[] s[] s[o]}", "capture", "events",
                                count_json(atomic_load(&vitals->events)), "lost", 0, "complete",
                                false, "processes", "pools", "findings", "notices", notice);
    /* The collector may have died halfway through its own. */
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || json_dumpfd(summary, fd, JSON_STYLE) != 0)
        ms_error("cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    json_decref(summary);
    free(message);
    free(path);
}
