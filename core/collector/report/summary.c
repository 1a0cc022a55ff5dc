/* SPDX-License-Identifier: Apache-2.0 */
/* Builds and writes summary.json. */
#include "report/figures.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define JSON_STYLE (JSON_INDENT(1) | JSON_REAL_PRECISION(12))
#define BRIEF_FINDING_BYTES (1 << 20)

/* Many findings share a stack, and many stacks a frame. */
struct stack_texts {
    ms_map stacks;
    ms_map frames;
};

static json_t *process_json(const ms_process *process)
{
    static const char *const endings[] = {"unknown", "exit", "signal", "exec", "running"};
    return ms_json_with(
        ms_about_process(process),
        json_pack("{ss sI sI sb ss si}", "command", process->command->text, "steps",
                  (json_int_t)process->steps, "parent_pid", (json_int_t)process->parent_pid,
                  "forked", process->forked, "ending",
                  endings[process->ending < MS_COUNT(endings) ? process->ending : 0], "status",
                  process->status));
}

static json_t *pool_json(const ms_pool *pool)
{
    json_t *object = ms_about_pool(pool);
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
        json_object_set_new(object, figures[at].key, ms_json_count(figures[at].count));
    return object;
}

static json_t *frame_json(struct stack_texts *texts, const ms_frame *frame)
{
    json_t *text = ms_map_get(&texts->frames, frame->index);
    if (!text)
        ms_map_put(&texts->frames, frame->index, text = ms_json_text(ms_frame_text(frame)));
    return text;
}

static json_t *stack_json(struct stack_texts *texts, const ms_stack *stack)
{
    json_t *frames = ms_map_get(&texts->stacks, (uintptr_t)stack);
    if (frames)
        return frames;
    ms_map_put(&texts->stacks, (uintptr_t)stack, frames = json_array());
    for (; stack; stack = stack->caller)
        json_array_append(frames, frame_json(texts, stack->frame));
    return frames;
}

