/* SPDX-License-Identifier: Apache-2.0 */
/* What each site held at the end of the last steps, so that ranks can be compared at one point. */
#ifndef MS_LEDGER_STEP_ENDS_H
#define MS_LEDGER_STEP_ENDS_H

#include <memscope/plugin.h>

/* When a job stops, its ranks may be one step apart. */
#define MS_STEP_ENDS 2

struct ms_step_end {
    uint32_t step; /* 0 if unused */
    uint64_t bytes;
    MS_ARRAY(struct ms_site_bytes {
        const ms_site *site;
        uint64_t bytes;
    })
    sites;
};

struct ms_step_ends {
    struct ms_step_end ends[MS_STEP_ENDS]; /* the latest first */
    uint64_t due; /* no further end is saved until the pool has this many allocations and frees */
};

/* At the end of a step, for the pools of a rank or of an accelerator. */
void ms_step_ends_add(const ms_process *process, uint32_t step);
/* NULL if that step's end was not kept. With a `step` of 0, the latest. */
const struct ms_step_end *ms_step_end_of(const ms_pool *pool, uint32_t step);
void ms_step_ends_free(struct ms_step_ends *ends);

#endif
