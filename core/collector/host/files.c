/* SPDX-License-Identifier: Apache-2.0 */
#include "host/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DEPTH = 32, HEAD_BYTES = 16384, MIN_PIPE_HEAD_BYTES = 512, PIPE_WAIT_MS = 10 };

/* Reads the first bytes of a file or pipe, and leaves them to be read again. */
static size_t peek(int fd, char *head)
{
    int copy[2];
    ssize_t length = pread(fd, head, HEAD_BYTES, 0);
    if (length >= 0 || errno != ESPIPE || pipe2(copy, O_CLOEXEC))
        return (size_t)MAX(length, 0);
    for (bool closed = false;; closed = poll(&(struct pollfd){.fd = fd}, 1, PIPE_WAIT_MS)) {
        length = tee(fd, copy[1], HEAD_BYTES, 0) > 0 ? read(copy[0], head, HEAD_BYTES) : 0;
        if (length <= 0 || length >= MIN_PIPE_HEAD_BYTES || closed)
            break;
    }
    close(copy[0]);
    close(copy[1]);
    return (size_t)MAX(length, 0);
}

/* A file that cannot be opened may still be known by its name, and is then an error later. */
static struct ms_input offer(const struct ms_inputs *inputs, char *path, bool named)
{
    struct ms_host *host = inputs->host;
    struct ms_input input = {path, .fd = open(path, O_RDONLY | O_CLOEXEC)};
    char head[HEAD_BYTES + 1];
    ms_offered_file file = {path, head, peek(input.fd, head), named};
    head[file.head_size] = '\0';
    int best = named && !inputs->has_other_sources ? MS_NO_MATCH : MS_MATCH_GUESS;
    for (ms_instance *reader = host->core.next; reader && best < MS_MATCH; reader = reader->next) {
        if (!reader->stage->plugin->recognize)
            continue;
        ms_host_enter(reader);
        int match = reader->stage->plugin->recognize(reader, reader->stage->state, &file);
        ms_host_enter(&host->core);
        if (match > best)
            input.reader = reader, input.match = best = match;
    }
    /* A named file stays open: it may be a pipe, which would lose what it holds. */
    if (!named && input.fd >= 0) {
        close(input.fd);
        input.fd = -1;
    }
    return input;
}

static bool is_new(ms_map *seen, const struct stat *status)
{
    uint64_t key = status->st_ino ^ ms_scatter(status->st_dev);
    bool known = ms_map_get(seen, key);
    ms_map_put(seen, key, seen);
    return !known;
}

static void add(struct ms_inputs *inputs, struct ms_input input)
{
    struct stat status;
    if (!stat(input.path, &status) && !is_new(&inputs->seen, &status)) {
        free(input.results);
        input = (struct ms_input){input.path, .fd = input.fd};
    }
    *MS_ARRAY_PUSH(*inputs) = input;
}

/* Saved results are used only if their folder has at most one input. Takes over the path. */
static void add_results(struct ms_inputs *inputs, size_t first_of_folder, char *path)
{
    if (inputs->count == first_of_folder)
        add(inputs, (struct ms_input){ms_format("%s", path), .results = path, .fd = -1});
    else if (inputs->count == first_of_folder + 1 && inputs->items[first_of_folder].reader)
        inputs->items[first_of_folder].results = path;
    else
        free(path);
}

struct search {
    struct ms_inputs *inputs;
    ms_map folders;
    bool with_replays;
    bool found;
};

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* The output of a replay repeats the runs that it read, which may lie beside it. */
static bool is_wanted(const struct search *search, const char *folder)
{
    char *real = realpath(folder, NULL);
    char *own = ms_format("*-%d?(-+([0-9]))-replay", getpid());
    bool wanted = real && fnmatch(search->with_replays ? own : "*/+([0-9])-+([0-9])-*-replay", real,
                                  FNM_EXTMATCH) != 0;
    free(own);
    free(real);
    return wanted;
}

static void add_folder(struct search *search, const char *path, int depth)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, versionsort), best_match = 0;
    if (count < 0) {
        ms_fail(&search->inputs->host->core, "%s: %s", path, strerror(errno));
        return;
    }
    char *results = NULL;
    struct ms_input *files = ms_alloc((size_t)count + 1, sizeof *files);
    for (int i = 0; i < count; i++) {
        char *child = files[i].path =
            ms_format("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name);
        struct stat status = {0};
        stat(child, &status);
        if (S_ISREG(status.st_mode) && strcmp(entries[i]->d_name, MS_RESULTS_NAME) == 0)
            results = ms_format("%s", child);
        else if (S_ISREG(status.st_mode))
            files[i] = offer(search->inputs, child, false);
        else if (S_ISDIR(status.st_mode) && depth < MAX_DEPTH && is_wanted(search, child) &&
                 is_new(&search->folders, &status))
            add_folder(search, child, depth + 1);
        best_match = MAX(best_match, files[i].match);
        free(entries[i]);
    }
    size_t first = search->inputs->count;
    for (struct ms_input *file = files; file < files + count; file++) {
        if (file->reader && (file->match == best_match || file->match == MS_MATCH))
            add(search->inputs, *file);
        else
            free(file->path);
    }
    search->found |= best_match > 0 || results;
    if (results)
        add_results(search->inputs, first, results);
    free(files);
    free(entries);
}

static int is_shard(const struct dirent *entry)
{
    return fnmatch(MS_SHARD_FOLDERS, entry->d_name, 0) == 0;
}

/* The recording of a live run with shards stands for theirs too. */
static void add_files_of_shards(struct ms_inputs *inputs, const char *path)
{
    const char *name = basename(path);
    char *folder = ms_format("%.*s", (int)(name - path), path);
    struct dirent **entries = NULL;
    int count = scandir(*folder ? folder : ".", &entries, is_shard, versionsort);
    for (int at = 0; at < count; at++) {
        char *part = ms_format("%s%s/%s", folder, entries[at]->d_name, name);
        if (access(part, F_OK) == 0)
            add(inputs, offer(inputs, part, true));
        else
            free(part);
        free(entries[at]);
    }
    free(entries);
    free(folder);
}

bool ms_inputs_add(struct ms_inputs *inputs, const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return false;
    if (!S_ISDIR(status.st_mode)) {
        struct ms_input input = offer(inputs, ms_format("%s", path), true);
        add(inputs, input);
        if (input.reader && ms_starts_with(basename(path), MS_RECORDING_NAME))
            add_files_of_shards(inputs, path);
        return input.reader;
    }
    struct search search = {inputs};
    for (int pass = 0; pass < 2 && !search.found && !inputs->host->results.failed; pass++) {
        search.with_replays = pass;
        add_folder(&search, path, 0);
        ms_map_free(&search.folders, NULL);
    }
    return search.found;
}
