/* SPDX-License-Identifier: Apache-2.0 */
/* Loads the results of all shards, and puts them in the order of one replay. */
#include "host/shards/shards.h"

#include <sys/param.h>

static void transfer_sum(ms_archive *archive, uint64_t *sum)
{
    uint64_t added = *sum;
    MS_TRANSFER(archive, added);
    *sum += archive->loads ? added : 0;
}

/* A replay has other sources than the run had, so they are known by name. */
static void transfer_attached_sources(ms_archive *archive)
{
    ms_instance *core = archive->core;
    if (!archive->loads) {
        for (const ms_instance *source = core->next; source; source = source->next)
            if (source->attached)
                ms_archive_name(archive, ms_intern(core, source->stage->name));
        ms_archive_name(archive, NULL);
        return;
    }
    for (const ms_name *name; (name = ms_archive_name(archive, NULL));)
        for (ms_instance *source = core->next; source; source = source->next)
            source->attached |= strcmp(source->stage->name, name->text) == 0;
}

/* An analyzer that has failed in one shard of a live run cannot clear the job. */
static void transfer_failure(ms_archive *archive, ms_instance *analyzer)
{
    bool failed = analyzer->failed;
    MS_TRANSFER(archive, failed);
    analyzer->failed |= failed;
}

/* It is a part of its own, so that a plugin that has failed can leave it out. */
static void transfer_plugin(ms_archive *archive, struct ms_results_file *file, ms_instance *plugin)
{
    ms_archive own = {archive->core, .loads = archive->loads};
    struct ms_part part = {0};
    if (!archive->loads) {
        ms_plugin_transfer(plugin, NULL, &own);
        part = ms_part_write(file, &own);
    }
    MS_TRANSFER(archive, part);
    transfer_failure(archive, plugin);
    if (!archive->loads || plugin->failed)
        return;
    own = part.size ? ms_part_read(archive->core, file->path, part) : own;
    ms_plugin_transfer(plugin, NULL, &own);
    archive->damaged |= !ms_archive_close(&own);
}

void ms_run_part_transfer(ms_archive *archive, struct ms_results_file *file,
                          struct ms_results *results)
{
    struct ms_host *host = archive->core->host;
    ms_processes_transfer(archive, file);
    ms_findings_transfer(archive, results);
    transfer_sum(archive, &host->ledger.event_count);
    transfer_sum(archive, &results->lost);
    transfer_sum(archive, &results->shards_started);
    transfer_sum(archive, &results->shards_found);
    uint64_t now = host->ledger.now;
    bool incomplete = results->incomplete;
    MS_TRANSFER(archive, now);
    MS_TRANSFER(archive, incomplete);
    host->ledger.now = MAX(host->ledger.now, now);
    results->incomplete |= incomplete;
    transfer_attached_sources(archive);
    for (ms_instance *plugin = host->core.next; plugin; plugin = plugin->next)
        if (plugin->run_transfer)
            transfer_plugin(archive, file, plugin);
        else if (plugin->allows_shards && plugin->stage->plugin->role == MS_ANALYZER)
            transfer_failure(archive, plugin);
}

/* Each shard has kept its own budget of processes. The program of each run stays. */
static bool load_shard(struct ms_host *host, const struct ms_shard *shard)
{
    ms_archive archive = ms_part_read(&host->core, shard->results, shard->catalog.run);
    ms_run_part_transfer(&archive, &(struct ms_results_file){shard->results}, &host->results);
    for (size_t at = 0; at < archive.objects[MS_PROCESSES].count && !archive.damaged; at++) {
        ms_process *process = (ms_process *)archive.objects[MS_PROCESSES].items[at];
        process->folded =
            ms_state_of(process)->end_announced && ms_should_fold(host, process) && at;
        if (process->folded)
            ms_fold(host, process);
    }
    bool whole = ms_archive_close(&archive);
    if (!whole)
        ms_results_refuse(&host->core, shard->results);
    return whole;
}

static int stamp_order(struct ms_stamp a, struct ms_stamp b)
{
    return MS_ORDER(a.time, b.time) ?: MS_ORDER(a.edition, b.edition);
}

static int finding_order(const void *left, const void *right)
{
    return stamp_order((*(struct ms_result *const *)left)->stamp,
                       (*(struct ms_result *const *)right)->stamp);
}

static int notice_order(const void *left, const void *right)
{
    return stamp_order(((const struct ms_notice_count *)left)->stamp,
                       ((const struct ms_notice_count *)right)->stamp);
}

static int process_order(const void *left, const void *right)
{
    const ms_process *a = *(ms_process *const *)left, *b = *(ms_process *const *)right;
    return MS_ORDER(a->begin_time, b->begin_time) ?: MS_ORDER(a->serial, b->serial);
}

static void sort_processes(struct ms_ledger *ledger)
{
    MS_ARRAY(ms_process *) all = {0};
    for (ms_process *process = ledger->first_process; process; process = process->next)
        *MS_ARRAY_PUSH(all) = process;
    MS_ARRAY_SORT(all, process_order);
    ms_process **link = &ledger->first_process;
    for (uint32_t at = 0; at < all.count; at++, link = &(*link)->next) {
        *link = ledger->last_process = all.items[at];
        all.items[at]->position = at;
    }
    *link = NULL;
    free(all.items);
}

void ms_shards_merge(struct ms_host *host, struct ms_shard *shards, size_t count)
{
    ms_devices_merge(&host->ledger, shards, count);
    bool whole = true;
    for (size_t at = 0; at < count; at++) {
        ms_progress(&host->core, "merging results", at, count);
        if (whole && shards[at].leader == &shards[at] && shards[at].results)
            whole = load_shard(host, &shards[at]);
        ms_catalog_free(&shards[at].catalog);
    }
    sort_processes(&host->ledger);
    MS_ARRAY_SORT(host->results.findings, finding_order);
    MS_ARRAY_SORT(host->results.notices, notice_order);
}
