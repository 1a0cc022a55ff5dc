/* SPDX-License-Identifier: Apache-2.0 */
/* Finds plugins and loads them. A plugin is never unloaded. */
#ifndef MS_CONFIG_LOADER_H
#define MS_CONFIG_LOADER_H

#include "config/names.h"

#include <memscope/plugin.h>

/* `first`, then MEMSCOPE_PLUGIN_PATH, then the built-in folder, as absolute paths. */
ms_refusal ms_search_path(struct ms_arena *arena, ms_list first, ms_list *path);

/* The file of the plugin of that name, or NULL. */
char *ms_plugin_find(struct ms_arena *arena, ms_list path, const char *name);

/* Adds the name of every plugin on the path. None of their code runs, and probes are left out. */
void ms_plugin_names(struct ms_arena *arena, ms_list path, struct ms_names *names);

/* Gives a checked copy of the plugin, as the start of an ms_descriptor. `place` is what asked for
 * the file. */
ms_refusal ms_plugin_load(struct ms_arena *arena, const struct ms_node *place, const char *file,
                          const ms_plugin **plugin);

/* "source", "analyzer" or "sink". */
const char *ms_role_name(ms_role role);

#endif
