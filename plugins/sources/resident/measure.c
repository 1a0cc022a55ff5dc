/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads a process's status, maps and pagemap. smaps would walk every page, and block the process's
 * own mmap calls for as long as one mapping takes. pagemap is read in small pieces, and of a large
 * process only some evenly spaced ones, so neither the cost nor any wait grows with its size.
 */
#include "measure.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGES_PER_READ = 128,
    MAX_READS = 4096, /* for one list of spans; with pages of 4 KiB, that is all of 2 GiB */
};

/* glibc gives each further thread's heap this much address space, at a multiple of it. */
#define THREAD_HEAP_SIZE (UINT64_C(64) << 20)
/* A larger mapping is nearly empty, such as a sanitizer's shadow, and would take all the reads. */
#define MAX_DENSE_MAPPING (UINT64_C(1) << 40)

/* The kernel's Documentation/admin-guide/mm/pagemap.rst. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_BACKED (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)

static int open_entry(uint32_t pid, const char *entry)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/%s", pid, entry);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static FILE *open_lines(uint32_t pid, const char *entry)
{
    int fd = open_entry(pid, entry);
    return fd < 0 ? NULL : fdopen(fd, "r");
}

bool read_totals(uint32_t pid, struct totals *totals)
{
    const struct {
        const char *key;
        uint64_t *bytes;
    } fields[] = {{"RssAnon:", &totals->anonymous},
                  {"RssFile:", &totals->file},
                  {"RssShmem:", &totals->shared}};
    FILE *status = open_lines(pid, "status");
    if (!status)
        return false;
    size_t found = 0;
    for (char line[256]; found < MS_COUNT(fields) && fgets(line, sizeof line, status);)
        if (ms_starts_with(line, fields[found].key)) {
            *fields[found].bytes = strtoull(line + strlen(fields[found].key), NULL, 10) * 1024;
            found++;
        }
    fclose(status);
    return found == MS_COUNT(fields);
}

/* ---- maps ---- */

struct mapping {
    struct span span;
    char permissions[5];
    uint64_t inode;
    const char *name;
};

struct layout {
    span_list heaps; /* in the order of their addresses */
    span_list files;
    span_list profiler;
    span_list writable;
    size_t libraries;

    struct mapping previous;
    size_t files_before; /* the count of `files` before the first mapping of the current file */
    uint64_t library_inode;
};

/* "start-end permissions offset device inode name" */
static bool parse_mapping(char *line, struct mapping *mapping)
{
    char *at = line;
    mapping->span.start = strtoull(at, &at, 16);
    mapping->span.end = strtoull(at + (*at == '-'), &at, 16);
    int skipped = 0;
    if (sscanf(at, "%4s %*s %*s%n", mapping->permissions, &skipped) != 1)
        return false;
    mapping->inode = strtoull(at + skipped, &at, 10);
    mapping->name = at + strspn(at, " \n");
    return true;
}

/* A thread's heap is writable as far as it has grown, and the rest is reserved. */
static bool ends_thread_heap(const struct mapping *used, const struct mapping *rest)
{
    return !used->inode && !rest->inode && used->permissions[1] == 'w' &&
           rest->permissions[0] == '-' && used->span.start % THREAD_HEAP_SIZE == 0 &&
           used->span.end == rest->span.start && rest->span.end % THREAD_HEAP_SIZE == 0;
}

static bool is_full_thread_heap(const struct mapping *mapping)
{
    return !mapping->inode && mapping->permissions[1] == 'w' &&
           (mapping->span.start | mapping->span.end) % THREAD_HEAP_SIZE == 0;
}

static bool is_shared_memory_or_device(const char *name)
{
    return name[0] != '/' || ms_starts_with(name, "/dev/") || ms_starts_with(name, "/memfd:") ||
           ms_starts_with(name, "/SYSV");
}

/* The mappings of a library lie together, and one of them is executable. */
static void add_file(struct layout *layout, const struct mapping *mapping)
{
    if (mapping->inode != layout->previous.inode)
        layout->files_before = layout->files.count;
    if (mapping->inode == layout->library_inode)
        return;
    if (mapping->permissions[2] != 'x') {
        *MS_ARRAY_PUSH(layout->files) = mapping->span;
        return;
    }
    layout->files.count = layout->files_before;
    layout->library_inode = mapping->inode;
    layout->libraries++;
}

static void add_mapping(struct layout *layout, const struct mapping *mapping)
{
    if (ends_thread_heap(&layout->previous, mapping) && !is_full_thread_heap(&layout->previous))
        *MS_ARRAY_PUSH(layout->heaps) = layout->previous.span;
    else if (ms_starts_with(mapping->name, "[heap]") || is_full_thread_heap(mapping))
        *MS_ARRAY_PUSH(layout->heaps) = mapping->span;
    else if (ms_starts_with(mapping->name, "/memfd:memscope"))
        *MS_ARRAY_PUSH(layout->profiler) = mapping->span;
    else if (!is_shared_memory_or_device(mapping->name))
        add_file(layout, mapping);
    if (mapping->permissions[0] == 'r' && mapping->permissions[3] == 'p' &&
        (mapping->permissions[1] == 'w' || !mapping->inode))
        *MS_ARRAY_PUSH(layout->writable) = mapping->span;
    layout->previous = *mapping;
}

