/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the function at an address in an ELF symbol table, which is not sorted. */
#ifndef MS_SYMBOLS_FUNCTIONS_H
#define MS_SYMBOLS_FUNCTIONS_H

#include <libelf.h>
#include <stdint.h>

/* Zeroed, it is empty. It borrows from the image. */
struct ms_functions {
    Elf *image;
    size_t names; /* the section */
    const Elf64_Sym *symbols;
    /* Each bucket of addresses has a linked list of the symbols that start in it. 0 ends it. */
    uint32_t *buckets, *next;
    size_t bucket_count;
    unsigned shift;
    uint64_t longest;
};

/* One pass and no sort: a run looks up few of a large library's symbols. */
void ms_functions_index(struct ms_functions *functions, Elf *image, Elf_Scn *table);
void ms_functions_free(struct ms_functions *functions);

/* The symbol's name as it is stored, or NULL. */
const char *ms_functions_find(const struct ms_functions *functions, uint64_t address);

#endif
