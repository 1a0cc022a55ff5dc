/* SPDX-License-Identifier: Apache-2.0 */
#include "cohorts.h"

#include <stdlib.h>

struct census {
    struct retention *retention;
    const struct timeline *timeline;
    const ms_pool *pool;
    cohort_list cohorts;
    uint32_t *hints; /* by cohort_hash(): the cohort to try first */
    size_t hint_count;
};

static void add_cohort(struct census *census, struct cohort cohort)
{
    uint32_t *hint = &census->hints[cohort_hash(cohort.site, cohort.period) % census->hint_count];
    struct cohort *known = *hint < census->cohorts.count ? &census->cohorts.items[*hint] : NULL;
    if (known && known->site == cohort.site && known->period == cohort.period &&
        known->freed == cohort.freed) {
        known->stack = cohort.at > known->at ? cohort.stack : known->stack;
        known->at = most(known->at, cohort.at);
        known->blocks += cohort.blocks;
        known->bytes += cohort.bytes;
        return;
    }
    *hint = (uint32_t)census->cohorts.count;
    *ARRAY_PUSH(census->cohorts) = cohort;
}

static void add_block(ms_block *block, void *context)
{
    struct census *census = context;
    uint64_t at = census->timeline->stepped ? block->step : block->time;
    struct cohort cohort = {block->site, block->stack, at, block->size, .blocks = 1};
    cohort.period = (uint32_t)timeline_period(census->timeline, block->id, at);
    if (ms_segment_pool(block))
        cohort.site = NULL;
    add_cohort(census, cohort);
}

static int by_site_and_birth(const void *left, const void *right)
{
    const struct cohort *a = left;
    const struct cohort *b = right;
    if (a->site != b->site)
        return ORDER(a->site ? a->site->index + 1 : 0, b->site ? b->site->index + 1 : 0);
    return a->period != b->period ? ORDER(a->period, b->period) : ORDER(a->at, b->at);
}

uint64_t site_life(struct retention *retention, const ms_site *site)
{
    if (!site)
        return 0;
    unsigned shift = timeline_of(retention, site->pool->process)->shift;
    return (record_of(retention, site)->life + (UINT64_C(1) << shift) - 1) >> shift;
}

static void gather_cohorts(struct census *census)
{
    census->hint_count = census->pool->live_blocks / 4 + 1;
    census->hints = ms_alloc(census->hint_count, sizeof *census->hints);
    ms_pool_each_block(census->pool, add_block, census);
    for (size_t i = 0; i < census->timeline->departures.count; i++) {
        const struct departure *gone = &census->timeline->departures.items[i];
        if (gone->site->pool != census->pool)
            continue;
        uint32_t period = (uint32_t)timeline_period(census->timeline, gone->id, gone->at);
        bool overdue = period + gone->reprieved + site_life(census->retention, gone->site) <=
                       census->timeline->completed;
        if (overdue || !record_of(census->retention, gone->site)->churns)
            add_cohort(census, (struct cohort){gone->site, gone->stack, gone->at, gone->bytes,
                                               period, gone->blocks, .freed = true});
    }
    free(census->hints);
    ARRAY_SORT(census->cohorts, by_site_and_birth);
}

cohort_list cohorts_of(struct retention *retention, const ms_pool *pool)
{
    struct census census = {retention, timeline_of(retention, pool->process), pool};
    gather_cohorts(&census);
    return census.cohorts;
}
