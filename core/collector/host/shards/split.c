/* SPDX-License-Identifier: Apache-2.0 */
/* Makes a shard of each input of a replay, and has those analyzed that lack results. */
#include "host/shards/shards.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Less than this is replayed in about the time that a split would save. */
#define MIN_SPLIT_BYTES (1 << 20)
#define RECORDER "protobuf"

struct ms_split {
    struct ms_host *host;
    struct ms_inputs *inputs;
    struct ms_shard *shards, *end;
    struct ms_tasks tasks;
    const struct ms_shard *analyzed; /* in a fork */
    bool leaves_report;
};

/* ---- Whether to split ---- */

bool ms_is_recorder(const ms_instance *plugin)
{
    return strcmp(plugin->stage->plugin->name, RECORDER) == 0;
}

static bool pipeline_allows_shards(const struct ms_host *host)
{
    for (const ms_instance *at = host->core.next; at; at = at->next) {
        bool only_reads_files = at->stage->plugin->recognize && !at->stage->plugin->read;
        if (!at->allows_shards && !only_reads_files && !ms_is_recorder(at))
            return false;
    }
    return !host->moment;
}

/* A replay shows all that was captured, unless it has a capture window of its own. */
static bool shows_all_of(const struct ms_settings *replay, const struct ms_settings *capture)
{
    bool narrows = replay->events_given || replay->level_given || replay->stopped ||
                   replay->device_count || replay->step_count;
    return !narrows || memcmp(replay, capture, sizeof *replay) == 0;
}

static void take_saved_results(struct ms_host *host, struct ms_shard *shard, const ms_name *stages)
{
    const char *path = shard->input->results;
    if (!ms_catalog_read(host, path, &shard->catalog))
        ms_results_refuse(&host->core, path);
    else if (shard->catalog.stages == stages &&
             shows_all_of(&host->pipeline->settings, &shard->catalog.settings))
        shard->results = ms_format("%s", path);
}

/* Returns whether the split is possible and saves time. */
static bool plan(struct ms_split *split)
{
    struct ms_host *host = split->host;
    if (!pipeline_allows_shards(host))
        return false;
    const ms_name *stages = ms_stages_text(host);
    off_t bytes = 0;
    bool has_results = false;
    for (struct ms_shard *shard = split->shards; shard < split->end; shard++) {
        const ms_instance *reader = shard->input->reader;
        struct stat status = {0};
        if (shard->input->results)
            take_saved_results(host, shard, stages);
        /* A pipe could not be read again after a failure. */
        if (!shard->results && (!reader || !reader->allows_shards ||
                                stat(shard->input->path, &status) || !S_ISREG(status.st_mode)))
            return false;
        bytes += status.st_size;
        has_results |= shard->results != NULL;
    }
    return !host->results.failed &&
           (has_results || bytes >= MIN_SPLIT_BYTES || host->pipeline->jobs || split->tasks.folder);
}

/* ---- Analyzing ---- */

static void drop_recorders(struct ms_host *host, bool close)
{
    for (ms_instance *plugin = host->core.next; plugin; plugin = plugin->next)
        if (ms_is_recorder(plugin)) {
            ms_unsubscribe(plugin, MS_ALL_KINDS, NULL);
            ms_host_call(plugin, close ? plugin->stage->plugin->close : NULL);
            plugin->failed = plugin->crashed = true;
        }
}

static char *temporary_path(const struct ms_split *split, const struct ms_shard *shard)
{
    return ms_format("%s/.results-%td", split->tasks.folder ?: split->host->folder.path,
                     shard - split->shards);
}

/* In a fork. It prints nothing: if it fails, all inputs are replayed together, with messages. */
static void analyze(void *context)
{
    const struct ms_split *split = context;
    const struct ms_shard *leader = split->analyzed;
    struct ms_host *host = split->host;
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    drop_recorders(host, false);
    for (struct ms_shard *shard = split->shards; shard < split->end; shard++) {
        shard->input->fd = -1; /* its position is the parent's too */
        if (shard->leader != leader)
            *shard->input = (struct ms_input){0};
    }
    char *path = temporary_path(split, leader);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    free(path);
    ms_inputs_play(split->inputs);
    ms_host_finish(host);
    ms_results_write(host, fd);
}

static bool start_analysis(struct ms_split *split, const struct ms_shard *shard)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        split->analyzed = shard;
        /* A reader's crash must not jump back into the parent's work. */
        if (getppid() == parent)
            ms_host_guard(split->host, analyze, split);
        _exit(0);
    }
    return child > 0;
}

static bool lacks_results(const struct ms_shard *shard)
{
    return shard->leader == shard && !shard->results;
}

