/* SPDX-License-Identifier: Apache-2.0 */
/* Source positions and inlined calls from DWARF. A unit is read when an address first needs it. */
#ifndef MS_SYMBOLS_DEBUG_H
#define MS_SYMBOLS_DEBUG_H

#include <libelf.h>
#include <stdint.h>

#define MS_MAX_INLINED 64

struct ms_debug;

/* The strings belong to the ms_debug. Any may be NULL. */
struct ms_position {
    const char *function; /* mangled where the compiler recorded that */
    const char *folder;   /* to which `file` may be relative */
    const char *file;
    uint32_t line;
};

/* NULL if the image has no debug information. It borrows the image. */
struct ms_debug *ms_debug_open(Elf *image);
void ms_debug_free(struct ms_debug *debug);

/* The function at the address, then those inlined into it there. Returns how many. */
size_t ms_debug_find(struct ms_debug *debug, uint64_t address,
                     struct ms_position positions[MS_MAX_INLINED]);

#endif
