/* SPDX-License-Identifier: Apache-2.0 */
/* Maps, checks and clears memory, with no heap, no signal handler and no file descriptor. */
#ifndef MS_UNWIND_MEMORY_H
#define MS_UNWIND_MEMORY_H

#include "arch.h"

#include <stddef.h>

#define MS_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define MS_LOAD_RELAXED(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define MS_STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)

struct ms_span {
    uintptr_t low, high;
};

MS_INLINE bool ms_span_holds(struct ms_span span, uintptr_t address)
{
    return address - span.low < span.high - span.low;
}

/* This reads the frames of other functions, which a sanitizer would report. */
__attribute__((no_sanitize("address", "thread", "alignment"))) static inline uintptr_t
ms_word_at(uintptr_t address)
{
    typedef uintptr_t __attribute__((may_alias, aligned(1))) any_word;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): callers have checked the address */
    return *(const any_word *)address;
}

/* Asks the kernel, at one system call a page. Keeps errno. */
bool ms_readable(uintptr_t address, size_t size);

/* Moves or extends `known`, the readable part of a stack, so that it contains `sp`. */
void ms_span_enter(struct ms_span *known, uintptr_t sp);
/* Raises its top to `end`. False if that would leave the stack. */
bool ms_span_extend(struct ms_span *known, uintptr_t end);

/* These keep errno, and pass by any hook of mmap(). The first two return NULL on failure. */
void *ms_map_memory(size_t size, int protection, int flags, int fd);
void *ms_map_pages(size_t size);               /* zeroed and private */
void ms_unmap(const void *pages, size_t size); /* does nothing for NULL */

/* Zeroes a static table and gives its pages back. Other threads may be reading it. */
void ms_clear_table(void *table, size_t size);

/* For a part of a table that is about to be filled throughout. */
void ms_prefer_huge_pages(void *start, size_t size);

uint64_t ms_mix_bytes(uint64_t hash, const void *bytes, size_t size);

static inline uint32_t ms_hash_address(uintptr_t address)
{
    return (uint32_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> 36);
}

#endif
