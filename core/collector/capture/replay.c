/* SPDX-License-Identifier: Apache-2.0 */
/* A run with no program: the readers play their files, which are merged by time. */
#include "capture/files.h"
#include "capture/run.h"
#include "config/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

ms_refusal ms_use_readers(struct ms_pipeline *pipeline)
{
    for (size_t i = pipeline->stage_count; i-- > 0;) {
        const ms_plugin *plugin = pipeline->stages[i]->plugin;
        if (plugin->probe && !plugin->read && !plugin->recognize)
            ms_pipeline_remove(pipeline, i);
    }
    struct ms_names names = {0};
    ms_plugin_names(&pipeline->arena, pipeline->search_path, &names);
    ms_refusal refusal = NULL;
    for (size_t i = 0; i < names.count && !refusal; i++) {
        struct ms_node name = ms_node_of_flag(NULL, names.items[i]);
        struct ms_stage *stage;
        /* One that does not load may be no reader at all. `memscope plugins` names its fault. */
        ms_refusal fault = ms_stage_load(pipeline, &name, NULL, MS_SOURCE, &stage);
        bool wanted = !fault && stage->plugin->recognize;
        for (size_t j = 0; wanted && j < pipeline->stage_count; j++)
            wanted = pipeline->stages[j]->plugin->recognize != stage->plugin->recognize;
        if (wanted)
            refusal = ms_pipeline_add(pipeline, &name, NULL, MS_SOURCE, &stage);
        free(fault);
    }
    free(names.items);
    return refusal;
}

struct replay {
    struct ms_inputs inputs;
    ms_list operands;
    struct ms_names left; /* the operands that no reader takes */
    struct ms_input **heap;
};

static void refuse(struct ms_host *host, const char *path)
{
    struct ms_names readers = {0};
    for (size_t i = 0; i < host->instance_count; i++)
        if (host->instances[i]->stage->plugin->recognize)
            ms_names_add(&readers, host->instances[i]->stage->name);
    char *names = ms_names_text(readers.items);
    struct stat status;
    if (stat(path, &status) || access(path, R_OK))
        ms_fail(&host->core, "%s: %s", path, strerror(errno));
    else
        ms_fail(&host->core, "%s %s (the readers are %s)", path,
                S_ISDIR(status.st_mode)
                    ? "holds no recording, and no other file that a reader recognizes"
                    : "is neither a recording nor a dump, and no other reader recognizes it",
                names);
    free(names);
    free(readers.items);
}

static void open_input(struct ms_host *host, struct ms_input *input)
{
    const struct ms_stage *stage = input->reader->stage;
    if (input->fd < 0 && (input->fd = open(input->path, O_RDONLY | O_CLOEXEC)) < 0) {
        ms_fail(&host->core, "%s: %s", input->path, strerror(errno));
    } else if (!stage->plugin->open_file || !stage->plugin->play) {
        ms_fail(input->reader, "it recognizes %s, but lacks open_file or play", input->path);
    } else {
        ms_host_enter(input->reader);
        input->file = stage->plugin->open_file(input->reader, stage->state, input->fd, input->path);
    }
}

static void close_input(struct ms_input *input)
{
    void *file = input->file;
    input->file = NULL;
    if (file && input->reader->stage->plugin->close_file) {
        ms_host_enter(input->reader);
        input->reader->stage->plugin->close_file(input->reader, file);
    }
}

/* Restores a binary heap, earliest first, whose top has changed. */
static void sift_down(struct ms_input **heap, size_t count)
{
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->time < heap[child]->time;
        if (heap[at]->time <= heap[child]->time)
            return;
        struct ms_input *moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

/* Inputs start at time 0, so they start as a heap. */
static void merge(struct ms_input **heap, size_t count)
{
    while (count) {
        struct ms_input *first = heap[0];
        uint64_t until = MS_END_OF_FILE;
        for (size_t child = 1; child <= 2 && child < count; child++)
            until = MIN(until, heap[child]->time);
        ms_host_enter(first->reader);
        first->time = first->reader->failed
                          ? MS_END_OF_FILE
                          : first->reader->stage->plugin->play(first->reader, first->file, until);
        if (first->time == MS_END_OF_FILE) {
            close_input(first);
            heap[0] = heap[--count];
        }
        sift_down(heap, count);
    }
}

static void play_inputs(void *context)
{
    struct replay *replay = context;
    struct ms_inputs *inputs = &replay->inputs;
    struct ms_host *host = inputs->host;
    for (size_t i = 0; i < replay->operands.count && !host->failed; i++)
        if (!ms_inputs_add(inputs, replay->operands.items[i]))
            ms_names_add(&replay->left, replay->operands.items[i]);
    if (replay->left.count && !inputs->has_other_sources && !host->failed)
        refuse(host, replay->left.items[0]);

    size_t count = 0;
    replay->heap = ms_alloc(inputs->count + 1, sizeof(struct ms_input *));
    for (size_t i = 0; i < inputs->count && !host->failed; i++)
        if (inputs->items[i].reader)
            open_input(host, replay->heap[count++] = &inputs->items[i]);
    if (!host->failed)
        merge(replay->heap, count);
    for (size_t i = 0; i < inputs->count; i++)
        close_input(&inputs->items[i]);
    ms_host_leave(host);
    ms_backlog_clear(host);
}

static void read_inputs(struct ms_host *host, ms_list operands)
{
    struct replay replay = {{host}, operands};
    for (size_t i = 0; i < host->instance_count; i++)
        replay.inputs.has_other_sources |= host->instances[i]->stage->plugin->read != NULL;
    if (!ms_host_guard(host, play_inputs, &replay))
        ms_publish(&host->core, &(ms_event){.kind = MS_LOSS, .text = "reading was cut short"});

    host->inputs = (ms_list){replay.left.items, replay.left.count};
    if (replay.left.count && (!host->failed || ms_processes(&host->core)))
        ms_host_read(host);
    /* Else a description would play a source's events twice on the recording that it made. */
    for (size_t i = 0; i < host->instance_count && !replay.left.count; i++)
        if (host->instances[i]->stage->plugin->read)
            ms_notice(&host->core, NULL, "unused_source",
                      "the source %s was not run, because readers took all the files",
                      host->instances[i]->stage->name);
    host->inputs = operands;

    for (size_t i = 0; i < replay.inputs.count; i++) {
        if (replay.inputs.items[i].fd >= 0)
            close(replay.inputs.items[i].fd);
        free(replay.inputs.items[i].path);
    }
    ms_map_free(&replay.inputs.seen, NULL);
    free(replay.inputs.items);
    free(replay.left.items);
    free(replay.heap);
}

int ms_run_replay(struct ms_pipeline *pipeline, ms_list inputs)
{
    /* A file that grows past the limit is one sink's failure, not the end of the run. */
    signal(SIGXFSZ, SIG_IGN);
    /* Every rank's file stays open while they are merged. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    struct ms_host *host = ms_host_open(pipeline, inputs, false, NULL);
    if (!host)
        return MS_STATUS_FAILED;
    read_inputs(host, inputs);
    if (host->failed && !ms_processes(&host->core)) {
        ms_host_abandon(host);
        return MS_STATUS_FAILED;
    }
    /* Only now, as `latest` may be what was read. */
    ms_host_point_latest(host);
    return ms_host_finish(host);
}
