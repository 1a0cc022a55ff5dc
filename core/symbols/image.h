/* SPDX-License-Identifier: Apache-2.0 */
/* Opens ELF files, and finds their separate debug files on this machine alone. */
#ifndef MS_SYMBOLS_IMAGE_H
#define MS_SYMBOLS_IMAGE_H

#include "unwind/format.h"

#include <libelf.h>
#include <stdbool.h>

/* Maps a 64-bit ELF file and keeps no descriptor, or returns NULL. Release it with elf_end(). */
Elf *ms_image_open(const char *path);

/* Whether this is the file that the program loaded. */
bool ms_image_matches(Elf *image, const struct ms_module_definition *module);

/* By build id or debug link; NULL if there is none that belongs to the image. */
Elf *ms_image_open_debug(Elf *image, const char *path);

/* The first section of a type that has content, and unless it is NULL this name. */
Elf_Scn *ms_image_section(Elf *image, Elf64_Word type, const char *name);

#endif