static void release(void *json)
{
    json_decref(json);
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

static json_t *finding_json(struct stack_texts *texts, const ms_finding *finding)
{
    json_t *details = json_object();
    for (size_t at = 0; at < finding->detail_count; at++)
        json_object_set_new(details, finding->details[at].key, detail_json(&finding->details[at]));
    json_t *object =
        json_pack("{ss ss ss ss}", "analyzer", finding->analyzer, "kind", finding->kind, "severity",
                  ms_severity_text(finding->severity), "message", finding->message);
    return ms_json_with(
        ms_json_with(object, ms_about_process(finding->process)),
        json_pack("{ss? ss? so so sO? sO so}", "device",
                  finding->device ? ms_device_text(finding->device).text : NULL, "pool",
                  finding->pool ? finding->pool->allocator->name->text : NULL, "blocks",
                  ms_json_count(finding->blocks), "bytes", ms_json_count(finding->bytes), "lead",
                  finding->stack ? frame_json(texts, ms_stack_lead(finding->stack)) : NULL, "stack",
                  stack_json(texts, finding->stack), "details", details));
}

/* Within a severity, analyzers rank their own findings. */
static json_t *findings_json(struct ms_figures *figures)
{
    struct ms_host *host = figures->host;
    struct stack_texts texts = {0};
    json_t *list = json_array();
    figures->findings = ms_alloc(host->finding_count + 1, sizeof(void *));
    for (int severity = MS_PROBLEM; severity >= MS_INFO; severity--)
        for (size_t at = 0; at < host->finding_count; at++) {
            if ((int)host->findings[at]->severity != severity)
                continue;
            ms_progress(&host->core, "listing findings", json_array_size(list),
                        host->finding_count);
            figures->findings[json_array_size(list)] = host->findings[at];
            json_array_append_new(list, finding_json(&texts, host->findings[at]));
        }
    ms_map_free(&texts.stacks, release);
    ms_map_free(&texts.frames, release);
    return list;
}

static json_t *notices_json(const struct ms_host *host)
{
    json_t *list = json_array();
    for (size_t at = 0; at < host->remark_count; at++) {
        const struct ms_remark *remark = &host->remarks[at];
        json_t *notice = json_pack("{ss ss so}", "topic", remark->topic->text, "message",
                                   remark->text->text, "count", ms_json_count(remark->count));
        json_array_append_new(list, ms_json_with(notice, ms_about_process(remark->process)));
    }
    return list;
}

/* Each part may use those before it. The first two only hold their place at the top. */
static json_t *report_json(struct ms_figures *figures)
{
    json_t *report = figures->report = json_pack("{sn sn}", "title", "answers");
    ms_pools_survey(figures);
    json_object_set_new(report, "traced", json_boolean(figures->traced));
    json_object_set_new(report, "groups", ms_groups_json(figures));
    figures->main_pool = ms_main_pool(figures);
    if (figures->main_pool)
        ms_tally_find_wrapper(&figures->tally, figures->main_pool);
    json_object_set_new(report, "ranks", ms_ranks_json(figures));
    json_object_set_new(report, "peaks", ms_peaks_json(figures));
    json_object_set_new(report, "owners", ms_owners_json(figures));
    json_object_set_new(report, "leaks", ms_leaks_json(figures));
    json_object_set_new(report, "title", ms_title_json(figures));
    json_object_set_new(report, "answers", ms_answers_json(figures));
    return report;
}

static json_t *build(struct ms_host *host)
{
    json_t *processes = json_array();
    json_t *pools = json_array();
    for (const ms_process *process = host->first_process; process; process = process->next) {
        json_array_append_new(processes, process_json(process));
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            json_array_append_new(pools, pool_json(pool));
    }
    struct ms_figures figures = {host, .tally.core = &host->core};
    json_t *findings = findings_json(&figures);
    json_t *summary =
        json_pack("{s{so so sb} so so so so so}", "capture", "events",
                  ms_json_count(host->event_count), "lost", ms_json_count(host->lost), "complete",
                  !host->incomplete, "processes", processes, "pools", pools, "findings", findings,
                  "notices", notices_json(host), "report", report_json(&figures));
    for (size_t at = 0; at < figures.group_count; at++)
        free(figures.groups[at].processes);
    free(figures.groups);
    free(figures.findings);
    free(figures.pools);
    ms_tally_free(&figures.tally);
    return ms_checked(summary);
}

/* Once the plugins have finished, only a further finding or notice calls for a new one. */
static json_t *summary_of(struct ms_host *host)
{
    uint64_t edition = 1 + host->finding_count;
    for (size_t at = 0; at < host->remark_count; at++)
        edition += host->remarks[at].count;
    if (host->summary_edition != edition) {
        json_decref(host->summary);
        host->summary = build(host);
        host->summary_edition = host->finished ? edition : 0;
    }
    return host->summary;
}

static const char *lend_text(struct ms_host *host, const json_t *document)
{
    free(host->summary_text);
    return host->summary_text = ms_checked(json_dumps(document, JSON_COMPACT));
}

const char *ms_summary(ms_instance *self)
{
    return lend_text(self->host, summary_of(self->host));
}

const char *ms_summary_brief(ms_instance *self)
{
    const json_t *summary = summary_of(self->host);
    json_t *brief = json_copy(json_object_get(summary, "report"));
    const json_t *groups = json_object_get(brief, "groups");
    json_t *findings = json_array();
    for (size_t at = 0, size = 0; at < json_array_size(groups); at++) {
        json_t *group = json_array_get(groups, at);
        json_t *finding = json_copy(
            json_array_get(json_object_get(summary, "findings"), ms_count_at(group, "finding")));
        json_object_update(finding, group);
        size += json_dumpb(finding, NULL, 0, JSON_COMPACT);
        json_array_append_new(findings, finding);
        if (size > BRIEF_FINDING_BYTES)
            break;
    }
    json_object_set_new(brief, "group_count", ms_json_count(json_array_size(groups)));
    json_object_set_new(brief, "groups", findings);
    const char *text = lend_text(self->host, brief);
    json_decref(brief);
    return text;
}

void ms_summary_free(struct ms_host *host)
{
    json_decref(host->summary);
    free(host->summary_text);
}

struct output {
    FILE *file;
    ms_instance *core;
};

static int put_json(const char *bytes, size_t size, void *context)
{
    const struct output *output = context;
    if (*bytes == '{')
        ms_progress(output->core, "writing summary.json", 0, 0);
    return fwrite_unlocked(bytes, 1, size, output->file) == size ? 0 : -1;
}

void ms_report_write(struct ms_host *host)
{
    const json_t *summary = summary_of(host);
    int fd = ms_output_create(&host->core, "summary.json", NULL);
    if (fd >= 0) {
        struct output output = {ms_checked(fdopen(fd, "w")), &host->core};
        bool written = json_dump_callback(summary, put_json, &output, JSON_STYLE) == 0 &&
                       fputc('\n', output.file) != EOF;
        if (fclose(output.file) != 0 || !written)
            ms_fail(&host->core, "cannot write summary.json: %s", strerror(errno));
    }
    ms_progress_clear(host);
    /* A reader of standard error may take its time. */
    atomic_store(&host->vitals->done, true);
    if (!host->pipeline->quiet)
        ms_digest_print(json_object_get(summary, "report"), host->folder.path,
                        host->page ? host->page->text : NULL);
}

void ms_report_write_lost(const struct ms_vitals *vitals, const char *cause)
{
    char *path = ms_format("%.*s/summary.json", (int)sizeof vitals->folder, vitals->folder);
    char *message = ms_utf8_copy(cause, strlen(cause));
    json_t *notice =
        json_pack("{ss ss si sn}", "topic", "loss", "message", message, "count", 1, "pid");
    json_t *summary = json_pack("{s{so si sb} s[] s[] s[] s[o]}", "capture", "events",
                                ms_json_count(atomic_load(&vitals->events)), "lost", 0, "complete",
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
