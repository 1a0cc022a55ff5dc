/* SPDX-License-Identifier: Apache-2.0 */
#include "config/folders.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

/* Made by make from the configured folders. */
#include "core/collector/config/installed.h"

static char *beside_executable(const char *relative)
{
    char *executable = realpath("/proc/self/exe", NULL);
    if (!executable)
        return NULL;
    *strrchr(executable, '/') = '\0';
    char *path = ms_format("%s/%s", executable, relative);
    char *folder = realpath(path, NULL);
    free(path);
    free(executable);
    return folder;
}

static char *find_folder(const char *from_bindir, const char *in_build_tree, const char *configured)
{
    char *folder = beside_executable(from_bindir);
    if (!folder)
        folder = beside_executable(in_build_tree);
    return folder ? folder : ms_format("%s", configured);
}

char *ms_plugin_folder(void)
{
    return find_folder(MS_PLUGINS_FROM_BINDIR, "../lib/memscope", MS_PLUGINS);
}

char *ms_pipeline_folder(void)
{
    return find_folder(MS_PIPELINES_FROM_BINDIR, "../share/memscope/conf", MS_PIPELINES);
}

bool ms_has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length > strlen(suffix) && strcasecmp(text + length - strlen(suffix), suffix) == 0;
}

void ms_folder_names(struct ms_arena *arena, const char *folder, const char *suffix,
                     struct ms_names *names)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (ms_has_suffix(name, suffix))
            ms_names_add(names, ms_arena_keep(arena, strndup(name, strlen(name) - strlen(suffix))));
        free(entries[i]);
    }
    free(entries);
}
