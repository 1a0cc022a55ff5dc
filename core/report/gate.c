/* SPDX-License-Identifier: Apache-2.0 */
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

bool ms_gate_judge(struct ms_host *host)
{
    bool fails = false;
    for (const ms_process *process = host->first_process; process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            fails |= judge_peak(host, pool);
    ms_list kinds = host->pipeline->fail_on;
    for (size_t at = 0; at < host->finding_count; at++)
        for (size_t kind = 0; kind < kinds.count; kind++)
            fails |= strcmp(host->findings[at]->kind, kinds.items[kind]) == 0 &&
                     !is_intended(host->findings[at]);
    return fails;
}
