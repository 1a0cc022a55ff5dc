/* SPDX-License-Identifier: Apache-2.0 */
#include "cohorts.h"

#include <stdlib.h>

#define KEPT_REFUSALS 4 /* the latest ones survive all thinning */
#define MIN_MOMENTS 12
#define MIN_COHORTS 128 /* more than one for each pair of MIN_MOMENTS, so that thinning ends */

static inline bool is_below(const struct moment *moment, size_t field, uint64_t value)
{
    uint64_t found;
    memcpy(&found, (const char *)moment + field, sizeof found);
    return found < value;
}

/* A binary search that starts among the latest moments, as most blocks are young. */
static inline uint32_t moments_below(const struct cohorts *cohorts, size_t field, uint64_t value)
{
    const struct moment *moments = cohorts->moments.items;
    size_t all = cohorts->moments.count, count = 1;
    while (count < all && !is_below(&moments[all - count - 1], field, value))
        count = count * 4 + 3;
    count = least(count, all);
    size_t first = all - count;
    for (; count; count /= 2)
        first += is_below(&moments[first + count / 2], field, value) * (count - count / 2);
    return (uint32_t)first;
}

uint32_t moments_before_begin(const struct cohorts *cohorts, const struct lifetime *block)
{
    return moments_below(cohorts, offsetof(struct moment, last_block_id), block->id);
}

uint32_t moments_before_end(const struct cohorts *cohorts, const struct lifetime *block)
{
    return moments_below(cohorts, offsetof(struct moment, serial), block->end_serial);
}

static uint64_t cohort_hash(const struct cohort *cohort)
{
    return hash_with(origin_hash(&cohort->origin), (uint64_t)cohort->from << 32 | cohort->to);
}

static bool can_merge(const struct cohort *a, const struct cohort *b)
{
    return a->from == b->from && a->to == b->to &&
           !memcmp(&a->origin, &b->origin, sizeof a->origin);
}

void cohorts_add(struct cohorts *cohorts, const struct lifetime *block)
{
    uint32_t count = (uint32_t)cohorts->moments.count;
    if (!count || block->id > cohorts->moments.items[count - 1].last_block_id)
        return;
    struct cohort cohort = {block->origin, block->size, moments_before_begin(cohorts, block),
                            count};
    uint32_t *recent = &cohorts->recent[cohort_hash(&cohort) % RECENT_COHORTS];
    if (*recent < cohorts->all.count && can_merge(&cohorts->all.items[*recent], &cohort)) {
        cohorts->all.items[*recent].bytes += cohort.bytes;
        return;
    }
    *recent = (uint32_t)cohorts->all.count;
    *MS_ARRAY_PUSH(cohorts->all) = cohort;
}

/* Also drops those that are live at no moment. */
static void merge_cohorts(struct cohorts *cohorts)
{
    struct cohort *all = cohorts->all.items;
    ms_map merged = {0};
    size_t count = 0;
    for (size_t i = 0; i < cohorts->all.count; i++) {
        if (all[i].from == all[i].to)
            continue;
        uint64_t hash = cohort_hash(&all[i]);
        struct cohort *into = ms_map_get(&merged, hash);
        if (into && can_merge(into, &all[i])) {
            into->bytes += all[i].bytes;
        } else {
            all[count] = all[i];
            ms_map_put(&merged, hash, &all[count++]);
        }
    }
    cohorts->all.count = count;
    ms_map_free(&merged, NULL);
}

/* Marks each interval's highest moment, and those that last an interval or stand for a refusal. */
static void choose_moments(const struct cohorts *cohorts, uint32_t *chosen)
{
    const struct moment *moments = cohorts->moments.items;
    size_t count = cohorts->moments.count, highest = count - 1, refusals = 0;
    for (size_t i = count; i--;) {
        if (moments[i].time >> cohorts->shift != moments[highest].time >> cohorts->shift) {
            chosen[highest] = true;
            highest = i;
        } else if (moments[i].bytes >= moments[highest].bytes) {
            highest = i;
        }
        chosen[i] = (moments[i].until - moments[i].time) >> cohorts->shift ||
                    (moments[i].refused && refusals++ < KEPT_REFUSALS);
    }
    chosen[highest] = chosen[0] = chosen[count - 1] = true;
}

