/* SPDX-License-Identifier: Apache-2.0 */
/* The end of a run: the last reports, fail_on, and the outputs. */
#include "config/names.h"
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

static bool judge_peak(struct ms_host *host, const ms_pool *pool)
{
    uint64_t budget = ms_host_pipeline(host)->peak_budget;
    if (!budget || pool->peak_bytes <= budget || pool->allocator->level == MS_LEVEL_FOREIGN)
        return false;
    char *message =
        ms_format("Pool %s peaked at %s, which is %s over the budget of %s.",
                  pool->allocator->name->text, ms_bytes_text(pool->peak_bytes).text,
                  ms_bytes_text(pool->peak_bytes - budget).text, ms_bytes_text(budget).text);
    ms_detail detail = {.key = "budget_bytes", .integer = (int64_t)budget};
    ms_report(ms_host_core(host), &(ms_finding){.kind = "peak",
                                                .severity = MS_PROBLEM,
                                                .message = message,
                                                .pool = pool,
                                                .bytes = pool->peak_bytes,
                                                .details = &detail,
                                                .detail_count = 1,
                                                .time = pool->peak_time});
    free(message);
    return true;
}

/* The digest may have no room for the finding, and --quiet has no digest, so this prints it. */
static bool judge_kind(struct ms_host *host, const char *kind)
{
    const ms_finding *largest = NULL;
    size_t count = 0;
    const struct ms_results *results = ms_host_final_results(host);
    for (size_t at = 0; at < results->findings.count; at++) {
        const ms_finding *finding = &results->findings.items[at]->finding;
        if (strcmp(finding->kind, kind) != 0 || results->findings.items[at]->intended)
            continue;
        count++;
        largest = largest && largest->bytes >= finding->bytes ? largest : finding;
    }
    if (!largest)
        return false;
    ms_progress_clear();
    ms_error("fail_on matched %s '%s' finding%s: %s", ms_count_text(count).text, kind,
             count > 1 ? "s, the largest" : "", largest->message);
    return true;
}

/* A gate that has matched nothing passes only if the capture is complete and not empty. */
static bool capture_is_usable(struct ms_host *host)
{
    const struct ms_results *results = ms_host_final_results(host);
    if (!results->incomplete && !ms_traced_any_memory(ms_host_core(host))) {
        char *cause =
            ms_format("no memory was traced: %s",
                      ms_notice_find(results, "untraced")
                          ?: "the job used none that the sources and the capture window cover");
        ms_publish(ms_host_core(host), &(ms_event){.kind = MS_LOSS, .text = cause});
        free(cause);
    }
    const char *loss = ms_notice_find(results, "loss");
    if (loss) {
        ms_progress_clear();
        ms_error("fail_on could not check the job: %s", loss);
    }
    return !results->incomplete;
}

/* A plugin's notice about the whole run, under its own name, says that it could judge nothing. */
static const char *reason_not_judged(struct ms_host *host, const char *kind)
{
    const struct ms_results *results = ms_host_final_results(host);
    for (const ms_instance *instance = ms_host_core(host)->next; instance;
         instance = instance->next) {
        const ms_plugin *plugin = instance->stage->plugin;
        if (ms_name_position(plugin->findings, kind) < 0)
            continue;
        for (size_t at = 0; at < results->notices.count; at++) {
            const struct ms_notice_count *notice = &results->notices.items[at];
            if (!notice->process && strcmp(notice->topic->text, plugin->name) == 0)
                return notice->text->text;
        }
    }
    return NULL;
}

static bool judged_all_kinds(struct ms_host *host)
{
    ms_list kinds = ms_host_pipeline(host)->fail_on;
    for (size_t at = 0; at < kinds.count; at++) {
        const char *reason = reason_not_judged(host, kinds.items[at]);
        if (reason) {
            ms_progress_clear();
            ms_error("fail_on could not check '%s': %s", kinds.items[at], reason);
            return false;
        }
    }
    return true;
}

/* The launch script has exited by then, so no other status tells of such a failure. */
static bool background_ranks_succeeded(struct ms_host *host)
{
    const ms_process *process = ms_failed_in_background(ms_processes(ms_host_core(host)));
    if (!process)
        return true;
    char *ending = ms_failed_ending_text(process);
    ms_progress_clear();
    ms_error("fail_on could not check the job: %s %s in the background",
             ms_process_text(process).text, ending);
    free(ending);
    return false;
}

/* Returns 0 or an ms_status. */
static int judge_gates(struct ms_host *host)
{
    bool over_budget = false;
    for (const ms_process *process = ms_processes(ms_host_core(host)); process;
         process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            over_budget |= judge_peak(host, pool);
    bool fails = over_budget && judge_kind(host, "peak");
    ms_list kinds = ms_host_pipeline(host)->fail_on;
    for (size_t at = 0; at < kinds.count; at++)
        fails |= judge_kind(host, kinds.items[at]);
    if (fails || !ms_pipeline_has_gate(ms_host_pipeline(host)))
        return fails ? MS_STATUS_FINDING : 0;
    bool checked = capture_is_usable(host) &&
                   (!ms_is_live(ms_host_core(host)) || background_ranks_succeeded(host)) &&
                   judged_all_kinds(host);
    return checked ? 0 : MS_STATUS_FAILED;
}

int ms_run_finish(struct ms_host *host)
{
    ms_host_check_shards(host);
    ms_host_finish(host);
    ms_host_save_results(host);
    int gate_status = judge_gates(host);
    ms_host_close_plugins(host);
    ms_report_write(host);
    return ms_host_free(host) ?: gate_status;
}
