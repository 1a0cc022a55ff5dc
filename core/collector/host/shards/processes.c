/* SPDX-License-Identifier: Apache-2.0 */
/* Saves and loads what the ledger keeps of ended processes. */
#include "host/shards/shards.h"

typedef MS_ARRAY(const ms_site *) site_list;

/* Those that a report can name, newest first, and one that shows that the window was open. */
static site_list sites_to_save(const ms_pool *pool)
{
    ms_map at_step_ends = {0};
    const struct ms_step_end *ends = ms_pool_state(pool)->step_ends.ends;
    for (const struct ms_step_end *end = ends; end < ends + MS_STEP_ENDS; end++)
        for (size_t at = 0; at < end->sites.count; at++)
            ms_map_put(&at_step_ends, end->sites.items[at].site->index, end);
    site_list sites = {0};
    bool has_shown = false;
    for (const ms_site *site = pool->sites; site; site = site->next) {
        if (site->live_bytes || ms_site_peak_bytes(site) || (!site->hidden && !has_shown) ||
            ms_map_get(&at_step_ends, site->index))
            *MS_ARRAY_PUSH(sites) = site;
        has_shown |= !site->hidden;
    }
    ms_map_free(&at_step_ends, NULL);
    return sites;
}

static void transfer_sites(ms_archive *archive, ms_pool *pool)
{
    site_list sites = sites_to_save(pool);
    archive->pool = pool;
    for (size_t at = ms_archive_count(archive, sites.count); at--;) {
        ms_site *site = (ms_site *)ms_archive_site(archive, sites.items ? sites.items[at] : NULL);
        if (site)
            MS_TRANSFER_FIELDS(archive, site, live_blocks, bytes_at_peak);
    }
    free(sites.items);
}

static void transfer_step_end(ms_archive *archive, struct ms_step_end *end)
{
    MS_TRANSFER_FIELDS(archive, end, step, bytes);
    MS_TRANSFER_LENGTH(archive, end->sites);
    for (size_t at = 0; at < end->sites.count; at++) {
        struct ms_site_bytes *held = &end->sites.items[at];
        held->site = ms_archive_reference(archive, MS_SITES, held->site);
        MS_TRANSFER(archive, held->bytes);
        if (!held->site)
            end->sites.count = at;
    }
}

/* Here and below, the object is NULL when it is loaded. */
static ms_pool *transfer_pool(ms_archive *archive, struct ms_results_file *file,
                              ms_process *process, ms_pool *pool)
{
    ms_event facts = {.process = process, .device = pool ? pool->device : 0};
    facts.allocator = ms_archive_allocator(archive, pool ? pool->allocator : NULL);
    MS_TRANSFER(archive, facts.device);
    struct ms_pool_state *state = pool ? ms_pool_state(pool) : ms_pool_add(&facts);
    pool = (ms_pool *)ms_archive_define(archive, MS_POOLS, &state->public);
    MS_TRANSFER_FIELDS(archive, pool, allocations, peak_step);
    MS_TRANSFER_FIELDS(archive, pool, segment_bytes, sampled);
    MS_TRANSFER(archive, state->peak_footprint);
    transfer_sites(archive, pool);
    for (size_t at = 0; at < MS_STEP_ENDS; at++)
        transfer_step_end(archive, &state->step_ends.ends[at]);
    ms_pool_parts_transfer(archive, file, pool);
    return pool;
}

static bool has_more(ms_archive *archive, const void *next)
{
    return ms_archive_count(archive, next != NULL);
}

static ms_process *transfer_process(ms_archive *archive, struct ms_results_file *file,
                                    ms_process *process)
{
    process =
        process
            ?: ms_process_add(archive->core->ledger, &(ms_process){0}, &(struct ms_settings){0});
    struct ms_process_state *state = ms_state_of(ms_archive_define(archive, MS_PROCESSES, process));
    process->host = ms_archive_required_name(archive, process->host);
    process->command = ms_archive_required_name(archive, process->command);
    MS_TRANSFER_FIELDS(archive, process, begin_time, status);
    MS_TRANSFER_FIELDS(archive, process, forked, oom_killed);
    MS_TRANSFER(archive, state->peak_resident_bytes);
    MS_TRANSFER_FIELDS(archive, state, ended_by, ended_without_exit);
    MS_TRANSFER_FIELDS(archive, state, end_announced, kept);
    for (ms_pool *pool = process->pools; has_more(archive, pool);)
        pool = transfer_pool(archive, file, process, pool)->next;
    if (archive->loads) {
        state->reported = true; /* by its own shard, even if it still runs */
        ms_process_release(process);
    }
    return process;
}

static void transfer_folded(ms_archive *archive, struct ms_folded_program *program)
{
    program->name = ms_archive_required_name(archive, program->name);
    MS_TRANSFER_FIELDS(archive, program, processes, findings);
    MS_TRANSFER_LENGTH(archive, program->pools);
    for (size_t at = 0; at < program->pools.count; at++) {
        struct ms_folded_pool *pool = &program->pools.items[at];
        pool->allocator = ms_archive_allocator(archive, pool->allocator);
        MS_TRANSFER_FIELDS(archive, pool, allocations, peak_bytes);
    }
}

static void load_folded(ms_archive *archive)
{
    struct ms_folded_program added = {0};
    transfer_folded(archive, &added);
    struct ms_folded_program *total = ms_folded_program_of(archive->core->ledger, added.name->text);
    total->processes += added.processes;
    total->allocating += added.allocating;
    total->failed += added.failed;
    total->findings += added.findings;
    for (size_t at = 0; at < added.pools.count; at++)
        ms_folded_pool_add(total, &added.pools.items[at]);
    free(added.pools.items);
}

void ms_processes_transfer(ms_archive *archive, struct ms_results_file *file)
{
    struct ms_ledger *ledger = archive->core->ledger;
    for (ms_process *at = archive->loads ? NULL : ledger->first_process; has_more(archive, at);)
        at = transfer_process(archive, file, at)->next;
    size_t count = ms_archive_count(archive, ledger->folds.programs.count);
    for (size_t at = 0; at < count; at++)
        if (archive->loads)
            load_folded(archive);
        else
            transfer_folded(archive, &ledger->folds.programs.items[at]);
}
