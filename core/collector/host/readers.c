/* SPDX-License-Identifier: Apache-2.0 */
/* Has the readers play their files, and merges the events by time. */
#include "config/names.h"
#include "host/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

struct replay {
    struct ms_inputs inputs;
    ms_list operands;
    struct ms_names left; /* the operands that no reader takes */
};

static void refuse(struct ms_host *host, const char *path)
{
    struct ms_names readers = {0};
    for (const ms_instance *at = host->core.next; at; at = at->next)
        if (at->stage->plugin->recognize)
            ms_names_add(&readers, at->stage->name);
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
    if (file && input->reader && input->reader->stage->plugin->close_file) {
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
        /* One instant at a time, so that no process begins after the moment. */
        if (first->reader->host->moment) {
            until = first->time;
            if (!ms_moment_admits_time(first->reader->host, until))
                return;
        }
        first->reader->host->input_position = first->operand;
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

void ms_inputs_play(struct ms_inputs *inputs)
{
    struct ms_host *host = inputs->host;
    size_t count = 0;
    inputs->heap = ms_alloc(inputs->count + 1, sizeof(struct ms_input *));
    for (size_t i = 0; i < inputs->count && !host->results.failed; i++)
        if (inputs->items[i].reader)
            open_input(host, inputs->heap[count++] = &inputs->items[i]);
        else if (inputs->items[i].results)
            ms_fail(&host->core,
                    "%s: its folder holds no recording, and these results serve only a replay with "
                    "the build, analyzers and options of their run",
                    inputs->items[i].path);
    if (!host->results.failed)
        merge(inputs->heap, count);
    for (size_t i = 0; i < inputs->count; i++)
        close_input(&inputs->items[i]);
    ms_host_enter(&host->core);
    ms_backlog_clear(&host->backlog);
}

static void play_inputs(void *context)
{
    struct replay *replay = context;
    struct ms_inputs *inputs = &replay->inputs;
    struct ms_host *host = inputs->host;
    for (size_t i = 0; i < replay->operands.count && !host->results.failed; i++) {
        size_t first = inputs->count;
        if (!ms_inputs_add(inputs, replay->operands.items[i]))
            ms_names_add(&replay->left, replay->operands.items[i]);
        while (first < inputs->count)
            inputs->items[first++].operand = i;
    }
    if (replay->left.count && !inputs->has_other_sources && !host->results.failed)
        refuse(host, replay->left.items[0]);
    if (host->results.failed || replay->left.count || !ms_inputs_split(inputs))
        ms_inputs_play(inputs);
}

size_t ms_input_position(ms_instance *self)
{
    return self->host->input_position;
}

void ms_host_read_inputs(struct ms_host *host)
{
    ms_list operands = host->inputs;
    struct replay replay = {{host}, operands};
    for (const ms_instance *at = host->core.next; at; at = at->next)
        replay.inputs.has_other_sources |= at->stage->plugin->read != NULL;
    if (!ms_host_guard(host, play_inputs, &replay))
        ms_publish(&host->core, &(ms_event){.kind = MS_LOSS, .text = "reading was cut short"});

    host->inputs = (ms_list){replay.left.items, replay.left.count};
    if (replay.left.count && (!host->results.failed || ms_processes(&host->core)))
        ms_host_read(host);
    /* Else a description would play a source's events twice on the recording that it made. */
    for (const ms_instance *at = host->core.next; at && !replay.left.count; at = at->next)
        if (at->stage->plugin->read)
            ms_notice(&host->core, NULL, "unused_source",
                      "the source %s was not run, because readers took all the files",
                      at->stage->name);
    host->inputs = operands;

    for (size_t i = 0; i < replay.inputs.count; i++) {
        if (replay.inputs.items[i].fd >= 0)
            close(replay.inputs.items[i].fd);
        free(replay.inputs.items[i].path);
        free(replay.inputs.items[i].results);
    }
    ms_map_free(&replay.inputs.seen, NULL);
    free(replay.inputs.items);
    free(replay.left.items);
    free(replay.inputs.heap);
}
