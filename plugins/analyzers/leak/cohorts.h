/* SPDX-License-Identifier: Apache-2.0 */
/* The evidence for a verdict: what each site has kept, by period of birth. */
#ifndef MS_LEAK_COHORTS_H
#define MS_LEAK_COHORTS_H

#include "retention.h"

/* The blocks of a site that were born in one period and saw the last period end. */
struct cohort {
    const ms_site *site; /* NULL for segments */
    const ms_stack *stack;
    uint64_t at;
    uint64_t bytes;
    uint32_t period;
    uint32_t blocks;
    bool freed;
};

typedef MS_ARRAY(struct cohort) cohort_list;

/* By site, then by birth. One site and period may have several. The caller frees the items. */
cohort_list cohorts_of(struct retention *retention, const ms_pool *pool);

/* The most period ends that a freed block of the site (or NULL) had seen. */
uint64_t site_lifetime(struct retention *retention, const ms_site *site);

#endif
