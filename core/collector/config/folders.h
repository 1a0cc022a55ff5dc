/* SPDX-License-Identifier: Apache-2.0 */
/* Where memscope's own files lie: in a build tree, an install, or an install that was moved. */
#ifndef MS_CONFIG_FOLDERS_H
#define MS_CONFIG_FOLDERS_H

#include "config/names.h"

/* Both are absolute. The caller frees them. */
char *ms_plugin_folder(void);
char *ms_pipeline_folder(void);

/* Adds the names of the folder's files that end in `suffix`, sorted and without it. */
void ms_folder_names(struct ms_arena *arena, const char *folder, const char *suffix,
                     struct ms_names *names);

bool ms_has_suffix(const char *text, const char *suffix);

#endif
