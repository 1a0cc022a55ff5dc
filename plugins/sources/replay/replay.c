/* SPDX-License-Identifier: Apache-2.0 */
/* The replay source: opens each file by its kind, and merges their events by time. */
#include "dump.h"
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define SQLITE_MAGIC "SQLite format 3"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"

struct replay {
    struct files files;
    struct dump *dumps; /* one for each file; those of recordings stay empty */
    struct input **inputs;
    size_t input_count;
};

/* Reads the first bytes of a file or pipe, and leaves them to be read again. */
static ssize_t peek(int fd, char *bytes, size_t count)
{
    int copy[2];
    ssize_t length = pread(fd, bytes, count, 0);
    if (length >= 0 || pipe2(copy, O_CLOEXEC))
        return length;
    length = tee(fd, copy[1], count, 0) > 0 ? read(copy[0], bytes, count) : 0;
    close(copy[0]);
    close(copy[1]);
    return length;
}

/* Every rank's recording stays open while they are merged. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool open_file(ms_instance *self, struct replay *replay, size_t index)
{
    const char *path = replay->files.items[index].path;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        ms_fail(self, "%s: %s", path, strerror(errno));
        return false;
    }
    char magic[sizeof SQLITE_MAGIC] = {0};
    ssize_t length = peek(fd, magic, sizeof magic);
    /* A rank that died at once, or met a full disk, leaves a recording with next to nothing. */
    bool stub = length < (ssize_t)strlen(ZSTD_MAGIC) && !fnmatch("*.pb.zst", path, 0);
    if (stub || !memcmp(magic, ZSTD_MAGIC, strlen(ZSTD_MAGIC))) {
        struct input *input = recording_open(self, fd, path);
        if (input)
            replay->inputs[replay->input_count++] = input;
        return input != NULL;
    }

    struct dump *dump = &replay->dumps[index];
    *dump = (struct dump){.self = self, .path = path};
    bool loaded =
        !memcmp(magic, SQLITE_MAGIC, sizeof magic) ? sqlite_load(dump) : csv_load(dump, fd);
    close(fd);
    dump_sort(dump);
    return loaded;
}

/* The length of ROOT in ROOT/device_N/dump/FILE, or of the whole path if it is not like that. */
static size_t job_root_length(const char *path)
{
    size_t length = strlen(path);
    const char *end = path + length;
    for (int i = 0; i < 3 && end; i++)
        end = memrchr(path, '/', (size_t)(end - path));
    return end && !fnmatch("/device_*/dump/*", end, FNM_PATHNAME) ? (size_t)(end - path) : length;
}

static bool same_job(const struct replay *replay, size_t first, size_t other)
{
    const char *a = replay->files.items[first].real, *b = replay->files.items[other].real;
    size_t root = job_root_length(a);
    if (root == job_root_length(b) && !memcmp(a, b, root))
        return true;
    for (const struct dump *dump = &replay->dumps[first]; dump; dump = dump->next)
        if (!dump_same_job(dump, &replay->dumps[other]))
            return false;
    return true;
}

/* Dumps name no host. A job is named after its file or folder, by as much as tells them apart. */
static const ms_name *host_of(ms_instance *self, const struct replay *replay, size_t index)
{
    const char *path = replay->files.items[index].real;
    size_t length = job_root_length(path), shared = 0;
    for (size_t i = 0; i < replay->files.count; i++) {
        const char *other = replay->files.items[i].real;
        size_t other_length = job_root_length(other), same = 0;
        while (same < length && same < other_length &&
               path[length - 1 - same] == other[other_length - 1 - same])
            same++;
        if (same > shared && same < length)
            shared = same;
    }
    const char *slash = memrchr(path, '/', length - shared);
    const char *name = slash ? slash + 1 : path;
    return ms_intern_bytes(self, name, length - (size_t)(name - path));
}

static void open_jobs(ms_instance *self, struct replay *replay)
{
    size_t *firsts = ms_alloc(replay->files.count, sizeof *firsts), job_count = 0;
    for (size_t i = 0; i < replay->files.count; i++) {
        if (!replay->dumps[i].path)
            continue;
        size_t job = 0;
        while (job < job_count && !same_job(replay, firsts[job], i))
            job++;
        if (job == job_count) {
            firsts[job_count++] = i;
        } else {
            replay->dumps[i].next = replay->dumps[firsts[job]].next;
            replay->dumps[firsts[job]].next = &replay->dumps[i];
        }
    }
    for (size_t job = 0; job < job_count; job++)
        replay->inputs[replay->input_count++] =
            job_open(&replay->dumps[firsts[job]], host_of(self, replay, firsts[job]));
    free(firsts);
}

/* Restores a binary heap, earliest first, whose top has changed. */
static void sift_down(struct input **heap, size_t count)
{
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->time < heap[child]->time;
        if (heap[at]->time <= heap[child]->time)
            return;
        struct input *moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

/* Inputs start at time 0, so they start as a heap. */
static void merge(struct replay *replay)
{
    struct input **heap = replay->inputs;
    while (replay->input_count) {
        uint64_t until = UINT64_MAX;
        for (size_t child = 1; child <= 2 && child < replay->input_count; child++)
            if (heap[child]->time < until)
                until = heap[child]->time;
        if (!heap[0]->play(heap[0], until)) {
            heap[0]->close(heap[0]);
            heap[0] = heap[--replay->input_count];
        }
        sift_down(heap, replay->input_count);
    }
}

static void read_files(ms_instance *self, void *state)
{
    struct replay *replay = state;
    ms_list paths = ms_inputs(self);
    for (size_t i = 0; i < paths.count; i++)
        if (!files_add(self, &replay->files, paths.items[i]))
            return;
    allow_many_files();
    replay->dumps = ms_alloc(replay->files.count + 1, sizeof *replay->dumps);
    replay->inputs = ms_alloc(replay->files.count + 1, sizeof(struct input *));
    for (size_t i = 0; i < replay->files.count; i++)
        if (!open_file(self, replay, i))
            return;
    open_jobs(self, replay);
    merge(replay);
}

static void close_files(ms_instance *self, void *state)
{
    (void)self;
    struct replay *replay = state;
    for (size_t i = 0; i < replay->input_count; i++)
        replay->inputs[i]->close(replay->inputs[i]);
    for (size_t i = 0; replay->dumps && i < replay->files.count; i++)
        dump_free(&replay->dumps[i]);
    free(replay->inputs);
    free(replay->dumps);
    files_free(&replay->files);
}

MS_PLUGIN(.name = "replay", .help = "recordings, and msMemScope's CSV and SQLite dumps",
          .role = MS_SOURCE, .state_size = sizeof(struct replay), .read = read_files,
          .close = close_files);
