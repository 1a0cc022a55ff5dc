/* SPDX-License-Identifier: Apache-2.0 */
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

void *ms_checked(void *memory)
{
    if (!memory) {
        fputs("memscope: out of memory\n", stderr);
        _exit(MS_STATUS_FAILED);
    }
    return memory;
}

void *ms_alloc(size_t count, size_t size)
{
    return ms_checked(calloc(count ? count : 1, size ? size : 1));
}

#define HUGE_PAGE ((size_t)2 << 20)
/* Past the first few, a table's pages come in groups that fill huge pages. */
#define SMALL_PAGES 32

static void *zeroed(size_t size)
{
    /* Aligned, so that an entry of a cache line's size lies in one. */
    size_t alignment = size >= HUGE_PAGE ? HUGE_PAGE : MS_CACHE_LINE;
    size_t padded = roundup(size, MS_CACHE_LINE);
    void *memory = NULL;
    ms_checked(posix_memalign(&memory, alignment, padded) ? NULL : memory);
    if (size >= HUGE_PAGE)
        madvise(memory, size & -HUGE_PAGE, MADV_HUGEPAGE);
    return memset(memory, 0, size);
}

void *ms_alloc_table(size_t count, size_t size)
{
    return zeroed(count * size);
}

void *ms_grow(void *items, size_t *capacity, size_t count, size_t item_size)
{
    if (items && count <= *capacity)
        return items;
    size_t doubled = *capacity ? *capacity * 2 : 8;
    *capacity = count > doubled ? count : doubled;
    return ms_checked(reallocarray(items, *capacity, item_size));
}

void *ms_table_add(ms_table *table, uint32_t index, size_t entry_size)
{
    size_t page_size = MS_TABLE_PAGE * entry_size;
    size_t page = index / MS_TABLE_PAGE;
    size_t length = page < SMALL_PAGES ? 1 : (HUGE_PAGE + page_size - 1) / page_size;
    size_t first = page < SMALL_PAGES ? page : page - (page - SMALL_PAGES) % length;
    size_t had = table->page_count;
    table->pages = ms_grow(table->pages, &table->page_count, first + length, sizeof *table->pages);
    memset(table->pages + had, 0, (table->page_count - had) * sizeof *table->pages);
    if (!table->pages[page]) {
        unsigned char *group = zeroed(length * page_size);
        for (size_t at = 0; at < length; at++)
            table->pages[first + at] = group + at * page_size;
        table->group_length = length > table->group_length ? length : table->group_length;
    }
    return table->pages[page] + index % MS_TABLE_PAGE * entry_size;
}

void ms_table_free(ms_table *table)
{
    for (size_t page = 0; page < table->page_count;) {
        free(table->pages[page]);
        page += page < SMALL_PAGES || !table->group_length ? 1 : table->group_length;
    }
    free(table->pages);
    *table = (ms_table){0};
}
