/* SPDX-License-Identifier: Apache-2.0 */
/* The evidence for a verdict: what each site has kept, by period of birth. */
#include "leak.h"

#include <stdlib.h>

struct search {
    struct sites *sites;
    const struct timeline *timeline;
    const ms_name *role_key;
    const ms_name *module_key;
    const ms_name *runtime;
    cohort_list cohorts;
    uint32_t *hints; /* by cohort_hash(): the cohort to try first */
    size_t hint_count;
};

static void add_cohort(struct search *search, struct cohort cohort)
{
    uint32_t *hint = &search->hints[cohort_hash(cohort.site, cohort.period) % search->hint_count];
    struct cohort *known = *hint < search->cohorts.count ? &search->cohorts.items[*hint] : NULL;
    if (!known || known->site != cohort.site || known->period != cohort.period ||
        known->freed != cohort.freed || known->expected != cohort.expected) {
        *hint = (uint32_t)search->cohorts.count;
        *MS_ARRAY_PUSH(search->cohorts) = cohort;
        return;
    }
    known->stack = cohort.id > known->id ? cohort.stack : known->stack;
    known->id = most(known->id, cohort.id);
    known->at = most(known->at, cohort.at);
    known->blocks += cohort.blocks;
    known->bytes += cohort.bytes;
    known->estimated |= cohort.estimated;
}

static void add_block(ms_block *block, void *context)
{
    struct search *search = context;
    const struct timeline *timeline = search->timeline;
    bool is_segment = ms_segment_pool(block);
    if (timeline->start_time && (is_segment || !site_state(search->sites, block->site)->in_phase))
        return;
    uint64_t at = timeline->stepped ? block->step : block->time;
    add_cohort(search,
               (struct cohort){
                   is_segment ? NULL : block->site, block->stack, block->id, at, block->size,
                   (uint32_t)timeline_period(timeline, block->id, at), 1,
                   .estimated = ms_label_find(block->labels, search->sites->estimated_key),
                   .expected = ms_label_find(block->labels, search->role_key) ||
                               ms_label_find(block->labels, search->module_key) == search->runtime,
                   .owner = ms_label_find(block->labels, search->sites->owner_key)});
}

static void add_release(struct search *search, const struct release *release)
{
    const struct timeline *timeline = search->timeline;
    uint32_t period = (uint32_t)timeline_period(timeline, release->id, release->at);
    uint64_t lifetime = timeline_lifetime(search->sites, timeline, release->site);
    if (period + release->deferred + lifetime <= timeline->completed ||
        !record_of(search->sites, timeline, release->site)->has_loop)
        add_cohort(search, (struct cohort){release->site, release->stack, release->id, release->at,
                                           release->bytes, period, release->blocks, true,
                                           release->estimated, .owner = release->owner});
}

static int by_site_and_birth(const void *left, const void *right)
{
    const struct cohort *a = left;
    const struct cohort *b = right;
    return MS_ORDER(site_order(a->site), site_order(b->site))
               ?: MS_ORDER(a->period, b->period) ?: MS_ORDER(a->id, b->id);
}

cohort_list cohorts_of(struct leak *leak, const struct timeline *timeline, const ms_pool *pool)
{
    struct search search = {&leak->sites,
                            timeline,
                            ms_intern(leak->self, "role"),
                            ms_intern(leak->self, "module"),
                            ms_intern(leak->self, "RUNTIME"),
                            .hint_count = pool->live_blocks / 4 + 1};
    search.hints = ms_alloc(search.hint_count, sizeof *search.hints);
    ms_pool_each_block(pool, add_block, &search);
    for (size_t i = 0; i < timeline->releases.count; i++)
        if (timeline->releases.items[i].site->pool == pool)
            add_release(&search, &timeline->releases.items[i]);
    free(search.hints);
    MS_ARRAY_SORT(search.cohorts, by_site_and_birth);
    return search.cohorts;
}
