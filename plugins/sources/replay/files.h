/* SPDX-License-Identifier: Apache-2.0 */
#ifndef REPLAY_FILES_H
#define REPLAY_FILES_H

#include <memscope/plugin.h>

struct file {
    char *path; /* as the user would know it */
    char *real; /* with links resolved */
};

struct files {
    struct file *items;
    size_t count;
    size_t capacity;
};

/* Adds a file, or the recordings and dumps under a folder, each once. False after ms_fail(). */
bool files_add(ms_instance *self, struct files *files, const char *path);
void files_free(struct files *files);

#endif
