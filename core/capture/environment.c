/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/environment.h"
#include "capture/protocol.h"
#include "util/util.h"

#include <errno.h>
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

static bool can_preload(const char *path)
{
    if (access(path, R_OK) != 0)
        ms_error("cannot read the probe %s: %s", path, strerror(errno));
    else if (strpbrk(path, " :"))
        ms_error("cannot preload %s: LD_PRELOAD takes no path with a space or a colon", path);
    else
        return true;
    return false;
}

static char *join_probes(ms_list paths)
{
    char *joined = NULL;
    for (size_t at = 0; at < paths.count; at++) {
        char *longer = can_preload(paths.items[at]) ? ms_format("%s%s%s", joined ? joined : "",
                                                                joined ? ":" : "", paths.items[at])
                                                    : NULL;
        free(joined);
        joined = longer;
        if (!joined)
            break;
    }
    return joined;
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
    char *all = ms_format("%s%s%s", own, *users ? ":" : "", users);
    setenv("LD_PRELOAD", all, 1);
    setenv(OWN_PRELOAD_VARIABLE, own, 1);
    setenv(MS_SOCKET_VARIABLE, socket_name, 1);
    free(all);
    free(users);
    free(own);
    return true;
}
