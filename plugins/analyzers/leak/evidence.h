/* SPDX-License-Identifier: Apache-2.0 */
/* The work of judging one pool on one timeline. */
#ifndef MS_LEAK_EVIDENCE_H
#define MS_LEAK_EVIDENCE_H

#include "leak.h"

struct evidence {
    const ms_site *site; /* NULL for segments */
    const struct cohort *cohorts;
    size_t count;
    uint64_t lifetime; /* in periods */
    uint64_t group;    /* its size or its leading frame, if it may be judged with similar sites */
    struct trend trend;
    bool scattered; /* its line has too few samples to be judged alone */
    bool grouped;
};

struct judge {
    struct leak *leak;
    const struct timeline *timeline;
    const ms_pool *pool;
    struct window window;
    bool may_be_one_pass; /* whose layers look like a loop */
    struct peaks peaks;
    MS_ARRAY(struct evidence) sites;
    MS_ARRAY(struct gain) gains;
    struct verdicts verdicts;
};

/* Periods of birth: [first, end). */
struct extent {
    uint64_t first;
    uint64_t end;
};

#define EACH_COHORT(c, e, extent)                                                                  \
    for (const struct cohort *c = (e)->cohorts; c < (e)->cohorts + (e)->count; c++) /* NOLINT */   \
        if ((c)->period >= (extent).first && (c)->period < (extent).end)

static inline const struct history *history_of(const struct judge *judge, const ms_site *site)
{
    return site ? record_of(&judge->leak->sites, judge->timeline, site)->history : NULL;
}

/* verdict.c */
struct holding holding_of(const struct evidence *e, struct extent extent, bool with_freed);
/* The series of one site, or of several taken as one. It lasts until the next call. */
struct series series_of(struct judge *judge, const struct evidence *sites, size_t count);

/* capture_gaps.c */
struct trend trend_across_capture_gaps(const struct judge *judge, const struct series *series,
                                       struct window window);
double rate_across_capture_gaps(const struct judge *judge, const struct trend *trend);

/* amounts.c: these add to the verdicts */
void add_holding(struct judge *judge, const struct evidence *e, enum trend_rule rule,
                 struct extent extent, uint64_t more_blocks);
void add_growth(struct judge *judge, const struct evidence *sites, size_t count,
                struct trend trend);

#endif
