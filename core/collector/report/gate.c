/* SPDX-License-Identifier: Apache-2.0 */
#include "report/figures.h"
#include "report/report.h"

#include <stdlib.h>
#include <string.h>

static bool judge_peak(struct ms_host *host, const ms_pool *pool)
{
    uint64_t budget = host->pipeline->peak_budget;
    if (!budget || pool->peak_bytes <= budget || pool->allocator->level == MS_LEVEL_FOREIGN)
        return false;
    char *message =
        ms_format("Pool %s peaked at %s, which is %s over the budget of %s.",
                  pool->allocator->name->text, ms_bytes_text(pool->peak_bytes).text,
                  ms_bytes_text(pool->peak_bytes - budget).text, ms_bytes_text(budget).text);
    ms_detail detail = {.key = "budget_bytes", .integer = (int64_t)budget};
    ms_report(&host->core, &(ms_finding){.kind = "peak",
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

static bool is_intended(const ms_finding *finding)
{
    for (size_t at = 0; at < finding->detail_count; at++)
        if (!strcmp(finding->details[at].key, "intended"))
            return finding->details[at].integer;
    return false;
}

/* The digest may have no room for the finding, and --quiet has no digest, so the gate speaks. */
static bool judge_kind(struct ms_host *host, const char *kind)
{
    const ms_finding *largest = NULL;
    size_t count = 0;
    for (size_t at = 0; at < host->finding_count; at++) {
        const ms_finding *finding = host->findings[at];
        if (strcmp(finding->kind, kind) != 0 || is_intended(finding))
            continue;
        count++;
        largest = largest && largest->bytes >= finding->bytes ? largest : finding;
    }
    if (!largest)
        return false;
    ms_progress_clear(host);
    ms_error("fail_on matched %s '%s' finding%s: %s", ms_count_text(count).text, kind,
             count > 1 ? "s, the largest" : "", largest->message);
    return true;
}

bool ms_gate_judge(struct ms_host *host)
{
    bool over_budget = false;
    for (const ms_process *process = host->first_process; process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            over_budget |= judge_peak(host, pool);
    bool fails = over_budget && judge_kind(host, "peak");
    ms_list kinds = host->pipeline->fail_on;
    for (size_t at = 0; at < kinds.count; at++)
        fails |= judge_kind(host, kinds.items[at]);
    return fails;
}
