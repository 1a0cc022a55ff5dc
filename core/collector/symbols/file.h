/* SPDX-License-Identifier: Apache-2.0 */
/* The executables and libraries of a run. Each address in one is resolved once. */
#ifndef MS_SYMBOLS_FILE_H
#define MS_SYMBOLS_FILE_H

#include "wire/stack_format.h"

#include <memscope/plugin.h>

struct ms_file;

/* Zeroed but for `core`, it is empty. */
struct ms_files {
    ms_instance *core;
    ms_map by_identity;
    ms_map hidden; /* by device and inode */
    bool reported_stripped, reported_missing;
};

/* What an address stands for: a function and those inlined there, outermost first. */
struct ms_place {
    bool startup; /* start-up code, which is left out at the outer end of a stack */
    uint32_t count;
    struct {
        const ms_frame *frame;
        bool glue; /* see ms_is_call_glue(); it is left out inside a Python frame */
    } calls[];
};

/* Frames in this file are left out of stacks. */
void ms_files_hide(struct ms_files *files, const char *path);
void ms_files_free(struct ms_files *files);

/* Opens the file at once, before the program can delete it. It is read when first needed. */
struct ms_file *ms_files_get(struct ms_files *files, const struct ms_module_definition *module,
                             uint32_t pid);

/* `address` is a virtual address of the ELF file, without the load bias. */
const struct ms_place *ms_file_place(struct ms_files *files, struct ms_file *file,
                                     uint64_t address);

#endif
