/* SPDX-License-Identifier: Apache-2.0 */
/* What a job holds at the moment of the report, if it has not ended by then. */
#include "report/builder.h"

bool ms_job_runs(const struct ms_results *results)
{
    return !results->finished || ms_notice_find(results, MS_NOTICE_RUNNING);
}

static const ms_pool *fullest_running_pool(const struct ms_builder *builder)
{
    const ms_pool *fullest = NULL;
    for (size_t at = 0; builder->main_pool && at < builder->pool_count; at++) {
        const ms_pool *pool = builder->pools[at];
        bool runs = !pool->process->end_time || pool->process->ending == MS_ENDING_RUNNING;
        if (runs && ms_pools_alike(pool, builder->main_pool) &&
            (!fullest || pool->live_bytes > fullest->live_bytes))
            fullest = pool;
    }
    return fullest;
}

json_t *ms_live_json(struct ms_builder *builder)
{
    const ms_pool *pool = builder->live_pool =
        ms_job_runs(&builder->results) ? fullest_running_pool(builder) : NULL;
    if (!pool)
        return NULL;
    struct ms_peak_lines *lines = ms_live_lines(pool);
    json_t *live = ms_json_with(ms_about_pool(pool), ms_lines_json(lines, pool->live_bytes));
    ms_peak_lines_free(lines);
    return live;
}
