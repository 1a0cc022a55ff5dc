/* SPDX-License-Identifier: Apache-2.0 */
/* Builds the document of summary.json. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

#define BRIEF_FINDING_BYTES (1 << 20)

/* Many findings share a stack, and many stacks a frame. */
struct stack_texts {
    ms_map stacks;
    ms_map frames;
};

static json_t *process_json(const ms_process *process)
{
    static const char *const endings[] = {"unknown", "exit", "signal", "exec", "running"};
    return ms_json_with(ms_about_process(process),
                        json_pack("{ss sI sI sb ss si sb}", "command", process->command->text,
                                  "steps", (json_int_t)process->steps, "parent_pid",
                                  (json_int_t)process->parent_pid, "forked", process->forked,
                                  "ending",
                                  endings[!ms_state_of(process)->end_announced  ? MS_ENDING_RUNNING
                                          : process->ending < MS_COUNT(endings) ? process->ending
                                                                                : 0],
                                  "status", process->status, "oom_killed", process->oom_killed));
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
        {"reserved_bytes", pool->reserved_bytes},
        {"peak_reserved_bytes", pool->peak_reserved_bytes},
        {"level", pool->allocator->level},
    };
    for (size_t at = 0; at < MS_COUNT(figures); at++)
        json_object_set_new(object, figures[at].key, ms_json_count(figures[at].count));
    json_object_set_new(object, "sampled", json_boolean(pool->sampled));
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

static json_t *charts_json(const struct ms_result *result)
{
    static const char *const types[] = {"figure", "series", "tree", "segments"};
    json_t *list = json_array();
    for (const ms_chart *at = result->charts; at < result->charts + result->chart_count; at++)
        json_array_append_new(list, json_pack("{ss ss ss ss}", "type", types[at->type], "title",
                                              at->title, "key", at->key, "field", at->field));
    return list;
}

static json_t *finding_json(struct stack_texts *texts, const struct ms_placed *placed)
{
    const ms_finding *finding = placed->finding;
    json_t *details = json_object();
    for (size_t at = 0; at < finding->detail_count; at++)
        json_object_set_new(details, finding->details[at].key, detail_json(&finding->details[at]));
    json_t *object = json_pack(
        "{ss ss ss ss ss* ss* ss* so*}", "analyzer", finding->analyzer, "kind", finding->kind,
        "severity", ms_severity_text(finding->severity), "message", finding->message, "topic",
        placed->topic, "subject", finding->subject, "remedy", finding->remedy, "peak_saving_bytes",
        finding->peak_saving_bytes ? ms_json_count(finding->peak_saving_bytes) : NULL);
    if (finding->urgent && !placed->result->intended)
        json_object_set_new(object, "urgent", json_true());
    return ms_json_with(
        ms_json_with(object, ms_about_process(finding->process)),
        json_pack("{ss? ss? so so sO? so sO so so*}", "device",
                  finding->device ? ms_device_text(finding->device).text : NULL, "pool",
                  finding->pool ? finding->pool->allocator->name->text : NULL, "blocks",
                  ms_json_count(finding->blocks), "bytes", ms_json_count(finding->bytes), "lead",
                  finding->stack ? frame_json(texts, ms_stack_lead(finding->stack)) : NULL, "line",
                  ms_json_text(finding->stack ? ms_line_text(finding->pool, finding->stack) : NULL),
                  "stack", stack_json(texts, finding->stack), "details", details, "charts",
                  placed->result->chart_count ? charts_json(placed->result) : NULL));
}

static void free_texts(struct stack_texts *texts)
{
    ms_map_free(&texts->stacks, release);
    ms_map_free(&texts->frames, release);
}

/* Only the worst of each group. A cluster has too many, so the rest are made while printing. */
static json_t *findings_json(const struct ms_builder *builder)
{
    struct stack_texts texts = {0};
    json_t *list = json_array();
    for (size_t at = 0; at < builder->findings.count; at++)
        json_array_append_new(list, json_null());
    for (size_t at = 0; at < builder->group_count; at++) {
        const struct ms_placed *worst = builder->groups[at].worst;
        ms_progress(builder->core, "listing findings", at, builder->group_count);
        json_array_set_new(list, (size_t)(worst - builder->findings.items),
                           finding_json(&texts, worst));
    }
    free_texts(&texts);
    return list;
}

static json_t *notices_json(const struct ms_results *results)
{
    json_t *list = json_array();
    for (size_t at = 0; at < results->notices.count; at++) {
        const struct ms_notice_count *notice = &results->notices.items[at];
        json_t *object = json_pack("{ss ss so}", "topic", notice->topic->text, "message",
                                   notice->text->text, "count", ms_json_count(notice->count));
        json_array_append_new(list, ms_json_with(object, ms_about_process(notice->process)));
    }
    return list;
}

static json_t *devices_json(const ms_device_totals *devices)
{
    json_t *list = json_array();
    for (const ms_device_totals *at = devices; at; at = at->next)
        if (at->device && at->peak_bytes)
            json_array_append_new(
                list,
                json_pack("{ss ss so so* so*}", "host", at->host->text, "device",
                          ms_device_text(at->device).text, "peak_bytes",
                          ms_json_count(at->peak_bytes), "total_bytes",
                          at->total_bytes ? ms_json_count(at->total_bytes) : NULL, "peak_is_bound",
                          ms_device_state(at)->peak_is_bound ? json_true() : NULL));
    return list;
}

