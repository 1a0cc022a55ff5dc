/* SPDX-License-Identifier: Apache-2.0 */
/* The results of a live run that has several collectors. The first one merges those of the rest. */
#include "host/shards/shards.h"

#include <errno.h>
#include <unistd.h>

/* It is hidden, so that a replay of the folder does not take it for the last one. */
#define RUNNING_RESULTS_NAME "." MS_RESULTS_NAME
#define TOPIC_STARTED "shard_started"
#define TOPIC_BEGUN "shard_begun"

const ms_instance *ms_host_unshardable_plugin(const struct ms_host *host)
{
    for (const ms_instance *at = host->core.next; at; at = at->next) {
        const ms_plugin *plugin = at->stage->plugin;
        bool is_only_a_probe = plugin->role == MS_SOURCE && !plugin->open;
        if (plugin->read || !(at->allows_shards || is_only_a_probe || ms_is_recorder(at)))
            return at;
    }
    return NULL;
}

void ms_host_note_shard(struct ms_host *host, unsigned shard, uint64_t time)
{
    const char *topic = host->pipeline->shard ? TOPIC_BEGUN : TOPIC_STARTED;
    char *text = ms_format("some ranks are recorded in the folder " MS_SHARD_FOLDER, shard);
    ms_publish(&host->core, &(ms_event){.kind = MS_NOTICE,
                                        .time = time,
                                        .name = ms_intern(&host->core, topic),
                                        .text = text});
    free(text);
}

bool ms_count_shard_notice(struct ms_host *host, const ms_event *notice)
{
    const char *topic = notice->name ? notice->name->text : "";
    bool started = strcmp(topic, TOPIC_STARTED) == 0, begun = strcmp(topic, TOPIC_BEGUN) == 0;
    host->results.shards_started += started;
    host->results.shards_found += begun;
    return started || begun;
}

void ms_host_check_shards(struct ms_host *host)
{
    const struct ms_results *results = &host->results;
    if (results->shards_found >= results->shards_started)
        return;
    char *cause = ms_format("this report lacks the ranks of %s of the run's %s other collectors; "
                            "give `memscope replay` the run's whole folder",
                            ms_count_text(results->shards_started - results->shards_found).text,
                            ms_count_text(results->shards_started).text);
    ms_publish(&host->core, &(ms_event){.kind = MS_LOSS, .text = cause});
    free(cause);
}

void ms_host_set_collector_count(struct ms_host *host, uint32_t count)
{
    host->collector_count = count;
}

uint32_t ms_collector_count(ms_instance *self)
{
    return self->host->collector_count;
}

/* ---- In a shard ---- */

ms_refusal ms_host_save_running_results(struct ms_host *host)
{
    return ms_results_save(host, RUNNING_RESULTS_NAME)
               ? NULL
               : ms_format("cannot write to %s: %s", host->folder.path, strerror(errno));
}

int ms_host_end_shard(struct ms_host *host)
{
    ms_host_finish(host);
    ms_folder_release(&host->folder, 0);
    unlinkat(host->folder.fd, RUNNING_RESULTS_NAME, 0);
    if (!ms_results_save(host, MS_RESULTS_NAME))
        ms_fail(&host->core, "cannot write %s/" MS_RESULTS_NAME ": %s", host->folder.path,
                strerror(errno));
    ms_host_close_plugins(host);
    return ms_host_free(host);
}

/* ---- In the first collector ---- */

/* Its use of each device is added to the shards' like one of theirs. */
static struct ms_catalog take_own_catalog(struct ms_host *host)
{
    struct ms_catalog catalog = ms_catalog_of(host);
    for (const ms_device_totals *totals = host->ledger.devices; totals; totals = totals->next) {
        struct ms_device_state *device = ms_device_state(totals);
        *device = (struct ms_device_state){
            {totals->host, totals->next, .device = totals->device, .use = &device->use}};
    }
    return catalog;
}

static bool any_failed_on_shared_device(const struct ms_shard *shards, size_t count)
{
    for (const struct ms_shard *failed = shards; failed < shards + count; failed++)
        for (const struct ms_shard *other = shards; other < shards + count; other++)
            if (other != failed && ms_failed_on_shared_device(failed, other))
                return true;
    return false;
}

void ms_host_merge_shards(struct ms_host *host, const unsigned *numbers, size_t count,
                          bool one_failed)
{
    struct ms_shard *shards = ms_alloc(count + 1, sizeof *shards);
    shards[0] = (struct ms_shard){.leader = shards, .catalog = take_own_catalog(host)};
    for (size_t at = 0; at < count; at++) {
        struct ms_shard *shard = &shards[at + 1];
        char *path = ms_format("%s/" MS_SHARD_FOLDER "/%s", host->folder.path, numbers[at],
                               host->results.frozen ? RUNNING_RESULTS_NAME : MS_RESULTS_NAME);
        /* Pools are loaded from the file later, so the path must last. */
        shard->results = (char *)ms_intern(&host->core, path)->text;
        if (ms_catalog_read(host, path, &shard->catalog))
            shard->leader = shard;
        free(path);
    }
    if (any_failed_on_shared_device(shards, count + 1))
        ms_notice(&host->core, NULL, "shared_device",
                  "ranks of several shards used the device of a failed request, and each took the "
                  "others' memory for untraced; `memscope replay %s` names them",
                  host->folder.path);
    for (const ms_instance *added = host->core.next; added; added = added->next)
        if (added->stage->plugin->role == MS_SINK && !added->allows_shards &&
            !ms_is_recorder(added))
            ms_notice(&host->core, NULL, "output",
                      "the job added the sink %s, so the files of some ranks are in the "
                      "subfolders " MS_SHARD_FOLDERS,
                      added->stage->name);
    ms_shards_merge(host, shards, count + 1);
    host->has_merged = true;
    host->results.failed |= one_failed && !host->results.incomplete;
    free(shards);
}
