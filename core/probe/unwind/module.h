/* SPDX-License-Identifier: Apache-2.0 */
/* The loaded ELF objects, found and read without the dynamic linker's locks. */
#ifndef MS_UNWIND_MODULE_H
#define MS_UNWIND_MODULE_H

#include "memory.h"

#include <link.h>

/* Points into the object, so it lasts only while that is loaded. */
struct ms_module {
    const char *name; /* empty for the program itself */
    uintptr_t bias;
    const Elf64_Phdr *headers;
    size_t header_count;
};

/* Uses libc's _dl_find_object() from now on, or with NULL the list that debuggers read. */
void ms_module_use_finder(void *find_object);

/* False for an address in no object, such as generated code. */
bool ms_module_find(uintptr_t address, struct ms_module *module);

/* The first program header of a type, or NULL. */
const Elf64_Phdr *ms_module_header(const struct ms_module *module, uint32_t type);
struct ms_span ms_module_span(const struct ms_module *module);
/* How many bytes from `address` on lie in the same readable segment. */
size_t ms_module_bytes_left(const struct ms_module *module, uintptr_t address);

/* Returns its size, 0 if there is none. */
size_t ms_module_build_id(const struct ms_module *module, const uint8_t **id);
/* The address of a symbol that the module itself defines and exports, or NULL. */
void *ms_module_symbol(const struct ms_module *module, const char *name);
/* Whether it is memscope's runtime, or a library that links to that: a probe. */
bool ms_module_is_ours(const struct ms_module *module);
/* Writes an absolute path where one can be had, with no terminator. Returns its length. */
size_t ms_module_path(const struct ms_module *module, char *path, size_t size);

#endif
