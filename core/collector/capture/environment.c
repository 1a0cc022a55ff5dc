/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/environment.h"
#include "util/util.h"
#include "wire/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* The part of LD_PRELOAD that is memscope's, for a memscope that runs inside this one. */
#define OWN_PRELOAD_VARIABLE "MEMSCOPE_PRELOAD"

ms_list ms_probe_paths(const struct ms_pipeline *pipeline)
{
    const char **paths = ms_alloc(pipeline->stage_count + 1, sizeof *paths);
    size_t count = 0;
    paths[count++] = ms_format("%s", pipeline->probe_runtime);
    for (size_t at = 0; at < pipeline->stage_count; at++) {
        const struct ms_stage *stage = pipeline->stages[at];
        int folder = (int)(basename(stage->path) - stage->path);
        if (stage->plugin->role == MS_SOURCE && stage->plugin->probe)
            paths[count++] = ms_format("%.*s%s", folder, stage->path, stage->plugin->probe);
    }
    return (ms_list){paths, count};
}

void ms_probe_paths_free(ms_list paths)
{
    for (size_t at = 0; at < paths.count; at++)
        free((char *)paths.items[at]);
    free((void *)paths.items);
}

/* LD_PRELOAD cannot hold a space or a colon, so such a folder is reached through a descriptor. */
static char *preloadable(const char *path)
{
    if (access(path, R_OK) != 0)
        return NULL;
    if (!strpbrk(path, " :"))
        return ms_format("%s", path);
    char *folder = ms_format("%.*s", (int)(basename(path) - path), path);
    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(folder);
    return fd < 0 ? NULL : ms_format("/proc/%d/fd/%d/%s", getpid(), fd, basename(path));
}

/* Sets a variable to a list with colons. `rest` may be empty. */
static void set_list(const char *name, const char *first, const char *rest)
{
    char *list = ms_format("%s%s%s", first, *rest ? ":" : "", rest);
    setenv(name, list, 1);
    free(list);
}

static char *join_probes(ms_list paths)
{
    char *list = NULL;
    for (size_t at = 0; at < paths.count; at++) {
        char *path = preloadable(paths.items[at]);
        if (!path) {
            ms_error("cannot read the probe %s: %s", paths.items[at], strerror(errno));
            free(list);
            return NULL;
        }
        ms_append(&list, ":", "%s", path);
        free(path);
    }
    return list;
}

/* The caller frees it. */
static char *users_preload(void)
{
    const char *all = getenv("LD_PRELOAD") ?: "";
    const char *outer = getenv(OWN_PRELOAD_VARIABLE);
    const char *found = outer ? strstr(all, outer) : NULL;
    if (!found)
        return ms_format("%s", all);
    const char *after = found + strlen(outer);
    return ms_format("%.*s%s", (int)(found - all), all, after + (*after == ':'));
}

bool ms_environment_prepare(const struct ms_pipeline *pipeline, const char *socket_name)
{
    ms_list paths = ms_probe_paths(pipeline);
    char *own = join_probes(paths);
    ms_probe_paths_free(paths);
    if (!own)
        return false;
    /* Ours come first, so that they pass each call on to an allocator that the user preloads. */
    char *users = users_preload();
    set_list("LD_PRELOAD", own, users);
    setenv(OWN_PRELOAD_VARIABLE, own, 1);
    setenv(MS_SOCKET_VARIABLE, socket_name, 1);
    /* memscope has used its socket under these filters, which may be a container's. */
    char *filters = ms_format("%ld", ms_seccomp_filter_count());
    setenv(MS_SECCOMP_VARIABLE, filters, 1);
    free(filters);
    /* A program built with AddressSanitizer would refuse to start behind any other library. */
    set_list("ASAN_OPTIONS", "verify_asan_link_order=0", getenv("ASAN_OPTIONS") ?: "");
    free(users);
    free(own);
    return true;
}

bool ms_environment_needs_supervisor(void)
{
    return strstr(getenv(OWN_PRELOAD_VARIABLE) ?: "", "/proc/");
}

uint32_t ms_seconds_from_environment(const char *name, uint32_t fallback)
{
    enum { MAX_SECONDS = 1000000 };
    unsigned long seconds = strtoul(getenv(name) ?: "", NULL, 10);
    return seconds && seconds < MAX_SECONDS ? (uint32_t)seconds : fallback;
}

uint32_t ms_patience_seconds(void)
{
    enum { DEFAULT_SECONDS = 10 };
    return ms_seconds_from_environment("MEMSCOPE_PATIENCE", DEFAULT_SECONDS);
}
