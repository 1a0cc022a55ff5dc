/* SPDX-License-Identifier: Apache-2.0 */
/* The end of a run: the last reports, fail_on, and the outputs. */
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

/* The digest may have no room for the finding, and --quiet has no digest, so the gate speaks. */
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

static bool traced_any_memory(struct ms_host *host)
{
    for (const ms_process *process = ms_processes(ms_host_core(host)); process;
         process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            for (const ms_site *site = pool->sites; site; site = site->next)
                if (!site->hidden)
                    return true;
    return false;
}

static const char *first_notice(const struct ms_results *results, const char *topic)
{
    for (size_t at = 0; at < results->notices.count; at++)
        if (strcmp(results->notices.items[at].topic->text, topic) == 0)
            return results->notices.items[at].text->text;
    return NULL;
}

/* A gate that has matched nothing passes only if it saw the job. */
static void check_coverage(struct ms_host *host)
{
    const struct ms_results *results = ms_host_final_results(host);
    if (!results->incomplete && !traced_any_memory(host)) {
        char *cause =
            ms_format("no memory was traced: %s",
                      first_notice(results, "untraced")
                          ?: "the job used none that the sources and the capture window cover");
        ms_publish(ms_host_core(host), &(ms_event){.kind = MS_LOSS, .text = cause});
        free(cause);
    }
    const char *loss = first_notice(results, "loss");
    if (loss) {
        ms_progress_clear();
        ms_error("fail_on could not check the job: %s", loss);
    }
}

static bool judge_gates(struct ms_host *host)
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
    if (!fails && ms_pipeline_has_gate(ms_host_pipeline(host)))
        check_coverage(host);
    return fails;
}

int ms_run_finish(struct ms_host *host)
{
    ms_host_finish(host);
    bool gated = judge_gates(host);
    ms_host_close_plugins(host);
    ms_report_write(host);
    return ms_host_free(host) ?: gated ? MS_STATUS_FINDING : 0;
}
