/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Judges the work before the first step. Loading a model or a data set grows too, and cannot be
 * told from a leak. But a loop that keeps what its forward passes make can.
 */
#include "leak.h"

#include <stdlib.h>

struct block_counts {
    struct leak *leak;
    const ms_name *module_key;
    const ms_name *role_key;
    ms_map blocks; /* by site and module; module 0 counts all of the site's */
    ms_map lines;  /* at which passes were kept */
};

static uint64_t count_in(struct block_counts *counts, const ms_site *site, const ms_name *module)
{
    uint64_t key = (uint64_t)site->index << 32 | (module ? module->index + 1 : 0);
    return add_to_sum(&counts->blocks, key, 1);
}

/* The layers of one pass may share a site, but then each module has only a few blocks. */
static void count_block(ms_block *block, void *context)
{
    struct block_counts *counts = context;
    const ms_site *site = block->site;
    struct site_state *state = site_state(&counts->leak->sites, site);
    if (site->live_blocks < MIN_SETUP_BLOCKS || !site->stack || state->importing ||
        ms_label_find(block->labels, counts->role_key) || ms_segment_pool(block))
        return;
    state->gathered = count_in(counts, site, NULL) >= MIN_SETUP_BLOCKS;
    const ms_name *module = ms_label_find(block->labels, counts->module_key);
    if (module && count_in(counts, site, module) == MIN_SETUP_BLOCKS)
        ms_map_put(&counts->lines, ms_stack_lead(site->stack)->index, counts);
}

void setup_end(struct leak *leak, const ms_pool *pool)
{
    struct block_counts counts = {leak, ms_intern(leak->self, "nn_module"),
                                  ms_intern(leak->self, "role")};
    ms_pool_each_block(pool, count_block, &counts);
    for (const ms_site *site = pool->sites; site; site = site->next) {
        struct site_state *state = site_state(&leak->sites, site);
        state->kept_passes =
            state->gathered && ms_map_get(&counts.lines, ms_stack_lead(site->stack)->index);
    }
    ms_map_free(&counts.blocks, NULL);
    ms_map_free(&counts.lines, NULL);
}

/* A site that goes on allocating is judged with the steps. */
static bool is_only_setup(const struct site_state *state)
{
    return state->gathered && state->last_step <= 1;
}

struct verdicts judge_setup(struct leak *leak, const ms_pool *pool, const struct peaks *peaks)
{
    struct verdicts verdicts = {0};
    for (const ms_site *site = pool->sites; site; site = site->next) {
        const struct site_state *state = site_state(&leak->sites, site);
        uint64_t bytes = ms_site_peak_bytes(site);
        if (!is_only_setup(state) || !state->kept_passes || !bytes)
            continue;
        struct growth *growth = MS_ARRAY_PUSH(verdicts.growths);
        *growth = (struct growth){
            {site, site->stack, site->live_blocks, bytes, 1, RULE_SETUP}, pool, .gains = 1};
        for (size_t at = 0; at < peaks->count; at++)
            growth->kept[at] = least(bytes, peaks->items[at].bytes);
    }
    return verdicts;
}

uint64_t setup_gathered(struct leak *leak, const ms_process *process)
{
    uint64_t largest = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        for (const ms_site *site = pool->sites; site; site = site->next) {
            uint64_t bytes = ms_site_peak_bytes(site);
            if (bytes >= most(MIN_SETUP_BYTES, pool->peak_bytes / PHASE_PEAK_PART) &&
                is_only_setup(site_state(&leak->sites, site)) && !is_suppressed(leak, site->stack))
                largest = most(largest, bytes);
        }
    return largest;
}