/* Each part may use those before it. The first two only hold their place at the top. */
static json_t *report_json(struct ms_builder *builder)
{
    json_t *report = builder->report = json_pack("{sn sn}", "title", "answers");
    ms_pools_survey(builder);
    json_object_set_new(report, "traced", json_boolean(builder->traced));
    json_object_set_new(report, "groups", ms_groups_json(builder));
    builder->main_pool = ms_reported_pool(builder);
    json_object_set_new(report, "ranks", ms_ranks_json(builder));
    json_object_set_new(report, "peaks", ms_peaks_json(builder));
    json_object_set_new(report, "live", ms_live_json(builder) ?: json_null());
    json_object_set_new(report, "owners", ms_owners_json(builder));
    json_object_set_new(report, "leaks", ms_leaks_json(builder));
    json_object_set_new(report, "title", ms_title_json(builder));
    json_object_set_new(report, "answers", ms_answers_json(builder));
    return report;
}

static json_t *build(struct ms_builder *builder)
{
    const struct ms_ledger *ledger = builder->core->ledger;
    const struct ms_results *results = &builder->results;
    json_t *processes = json_array();
    json_t *pools = json_array();
    for (const ms_process *process = ledger->first_process; process; process = process->next) {
        json_array_append_new(processes, process_json(process));
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            json_array_append_new(pools, pool_json(pool));
    }
    ms_findings_place(builder);
    json_t *report = report_json(builder);
    json_t *summary =
        json_pack("{s{so so sb sb} so so so so so so}", "capture", "events",
                  ms_json_count(ledger->event_count), "lost", ms_json_count(results->lost),
                  "complete", !results->incomplete, "running", ms_job_runs(results), "processes",
                  processes, "devices", devices_json(ledger->devices), "pools", pools, "findings",
                  findings_json(builder), "notices", notices_json(results), "report", report);
    json_object_set_new(summary, "folded", ms_folded_json(&ledger->folds));
    return ms_checked(summary);
}

/* The latest summary. It is the state of the core's instance. */
struct cache {
    struct ms_builder builder;
    json_t *summary;
    uint64_t edition; /* of the final results that it holds, plus 1; else 0 */
    char *text;
};

static void drop_summary(struct cache *cache)
{
    struct ms_builder *builder = &cache->builder;
    for (size_t at = 0; at < builder->group_count; at++)
        free(builder->groups[at].processes.items);
    free(builder->groups);
    free(builder->findings.items);
    free(builder->pools);
    ms_map_free(&builder->shown_topics, NULL);
    ms_results_free(&builder->results);
    json_decref(cache->summary);
}

static void free_cache(void *state)
{
    struct cache *cache = state;
    drop_summary(cache);
    free(cache->text);
    free(cache);
}

/* Once no more events can come, it is built again only after a new finding or notice. */
static struct cache *summary_of(struct ms_host *host)
{
    ms_instance *core = ms_host_core(host);
    const struct ms_results *final = ms_host_final_results(host);
    core->free_state = free_cache;
    struct cache *cache = core->state = core->state ?: ms_alloc(1, sizeof *cache);
    if (cache->edition != final->edition + 1) {
        struct ms_builder builder = {core, ms_host_current_results(host)};
        json_t *summary = build(&builder);
        drop_summary(cache);
        cache->builder = builder;
        cache->summary = summary;
        cache->edition = final->finished || final->frozen ? final->edition + 1 : 0;
    }
    return cache;
}

const json_t *ms_summary_document(struct ms_host *host)
{
    return summary_of(host)->summary;
}

static int put_text(const char *bytes, size_t size, void *file)
{
    return fwrite_unlocked(bytes, 1, size, file) == size ? 0 : -1;
}

static void print_findings(const struct ms_builder *builder, FILE *to)
{
    struct stack_texts texts = {0};
    fputc('[', to);
    for (size_t at = 0; at < builder->findings.count && !ferror(to); at++) {
        ms_progress(builder->core, "writing " MS_SUMMARY_NAME, at, builder->findings.count);
        json_t *finding = finding_json(&texts, &builder->findings.items[at]);
        fputs(at ? ",\n" : "", to);
        json_dump_callback(finding, put_text, to, MS_JSON_STYLE);
        json_decref(finding);
    }
    fputc(']', to);
    free_texts(&texts);
}

void ms_summary_print(struct ms_host *host, FILE *to)
{
    const struct cache *cache = summary_of(host);
    const char *key, *before = "{";
    json_t *value;
    json_object_foreach(cache->summary, key, value)
    {
        fprintf(to, "%s\n\"%s\": ", before, key);
        if (strcmp(key, "findings") == 0)
            print_findings(&cache->builder, to);
        else
            json_dump_callback(value, put_text, to, MS_JSON_STYLE);
        before = ",";
    }
    fputs("\n}\n", to);
}

const char *ms_summary(ms_instance *self)
{
    char *text;
    size_t size;
    FILE *to = ms_checked(open_memstream(&text, &size));
    ms_summary_print(self->host, to);
    fclose(to);
    struct cache *cache = ms_host_core(self->host)->state;
    free(cache->text);
    return cache->text = text;
}

const char *ms_summary_brief(ms_instance *self)
{
    struct cache *cache = summary_of(self->host);
    const json_t *summary = cache->summary;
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
    free(cache->text);
    cache->text = ms_checked(json_dumps(brief, JSON_COMPACT));
    json_decref(brief);
    return cache->text;
}