static bool read_layout(uint32_t pid, struct layout *layout)
{
    FILE *maps = open_lines(pid, "maps");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    for (struct mapping mapping; getline(&line, &capacity, maps) > 0;)
        if (parse_mapping(line, &mapping) &&
            (mapping.inode || mapping.span.end - mapping.span.start <= MAX_DENSE_MAPPING))
            add_mapping(layout, &mapping);
    free(line);
    fclose(maps);
    return layout->libraries;
}

/* ---- pagemap ---- */

struct pagemap {
    int fd;
    uint64_t page_size;
    bool failed;
};

/* Each page read stands for `stride` pages. */
static void count_piece(struct pagemap *pagemap, struct span piece, uint64_t stride,
                        struct pages *pages)
{
    uint64_t entries[PAGES_PER_READ];
    uint64_t page_size = pagemap->page_size;
    uint64_t first = piece.start / page_size;
    size_t count = (piece.end - 1) / page_size - first + 1;
    if (pread(pagemap->fd, entries, count * sizeof *entries, (off_t)(first * sizeof *entries)) !=
        (ssize_t)(count * sizeof *entries)) {
        pagemap->failed = true;
        return;
    }
    for (size_t at = 0; at < count; at++) {
        if (!(entries[at] & PAGE_PRESENT))
            continue;
        uint64_t start = (first + at) * page_size;
        uint64_t bytes = stride * (least(piece.end, start + page_size) - most(piece.start, start));
        if (entries[at] & PAGE_BACKED) {
            pages->backed += bytes;
        } else {
            pages->anonymous += bytes;
            pages->exclusive += entries[at] & PAGE_EXCLUSIVE ? bytes : 0;
        }
    }
}

static struct pages count_pages(struct pagemap *pagemap, const span_list *spans)
{
    uint64_t piece_size = PAGES_PER_READ * pagemap->page_size;
    uint64_t pieces = 0;
    for (size_t at = 0; at < spans->count; at++)
        pieces += (spans->items[at].end - 1) / piece_size - spans->items[at].start / piece_size + 1;
    uint64_t stride = (pieces / MAX_READS + 1) | 1; /* odd, as sizes are often powers of two */
    struct pages pages = {0};
    uint64_t skip = stride / 2;
    for (size_t at = 0; at < spans->count && !pagemap->failed; at++) {
        struct span span = spans->items[at];
        uint64_t piece = span.start / piece_size + skip;
        uint64_t end = (span.end - 1) / piece_size + 1;
        for (; piece < end; piece += stride)
            count_piece(pagemap,
                        (struct span){most(span.start, piece * piece_size),
                                      least(span.end, (piece + 1) * piece_size)},
                        stride, &pages);
        skip = piece - end;
    }
    return pages;
}

static int by_overlap(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    return (a->start >= b->end) - (b->start >= a->end);
}

static void count_blocks(struct pagemap *pagemap, const span_list *heaps,
                         struct measurement *measurement)
{
    span_list inside = {0};
    span_list outside = {0};
    for (size_t at = 0; at < measurement->large_blocks.count; at++) {
        struct span block = measurement->large_blocks.items[at];
        if (heaps->count && bsearch(&block, heaps->items, heaps->count, sizeof block, by_overlap))
            *MS_ARRAY_PUSH(inside) = block;
        else
            *MS_ARRAY_PUSH(outside) = block;
    }
    measurement->heap_blocks = count_pages(pagemap, &inside);
    measurement->other_blocks = count_pages(pagemap, &outside);
    free(inside.items);
    free(outside.items);
}

bool measure(struct measurement *measurement)
{
    struct pagemap pagemap = {open_entry(measurement->pid, "pagemap"), (uint64_t)getpagesize()};
    if (pagemap.fd < 0)
        return false;
    struct layout layout = {0};
    bool read = read_layout(measurement->pid, &layout) &&
                read_totals(measurement->pid, &measurement->totals);
    if (read) {
        measurement->heaps = count_pages(&pagemap, &layout.heaps);
        count_blocks(&pagemap, &layout.heaps, measurement);
        measurement->mappings = count_pages(&pagemap, &measurement->large_mappings);
        measurement->files = count_pages(&pagemap, &layout.files);
        measurement->profiler = count_pages(&pagemap, &layout.profiler);
        if (measurement->forked)
            measurement->writable = count_pages(&pagemap, &layout.writable);
        measurement->libraries = layout.libraries;
    }
    close(pagemap.fd);
    free(layout.heaps.items);
    free(layout.files.items);
    free(layout.profiler.items);
    free(layout.writable.items);
    return read && !pagemap.failed;
}
