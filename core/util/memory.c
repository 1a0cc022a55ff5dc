/* SPDX-License-Identifier: Apache-2.0 */
#include "config/pipeline.h"
#include "util/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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

void *ms_alloc_table(size_t count, size_t size)
{
    const uintptr_t huge = 2 << 20;
    void *table = ms_alloc(count, size);
    uintptr_t low = ((uintptr_t)table + huge - 1) & -huge,
              high = ((uintptr_t)table + count * size) & -huge;
    if (low < high)
        madvise((void *)low, high - low, MADV_HUGEPAGE);
    return table;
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
    size_t page = index / MS_TABLE_PAGE;
    size_t had = table->page_count;
    table->pages = ms_grow(table->pages, &table->page_count, page + 1, sizeof *table->pages);
    memset(table->pages + had, 0, (table->page_count - had) * sizeof *table->pages);
    if (!table->pages[page]) {
        /* Aligned, so that an entry of a cache line's size lies in one. */
        size_t size = MS_TABLE_PAGE * entry_size;
        table->pages[page] = memset(ms_checked(aligned_alloc(64, size)), 0, size);
    }
    return table->pages[page] + index % MS_TABLE_PAGE * entry_size;
}

void ms_table_free(ms_table *table)
{
    for (size_t page = 0; page < table->page_count; page++)
        free(table->pages[page]);
    free(table->pages);
    *table = (ms_table){0};
}
