/* SPDX-License-Identifier: Apache-2.0 */
/* The files are those of the kernel's Documentation/admin-guide/cgroup-v1/memory and cgroup-v2. */
#include "capture/limit.h"

#include "util/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UPDATE_INTERVAL MS_NS_PER_SECOND
/* A large process takes a while to die. An older kill was of some other process. */
#define MAX_KILL_AGE (30 * MS_NS_PER_SECOND)
#define MISSING UINT64_MAX

struct ms_cgroup_files {
    const char *file_system;
    const char *limit, *usage, *kills;
    const char *active_cache, *inactive_cache; /* keys of memory.stat */
};

static const struct ms_cgroup_files version_1 = {
    "cgroup",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "memory.oom_control",
    "total_active_file ",
    "total_inactive_file ",
};
static const struct ms_cgroup_files version_2 = {
    "cgroup2", "memory.max", "memory.current", "memory.events", "active_file ", "inactive_file ",
};

static FILE *open_in(const char *folder, const char *name)
{
    char *path = ms_format("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    return file;
}

/* The number on the first line that starts with `key`. A limit of "max" is MISSING too. */
static uint64_t read_number(const char *folder, const char *name, const char *key)
{
    FILE *file = open_in(folder, name);
    uint64_t number = MISSING;
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        if (!ms_starts_with(line, key))
            continue;
        char *end;
        uint64_t parsed = strtoull(line + strlen(key), &end, 10);
        number = end == line + strlen(key) ? MISSING : parsed;
        break;
    }
    if (file)
        fclose(file);
    return number;
}

static bool lists_memory(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ",\n"));)
        if (strcmp(name, "memory") == 0)
            return true;
    return false;
}

/* Lines are "number:controllers:path". If both versions are mounted, version 1 counts. */
static char *find_cgroup(const char *proc, uint32_t pid, const struct ms_cgroup_files **files)
{
    char name[32];
    snprintf(name, sizeof name, "%" PRIu32 "/cgroup", pid);
    FILE *file = open_in(proc, name);
    char *cgroup = ms_format("/");
    char *line = NULL;
    for (size_t capacity = 0;
         file && *files != &version_1 && getline(&line, &capacity, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest || (*controllers && !lists_memory(controllers)))
            continue;
        *files = *controllers ? &version_1 : &version_2;
        free(cgroup);
        cgroup = ms_format("%s", strsep(&rest, "\n"));
    }
    free(line);
    if (file)
        fclose(file);
    return cgroup;
}

/* "id parent device root mount-point options... - file-system source options" */
static void try_mount(struct ms_limit *limit, char *line)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return;
    tail += strlen(" - ");
    const char *file_system = strsep(&tail, " ");
    strsep(&tail, " ");
    if (strcmp(file_system, limit->files->file_system) != 0 ||
        (limit->files == &version_1 && !lists_memory(tail)))
        return;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    const char *root = strsep(&line, " ");
    const char *mount_point = strsep(&line, " ");
    if (!mount_point)
        return;
    /* A container sees only its own part of the tree. */
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(limit->cgroup, root, hidden) != 0 ||
        (limit->cgroup[hidden] && limit->cgroup[hidden] != '/'))
        return;
    limit->folder = ms_format("%s%s", mount_point, limit->cgroup + hidden);
    limit->mount_length = strlen(mount_point);
}

static void find_folder(struct ms_limit *limit)
{
    FILE *mounts = limit->files ? open_in(limit->proc, "self/mountinfo") : NULL;
    char *line = NULL;
    for (size_t capacity = 0; mounts && !limit->folder && getline(&line, &capacity, mounts) > 0;)
        try_mount(limit, line);
    free(line);
    if (mounts)
        fclose(mounts);
}

static uint64_t read_kills(const struct ms_limit *limit)
{
    uint64_t kills =
        limit->folder ? read_number(limit->folder, limit->files->kills, "oom_kill ") : MISSING;
    return kills != MISSING ? kills : read_number(limit->proc, "vmstat", "oom_kill ");
}

struct ms_limit *ms_limit_of(struct ms_limit **list, const char *proc, uint32_t pid)
{
    const struct ms_cgroup_files *files = NULL;
    char *cgroup = find_cgroup(proc, pid, &files);
    for (struct ms_limit *limit = *list; limit; limit = limit->next)
        if (strcmp(limit->cgroup, cgroup) == 0) {
            free(cgroup);
            return limit;
        }
    struct ms_limit *limit = ms_alloc(1, sizeof *limit);
    *limit = (struct ms_limit){.next = *list, .cgroup = cgroup, .files = files, .proc = proc};
    find_folder(limit);
    limit->kills = read_kills(limit);
    return *list = limit;
}

static uint64_t subtract(uint64_t from, uint64_t amount)
{
    return amount == MISSING ? from : from > amount ? from - amount : 0;
}

static void consider_folder(struct ms_limit *limit, const char *folder, uint64_t machine_bytes)
{
    const struct ms_cgroup_files *files = limit->files;
    uint64_t bytes = read_number(folder, files->limit, "");
    uint64_t used = bytes < machine_bytes ? read_number(folder, files->usage, "") : MISSING;
    if (used == MISSING)
        return;
    used = subtract(used, read_number(folder, "memory.stat", files->active_cache));
    used = subtract(used, read_number(folder, "memory.stat", files->inactive_cache));
    if (limit->bytes && subtract(bytes, used) >= limit->room)
        return;
    limit->bytes = bytes;
    limit->room = subtract(bytes, used);
    limit->of_container = true;
}

static void count_kills(struct ms_limit *limit, uint64_t now)
{
    uint64_t kills = read_kills(limit);
    if (now - limit->kill_time > MAX_KILL_AGE)
        limit->unclaimed_kills = 0;
    if (kills != MISSING && kills > limit->kills) {
        limit->unclaimed_kills += kills - limit->kills;
        limit->kill_time = now;
    }
    limit->kills = kills;
}

void ms_limit_update(struct ms_limit *limit, uint64_t now)
{
    if (limit->read_time && now - limit->read_time < UPDATE_INTERVAL)
        return;
    limit->read_time = now;
    count_kills(limit, now);
    uint64_t total = read_number(limit->proc, "meminfo", "MemTotal:");
    uint64_t available = read_number(limit->proc, "meminfo", "MemAvailable:");
    bool known = total != MISSING && available != MISSING;
    limit->bytes = known ? total * 1024 : 0;
    limit->room = known ? available * 1024 : 0;
    limit->of_container = false;
    if (!limit->folder)
        return;
    /* The limit of each ancestor holds too. Version 1 writes "none" as nearly 2^63. */
    uint64_t machine_bytes = known ? limit->bytes : UINT64_C(1) << 62;
    char *folder = ms_format("%s", limit->folder);
    for (char *slash = folder + strlen(folder); slash && slash >= folder + limit->mount_length;
         slash = strrchr(folder, '/')) {
        *slash = '\0';
        consider_folder(limit, folder, machine_bytes);
    }
    free(folder);
}

bool ms_limit_claim_kill(struct ms_limit *limit, uint64_t now)
{
    count_kills(limit, now);
    ms_limit_update(limit, now);
    if (!limit->unclaimed_kills)
        return false;
    limit->unclaimed_kills--;
    return true;
}

void ms_limits_free(struct ms_limit *list)
{
    for (struct ms_limit *next; list; list = next) {
        next = list->next;
        free(list->cgroup);
        free(list->folder);
        free(list);
    }
}