static void double_intervals(struct cohorts *cohorts)
{
    size_t before = cohorts->moments.count;
    uint32_t *places = ms_alloc(before + 1, sizeof *places);
    cohorts->shift++;
    choose_moments(cohorts, places);
    uint32_t count = 0;
    for (size_t i = 0; i <= before; i++) {
        bool chosen = places[i];
        places[i] = count;
        if (chosen)
            cohorts->moments.items[count++] = cohorts->moments.items[i];
    }
    cohorts->moments.count = count;
    for (size_t i = 0; count < before && i < cohorts->all.count; i++) {
        struct cohort *cohort = &cohorts->all.items[i];
        cohort->from = places[cohort->from];
        cohort->to = places[cohort->to];
    }
    free(places);
}

static void thin_moments(struct cohorts *cohorts, size_t limit)
{
    while (cohorts->moments.count > most(limit, MIN_MOMENTS))
        double_intervals(cohorts);
}

struct weight {
    double largest; /* of an origin's cohorts */
    double mean;    /* of its bytes over all moments */
};

/* Gives each cohort the grade of its origin. The caller frees the list. */
static unsigned *grade_origins(const struct cohorts *cohorts)
{
    size_t count = cohorts->all.count;
    struct weight *weights = ms_alloc(count, sizeof *weights);
    ms_map by_origin = {0};
    for (size_t i = 0; i < count; i++) {
        const struct cohort *cohort = &cohorts->all.items[i];
        struct weight *weight = ms_map_get(&by_origin, origin_hash(&cohort->origin));
        if (!weight)
            ms_map_put(&by_origin, origin_hash(&cohort->origin), weight = &weights[i]);
        double bytes = (double)cohort->bytes;
        weight->largest = bytes > weight->largest ? bytes : weight->largest;
        weight->mean += bytes * (cohort->to - cohort->from) / (double)cohorts->moments.count;
    }
    unsigned *grades = ms_alloc(count, sizeof *grades);
    for (size_t i = 0; i < count; i++) {
        const struct origin *origin = &cohorts->all.items[i].origin;
        const struct weight *weight = ms_map_get(&by_origin, origin_hash(origin));
        grades[i] = origin->site ? grade_of(weight->largest + weight->mean) : 0;
    }
    ms_map_free(&by_origin, NULL);
    free(weights);
    return grades;
}

/* An origin first loses the native frames below its Python line, and the next time all. */
static void coarsen_small_origins(struct cohorts *cohorts, size_t keep)
{
    unsigned *grades = grade_origins(cohorts);
    struct ranking ranking = {0};
    for (size_t i = 0; i < cohorts->all.count; i++)
        ranking.counts[grades[i]]++;
    ranking_cut(&ranking, keep);
    for (size_t i = 0; i < cohorts->all.count; i++) {
        struct origin *origin = &cohorts->all.items[i].origin;
        if (ranking_keeps(&ranking, grades[i]) || !origin->site)
            continue;
        if (origin->stack != origin->site->stack)
            origin->stack = origin->site->stack;
        else
            *origin = (struct origin){0};
    }
    free(grades);
}

void cohorts_thin(struct cohorts *cohorts, size_t moment_limit, size_t limit)
{
    limit = most(limit, MIN_COHORTS);
    thin_moments(cohorts, moment_limit);
    for (merge_cohorts(cohorts); cohorts->all.count > limit; merge_cohorts(cohorts)) {
        size_t moments = cohorts->moments.count;
        /* Moments are dropped first, until there is room for many origins at each moment. */
        if (moments > MIN_MOMENTS && moments * moments > limit)
            thin_moments(cohorts, moments * 3 / 4);
        else
            coarsen_small_origins(cohorts, limit - moments * (moments + 1) / 2);
    }
}
