/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the files to replay. */
#include "files.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_DEPTH 32

struct search {
    ms_instance *self;
    struct files *files;
    ms_map folders; /* those seen, by device and inode: `latest` is a second way to one */
    bool with_replays;
    size_t found;
    bool failed;
};

static void add_file(struct files *files, const char *path)
{
    char *real = realpath(path, NULL);
    if (!real)
        real = ms_format("%s", path); /* a pipe */
    for (size_t i = 0; i < files->count; i++) {
        if (!strcmp(files->items[i].real, real)) {
            free(real);
            return;
        }
    }
    files->items = ms_grow(files->items, &files->capacity, files->count + 1, sizeof *files->items);
    files->items[files->count++] = (struct file){ms_format("%s", path), real};
}

static bool matches(const struct dirent *entry, const char *pattern)
{
    return !fnmatch(pattern, entry->d_name, FNM_EXTMATCH | FNM_CASEFOLD);
}

/* A run's outputs all tell the same story, so only the fullest kind in a folder is read. */
static const char *best_pattern(struct dirent *const *entries, int count)
{
    static const char *const patterns[] = {
        "*.pb.zst",
        "*@(memscope|leaks)_dump*.csv",
        "*@(memscope|leaks)_dump*.db",
        "!(findings*|python_trace*|memory_compare*|watch_dump*|compare).csv",
        "*.db",
    };
    bool is_run = false;
    for (int i = 0; i < count; i++)
        is_run |= matches(entries[i], "@(summary.json|compare*.csv|memory_compare*.csv)");
    for (size_t kind = 0; kind < (is_run ? 3 : MS_COUNT(patterns)); kind++)
        for (int i = 0; i < count; i++)
            if (matches(entries[i], patterns[kind]))
                return patterns[kind];
    return "";
}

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

static void fail(struct search *search, const char *path)
{
    ms_fail(search->self, "%s: %s", path, strerror(errno));
    search->failed = true;
}

static void add_folder(struct search *search, const char *path, const struct stat *folder,
                       int depth)
{
    uint64_t key = folder->st_ino ^ folder->st_dev * UINT64_C(0x9e3779b97f4a7c15);
    if (depth > MAX_DEPTH || ms_map_get(&search->folders, key))
        return;
    ms_map_put(&search->folders, key, search);
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, versionsort);
    if (count < 0) {
        fail(search, path);
        return;
    }
    const char *pattern = best_pattern(entries, count);
    for (int i = 0; i < count; i++) {
        char *child =
            ms_format("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name);
        struct stat status = {0};
        stat(child, &status);
        if (S_ISDIR(status.st_mode)) {
            if (is_wanted(search, child))
                add_folder(search, child, &status, depth + 1);
        } else if (S_ISREG(status.st_mode) && matches(entries[i], pattern)) {
            add_file(search->files, child);
            search->found++;
        }
        free(child);
        free(entries[i]);
    }
    free(entries);
}

bool files_add(ms_instance *self, struct files *files, const char *path)
{
    struct search search = {self, files};
    struct stat status;
    if (stat(path, &status)) {
        fail(&search, path);
        return false;
    }
    if (!S_ISDIR(status.st_mode)) {
        add_file(files, path);
        return true;
    }
    for (int pass = 0; pass < 2 && !search.found && !search.failed; pass++) {
        search.with_replays = pass;
        add_folder(&search, path, &status, 0);
        ms_map_free(&search.folders, NULL);
    }
    if (!search.found && !search.failed)
        ms_fail(self, "%s holds no recording (*.pb.zst) and no dump (*.csv, *.db)", path);
    return search.found && !search.failed;
}

void files_free(struct files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        free(files->items[i].real);
    }
    free(files->items);
}
