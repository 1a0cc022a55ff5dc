/* SPDX-License-Identifier: Apache-2.0 */
#include "cohorts.h"

#include <stdlib.h>

struct gathering {
    struct retention *retention;
    const struct timeline *timeline;
    const ms_pool *pool;
    cohort_list cohorts;
    uint32_t *hints; /* by cohort_hash(): the cohort to try first */
    size_t hint_count;
};

static void add_cohort(struct gathering *gathering, struct cohort cohort)
{
    uint32_t *hint =
        &gathering->hints[cohort_hash(cohort.site, cohort.period) % gathering->hint_count];
    struct cohort *known =
        *hint < gathering->cohorts.count ? &gathering->cohorts.items[*hint] : NULL;
    if (known && known->site == cohort.site && known->period == cohort.period &&
        known->freed == cohort.freed) {
        known->stack = cohort.at > known->at ? cohort.stack : known->stack;
        known->at = most(known->at, cohort.at);
        known->blocks += cohort.blocks;
        known->bytes += cohort.bytes;
        return;
    }
    *hint = (uint32_t)gathering->cohorts.count;
    *MS_ARRAY_PUSH(gathering->cohorts) = cohort;
}

static void add_block(ms_block *block, void *context)
{
    struct gathering *gathering = context;
    uint64_t at = gathering->timeline->stepped ? block->step : block->time;
    struct cohort cohort = {block->site, block->stack, at, block->size, .blocks = 1};
    cohort.period = (uint32_t)timeline_period(gathering->timeline, block->id, at);
    if (ms_segment_pool(block))
        cohort.site = NULL;
    add_cohort(gathering, cohort);
}

static int by_site_and_birth(const void *left, const void *right)
{
    const struct cohort *a = left;
    const struct cohort *b = right;
    if (a->site != b->site)
        return MS_ORDER(a->site ? a->site->index + 1 : 0, b->site ? b->site->index + 1 : 0);
    return a->period != b->period ? MS_ORDER(a->period, b->period) : MS_ORDER(a->at, b->at);
}

uint64_t site_lifetime(struct retention *retention, const ms_site *site)
{
    if (!site)
        return 0;
    unsigned shift = timeline_of(retention, site->pool->process)->shift;
    return (record_of(retention, site)->lifetime + (UINT64_C(1) << shift) - 1) >> shift;
}

static void gather_cohorts(struct gathering *gathering)
{
    gathering->hint_count = gathering->pool->live_blocks / 4 + 1;
    gathering->hints = ms_alloc(gathering->hint_count, sizeof *gathering->hints);
    ms_pool_each_block(gathering->pool, add_block, gathering);
    for (size_t i = 0; i < gathering->timeline->releases.count; i++) {
        const struct release *release = &gathering->timeline->releases.items[i];
        if (release->site->pool != gathering->pool)
            continue;
        uint32_t period = (uint32_t)timeline_period(gathering->timeline, release->id, release->at);
        bool overdue =
            period + release->deferred + site_lifetime(gathering->retention, release->site) <=
            gathering->timeline->completed;
        if (overdue || !record_of(gathering->retention, release->site)->has_loop)
            add_cohort(gathering,
                       (struct cohort){release->site, release->stack, release->at, release->bytes,
                                       period, release->blocks, .freed = true});
    }
    free(gathering->hints);
    MS_ARRAY_SORT(gathering->cohorts, by_site_and_birth);
}

cohort_list cohorts_of(struct retention *retention, const ms_pool *pool)
{
    struct gathering gathering = {retention, timeline_of(retention, pool->process), pool};
    gather_cohorts(&gathering);
    return gathering.cohorts;
}
