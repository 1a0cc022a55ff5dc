/* SPDX-License-Identifier: Apache-2.0 */
#include "memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The smallest page size. With larger pages, a page is only checked more than once. */
#define PAGE ((uintptr_t)4096)
#define HUGE_PAGE ((uintptr_t)2 << 20)
#define MAX_FRAME_SIZE ((uintptr_t)256 << 20)
/* If the stack pointer is further than this below the known part, a new span is cheaper. */
#define MAX_GAP (64 * PAGE)

/* The kernel reads the new mask before it refuses the invalid operation, and changes nothing. */
static bool page_readable(uintptr_t page)
{
    int saved = errno;
    bool readable = page && syscall(SYS_rt_sigprocmask, -1, page, NULL, 8) && errno == EINVAL;
    errno = saved;
    return readable;
}

bool ms_readable(uintptr_t address, size_t size)
{
    if (address + size < address)
        return false;
    for (uintptr_t page = address & -PAGE; page < address + size; page += PAGE)
        if (!page_readable(page))
            return false;
    return true;
}

void ms_span_enter(struct ms_span *known, uintptr_t sp)
{
    uintptr_t page = sp & -PAGE;
    bool deeper = known->low - page <= MAX_GAP && ms_readable(page, known->low - page);
    if (!deeper || known->high <= page)
        known->high = page + PAGE;
    known->low = page;
}

bool ms_span_extend(struct ms_span *known, uintptr_t end)
{
    /* A thread's descriptor lies just above its stack. What follows may be unmapped any time. */
    uintptr_t descriptor = ms_thread_pointer();
    if ((known->low < descriptor && descriptor < end) || end - known->high > MAX_FRAME_SIZE ||
        !ms_readable(known->high, end - known->high))
        return false;
    known->high = (end + PAGE - 1) & -PAGE;
    return true;
}

void *ms_map_memory(size_t size, int protection, int flags, int fd)
{
    int saved = errno;
    long address = syscall(SYS_mmap, NULL, size, protection, flags | MAP_NORESERVE, fd, 0);
    errno = saved;
    return address == -1 ? NULL : (void *)address;
}

void *ms_map_pages(size_t size)
{
    return ms_map_memory(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

void ms_unmap(const void *pages, size_t size)
{
    int saved = errno;
    if (pages)
        syscall(SYS_munmap, pages, size);
    errno = saved;
}

static void zero_words(uintptr_t from, uintptr_t to)
{
    for (uint64_t *word = (uint64_t *)from; word < (uint64_t *)to; word++)
        if (MS_LOAD_RELAXED(*word))
            MS_STORE(*word, 0);
}

void ms_clear_table(void *table, size_t size)
{
    int saved = errno;
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t start = (uintptr_t)table, end = start + size;
    uintptr_t low = (start + page - 1) & -page, high = end & -page;
    /* Locked pages cannot be given back. */
    if (low >= high || madvise((void *)low, high - low, MADV_DONTNEED))
        low = high = end;
    zero_words(start, low);
    zero_words(high, end);
    errno = saved;
}

void ms_prefer_huge_pages(void *start, size_t size)
{
    int saved = errno;
    uintptr_t low = ((uintptr_t)start + HUGE_PAGE - 1) & -HUGE_PAGE,
              high = ((uintptr_t)start + size) & -HUGE_PAGE;
    if (low < high)
        madvise((void *)low, high - low, MADV_HUGEPAGE);
    errno = saved;
}

uint64_t ms_mix_bytes(uint64_t hash, const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    hash = ms_mix(hash, size + 1);
    for (; size >= 8; at += 8, size -= 8)
        hash = ms_mix(hash, ms_word_at((uintptr_t)at));
    uint64_t tail = 1;
    while (size--)
        tail = tail << 8 | *at++;
    return ms_mix(hash, tail);
}
