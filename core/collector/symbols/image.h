/* SPDX-License-Identifier: Apache-2.0 */
/* Opens ELF files, and finds their separate debug files on this machine alone. */
#ifndef MS_SYMBOLS_IMAGE_H
#define MS_SYMBOLS_IMAGE_H

#include "wire/stack_format.h"

#include <libelf.h>
#include <stdbool.h>

/* An image is mapped, holds no descriptor, and is released with elf_end(). */

/* The very file that the process loaded, or NULL. */
Elf *ms_image_of_module(const struct ms_module_definition *module, const char *path, uint32_t pid);

/* By build id or debug link; NULL if there is none that belongs to the image. */
Elf *ms_image_open_debug(Elf *image, const char *path);

/* The first section of a type that has content, and unless it is NULL this name. */
Elf_Scn *ms_image_section(Elf *image, Elf64_Word type, const char *name);

#endif