/* A task takes the next shard when it has a free core. True if this one ended the last. */
static bool analyze_all(struct ms_split *split, const struct ms_tasks *tasks)
{
    size_t count = (size_t)(split->end - split->shards);
    uint64_t taken = 0, ended = 0, running = 0;
    while (taken < count || running) {
        ms_progress(&split->host->core, "analyzing shards", ended, count);
        if (taken >= count || running == (split->host->pipeline->jobs ?: ms_core_count())) {
            wait(NULL);
            running--;
        } else if ((taken = ms_tasks_count(tasks, "taken", taken)) > count) {
            continue;
        } else if (lacks_results(&split->shards[taken - 1]) &&
                   start_analysis(split, &split->shards[taken - 1])) {
            running++;
            continue;
        }
        ended = ms_tasks_count(tasks, "ended", ended);
    }
    return ended == count;
}

static bool take_new_results(struct ms_split *split)
{
    bool all = true;
    for (struct ms_shard *shard = split->shards; shard < split->end; shard++)
        if (lacks_results(shard))
            all &= ms_catalog_read(split->host, shard->results = temporary_path(split, shard),
                                   &shard->catalog);
    return all;
}

static bool has_failed_request(const struct ms_shard *shard)
{
    for (size_t at = 0; at < shard->catalog.devices.count; at++)
        if (shard->catalog.devices.items[at].has_failed_request)
            return true;
    return false;
}

/* The cause of a failed request may lie in another run on the device, so they need one ledger. */
static void join_neighbours(struct ms_split *split, const struct ms_shard *failed)
{
    struct ms_shard *leader = failed->leader;
    for (struct ms_shard *other = split->shards; other < split->end; other++) {
        const struct ms_shard *joining = other->leader;
        if (joining == leader || !other->input->reader ||
            !ms_failed_on_shared_device(failed, other))
            continue;
        for (struct ms_shard *member = split->shards; member < split->end; member++)
            member->leader = member->leader == joining ? leader : member->leader;
        free(leader->results);
        leader->results = NULL;
    }
}

/* ---- The merged run ---- */

/* They take the place of a recording of all events, which no shard has. */
static void link_recordings(struct ms_split *split)
{
    const struct ms_folder *folder = &split->host->folder;
    if (!folder->names.count)
        return;
    drop_recorders(split->host, true);
    for (size_t at = 0; at < folder->names.count; at++)
        unlinkat(folder->fd, folder->names.items[at], 0);
    for (struct ms_shard *shard = split->shards; shard < split->end; shard++) {
        char *target = shard->input->reader ? realpath(shard->input->path, NULL) : NULL;
        char *name = target
                         ? ms_format("%td-%s", shard - split->shards + 1, strrchr(target, '/') + 1)
                         : NULL;
        if (target && symlinkat(target, folder->fd, name) != 0)
            ms_notice(&split->host->core, NULL, "output",
                      "this folder has no links to the recordings: %s", strerror(errno));
        free(name);
        free(target);
    }
}

bool ms_inputs_split(struct ms_inputs *inputs)
{
    struct ms_host *host = inputs->host;
    struct ms_split *split = host->split = ms_alloc(1, sizeof *split);
    struct ms_shard *shards = ms_alloc(inputs->count + 1, sizeof *shards);
    size_t count = 0;
    for (size_t at = 0; at < inputs->count; at++)
        if (inputs->items[at].reader || inputs->items[at].results)
            shards[count++].input = &inputs->items[at];
    *split = (struct ms_split){host, inputs, shards, shards + count};
    if (!host->folder.path || !count || (count == 1 && shards->input->reader))
        return false;
    for (struct ms_shard *shard = split->shards; shard < split->end; shard++)
        shard->leader = shard;
    split->tasks = ms_tasks_join(inputs);
    if (!plan(split))
        return split->leaves_report =
                   !host->results.failed && ms_tasks_count(&split->tasks, "taken", 0) > 1;
    if (!analyze_all(split, &split->tasks))
        return split->leaves_report = true;
    if (!take_new_results(split))
        return false;
    for (struct ms_shard *shard = split->shards; shard < split->end; shard++)
        if (has_failed_request(shard) && shard->input->reader)
            join_neighbours(split, shard);
    analyze_all(split, &(struct ms_tasks){0});
    if (!take_new_results(split))
        return false;
    ms_shards_merge(host, split->shards, count);
    link_recordings(split);
    return true;
}

bool ms_host_leaves_report(const struct ms_host *host)
{
    return host->split && host->split->leaves_report;
}

void ms_split_free(struct ms_split *split)
{
    if (!split)
        return;
    for (struct ms_shard *shard = split->shards; shard < split->end; shard++) {
        char *path = shard->leader && !split->leaves_report ? temporary_path(split, shard) : NULL;
        if (path)
            unlink(path);
        free(path);
        ms_catalog_free(&shard->catalog);
        free(shard->results);
    }
    ms_tasks_leave(&split->tasks);
    free(split->shards);
    free(split);
}
