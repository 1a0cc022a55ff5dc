/* SPDX-License-Identifier: Apache-2.0 */
#include "ledger/step_ends.h"

#include "ledger/ledger.h"

#include <stdlib.h>
#include <string.h>

/* Up to so many sites are saved after every step. A pool with more skips steps with few events. */
#define FEW_SITES 256
#define SITES_PER_EVENT 2

static void add_end(const ms_pool *pool, uint32_t step)
{
    struct ms_step_ends *kept = &ms_pool_state(pool)->step_ends;
    uint64_t events = pool->allocations + pool->frees;
    if (events < kept->due || kept->ends[0].step == step)
        return;
    struct ms_step_end end = kept->ends[MS_STEP_ENDS - 1];
    memmove(kept->ends + 1, kept->ends, (MS_STEP_ENDS - 1) * sizeof end);
    end.step = step;
    end.bytes = pool->live_bytes;
    end.sites.count = 0;
    uint64_t visited = 0;
    for (const ms_site *site = pool->sites; site; site = site->next, visited++)
        if (site->live_bytes)
            *MS_ARRAY_PUSH(end.sites) = (struct ms_site_bytes){site, site->live_bytes};
    kept->ends[0] = end;
    kept->due = visited > FEW_SITES ? events + visited / SITES_PER_EVENT : 0;
}

void ms_step_ends_add(const ms_process *process, uint32_t step)
{
    for (const ms_pool *pool = process->pools; pool && step; pool = pool->next)
        if (!pool->sampled && (process->rank >= 0 || ms_device_is_accelerator(pool->device)))
            add_end(pool, step);
}

const struct ms_step_end *ms_step_end_of(const ms_pool *pool, uint32_t step)
{
    const struct ms_step_end *ends = ms_pool_state(pool)->step_ends.ends;
    for (size_t at = 0; at < MS_STEP_ENDS; at++)
        if (ends[at].step && (!step || ends[at].step == step))
            return &ends[at];
    return NULL;
}

void ms_step_ends_free(struct ms_step_ends *ends)
{
    for (size_t at = 0; at < MS_STEP_ENDS; at++)
        free(ends->ends[at].sites.items);
}
