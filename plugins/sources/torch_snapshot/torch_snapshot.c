/* SPDX-License-Identifier: Apache-2.0 */
/* The reader of PyTorch's memory snapshots. Each file is one process. */
#include "../../common/pickle_opcodes.h"
#include "snapshot.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define OOM_FILE_PREFIX "oom_snapshot_" /* torch_npu adds the pid and the time */

struct reader {
    int device_type;
    uint32_t file_count;
};

static const char *const device_types[] = {"auto", "npu", "cuda", NULL};

static bool has_key(const ms_offered_file *file, const char *key)
{
    return memmem(file->head, file->head_size, key, strlen(key));
}

static int recognize(ms_instance *self, void *state, const ms_offered_file *file)
{
    (void)self, (void)state;
    bool is_pickle = (uint8_t)file->head[0] == OP_PROTO;
    bool has_keys = has_key(file, "device_traces") || has_key(file, "total_size");
    bool has_suffix = !fnmatch("*.@(pickle|pkl)", file->path, FNM_EXTMATCH | FNM_CASEFOLD);
    if ((is_pickle && has_keys) || (file->named && has_suffix) ||
        !fnmatch("*snapshot*.@(pickle|pkl)", basename(file->path), FNM_EXTMATCH))
        return MS_MATCH_SNAPSHOT;
    return is_pickle ? MS_MATCH_GUESS : MS_NO_MATCH;
}

/* The number after the last `word` in the text that has one, or -1. */
static int32_t number_after(const char *text, const char *word)
{
    long number = -1;
    while ((text = strcasestr(text, word))) {
        text += strlen(word);
        text += *text && strchr("_-=.", *text);
        if (isdigit((unsigned char)*text))
            number = strtol(text, NULL, 10);
    }
    return number <= INT32_MAX ? (int32_t)number : -1;
}

/* A file names no process, so its name stands for the command, and may show the rank or pid. */
static ms_process process_of(ms_instance *self, const char *path, uint32_t position)
{
    const char *name = basename(path), *folder = name - (name > path);
    while (folder > path && folder[-1] != '/')
        folder--;
    int32_t pid = number_after(name, OOM_FILE_PREFIX);
    return (ms_process){.command = ms_intern(self, name),
                        .pid = pid > 0 ? (uint32_t)pid : position,
                        .rank = number_after(folder, "rank")};
}

static void *open_snapshot(ms_instance *self, void *state, int fd, const char *path)
{
    static const uint32_t types[] = {MS_DEVICE_NONE, MS_DEVICE_NPU, MS_DEVICE_CUDA};
    struct reader *reader = state;
    struct snapshot *snapshot = ms_alloc(1, sizeof *snapshot);
    *snapshot = (struct snapshot){self, path, process_of(self, path, ++reader->file_count),
                                  types[reader->device_type]};
    snapshot_load(snapshot, fd);
    return snapshot;
}

static uint64_t play(ms_instance *self, void *file, uint64_t until)
{
    (void)self;
    return snapshot_play(file, until);
}

static void close_snapshot(ms_instance *self, void *file)
{
    (void)self;
    struct snapshot *snapshot = file;
    for (size_t i = 0; i < snapshot->devices.count; i++) {
        struct device *device = &snapshot->devices.items[i];
        free(device->last_blocks.items);
        free(device->first_blocks.items);
        free(device->workspaces.items);
        ranges_free(&device->last_segments);
        ranges_free(&device->unmap_edges);
        ranges_free(&device->segments);
    }
    ms_table_free(&snapshot->dumped_segments);
    ms_table_free(&snapshot->steps.depths);
    free(snapshot->devices.items);
    free(snapshot->entries.items);
    free(snapshot->annotations.items);
    free(snapshot->stacks.items);
    free(snapshot->contexts.items);
    free(snapshot->trace_storage);
    free(snapshot->settings);
    free(snapshot);
}

static const ms_option options[] = {
    {"device_type", MS_OPTION_CHOICE, offsetof(struct reader, device_type), "auto",
     "the type of device that the snapshots come from; auto infers it from their contents",
     .choices = device_types},
    {0},
};

MS_PLUGIN(.name = "torch_snapshot", .help = "reads the memory snapshots of PyTorch and torch_npu",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(struct reader),
          .options = options, .recognize = recognize, .open_file = open_snapshot, .play = play,
          .close_file = close_snapshot);
