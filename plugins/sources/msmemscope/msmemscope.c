/* SPDX-License-Identifier: Apache-2.0 */
/* The reader of msMemScope's dumps: recognizes them, and groups them into jobs. */
#include "dump.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#define SQLITE_MAGIC "SQLite format 3"

struct reader {
    MS_ARRAY(struct dump *) dumps;
    bool grouped;
};

static bool name_is(const ms_offered_file *file, const char *pattern)
{
    return !fnmatch(pattern, basename(file->path), FNM_EXTMATCH | FNM_CASEFOLD);
}

/* In one folder, CSV comes before SQLite, and a file with a dump's name before a renamed one. */
static int recognize(ms_instance *self, void *state, const ms_offered_file *file)
{
    (void)self, (void)state;
    bool is_database = !strcmp(file->head, SQLITE_MAGIC);
    if (name_is(file, "*@(memscope|leaks)_dump*.@(csv|db)"))
        return MS_MATCH_DUMP + 2 + !is_database;
    if (!file->named && !name_is(file, "*.@(csv|db)"))
        return MS_NO_MATCH;
    if (is_database ? memmem(file->head, file->head_size, "_dump", strlen("_dump")) != NULL
                    : csv_has_header(file))
        return MS_MATCH_DUMP + !is_database;
    bool is_utf16 = csv_is_utf16((struct cell){file->head, file->head_size});
    if (is_utf16 && name_is(file, "*.csv"))
        return MS_MATCH_DUMP;
    bool is_text = is_utf16 || strlen(file->head) == file->head_size;
    return is_database || is_text ? MS_MATCH_GUESS : MS_NO_MATCH;
}

static void *open_dump(ms_instance *self, void *state, int fd, const char *path)
{
    struct reader *reader = state;
    struct dump *dump = ms_alloc(1, sizeof *dump);
    *dump =
        (struct dump){self, path, realpath(path, NULL) ?: ms_format("%s", path), .reader = reader};
    *MS_ARRAY_PUSH(reader->dumps) = dump;
    char magic[sizeof SQLITE_MAGIC];
    if (pread(fd, magic, sizeof magic, 0) == sizeof magic &&
        !memcmp(magic, SQLITE_MAGIC, sizeof magic))
        sqlite_load(dump);
    else
        csv_load(dump, fd);
    dump_sort(dump);
    return dump;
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

static bool same_job(const struct dump *first, const struct dump *other)
{
    const char *a = first->real_path, *b = other->real_path;
    size_t root = job_root_length(a);
    if (root == job_root_length(b) && !memcmp(a, b, root))
        return true;
    for (const struct dump *dump = first; dump; dump = dump->next)
        if (!dump_same_job(dump, other))
            return false;
    return true;
}

/* Dumps name no host. A job is named after its file or folder, by as much as tells them apart. */
static const ms_name *host_of(const struct reader *reader, const struct dump *dump)
{
    const char *path = dump->real_path;
    size_t length = job_root_length(path), shared = 0;
    for (size_t i = 0; i < reader->dumps.count; i++) {
        const char *other = reader->dumps.items[i]->real_path;
        size_t other_length = job_root_length(other), same = 0;
        while (same < length && same < other_length &&
               path[length - 1 - same] == other[other_length - 1 - same])
            same++;
        if (same > shared && same < length)
            shared = same;
    }
    const char *slash = memrchr(path, '/', length - shared);
    const char *name = slash ? slash + 1 : path;
    return ms_intern_bytes(dump->self, name, length - (size_t)(name - path));
}

static void open_jobs(struct reader *reader)
{
    struct dump **firsts = ms_alloc(reader->dumps.count, sizeof(struct dump *));
    size_t job_count = 0;
    for (size_t i = 0; i < reader->dumps.count; i++) {
        struct dump *dump = reader->dumps.items[i];
        size_t job = 0;
        while (job < job_count && !same_job(firsts[job], dump))
            job++;
        if (job == job_count) {
            firsts[job_count++] = dump;
        } else {
            dump->next = firsts[job]->next;
            firsts[job]->next = dump;
        }
    }
    for (size_t job = 0; job < job_count; job++)
        firsts[job]->job = job_open(firsts[job], host_of(reader, firsts[job]));
    free(firsts);
    reader->grouped = true;
}

/* The first dump of a job plays for all of them. */
static uint64_t play(ms_instance *self, void *file, uint64_t until)
{
    (void)self;
    struct dump *dump = file;
    if (!dump->reader->grouped)
        open_jobs(dump->reader);
    return dump->job ? job_play(dump->job, until) : MS_END_OF_FILE;
}

static void close_reader(ms_instance *self, void *state)
{
    (void)self;
    struct reader *reader = state;
    for (size_t i = 0; i < reader->dumps.count; i++)
        dump_free(reader->dumps.items[i]);
    free(reader->dumps.items);
}

MS_PLUGIN(.name = "msmemscope", .help = "reads msMemScope's CSV and SQLite dumps",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(struct reader),
          .close = close_reader, .recognize = recognize, .open_file = open_dump, .play = play);
