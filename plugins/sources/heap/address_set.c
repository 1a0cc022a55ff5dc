/* SPDX-License-Identifier: Apache-2.0 */
#include "address_set.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Makes the node if it is missing. Only the pages that are written take memory. */
static void *node_at(node_pointer *slot, size_t size)
{
    void *present = atomic_load(slot);
    if (present)
        return present;
    int saved_errno = errno;
    void *mapped = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped != MAP_FAILED) {
        syscall(SYS_madvise, mapped, size, MADV_NOHUGEPAGE);
        if (atomic_compare_exchange_strong(slot, &present, mapped))
            present = mapped;
        else
            syscall(SYS_munmap, mapped, size);
    }
    errno = saved_errno;
    return present;
}

static void change_count(_Atomic uint8_t *count, int change)
{
    uint8_t old = atomic_load_explicit(count, memory_order_relaxed);
    while (old != UINT8_MAX && !atomic_compare_exchange_weak(count, &old, (uint8_t)(old + change)))
        continue;
}

bool address_set_add(struct address_set *set, const void *block)
{
    uintptr_t address = (uintptr_t)block;
    node_pointer *zone = node_at(zone_slot(set, address), ZONE_REGIONS * sizeof *zone);
    bitmap_word *region = zone ? node_at(region_slot(zone, address), REGION_GRANULES / 8) : NULL;
    if (region && !(atomic_fetch_or(word_in(region, address), bit_of(address)) & bit_of(address)))
        change_count(count_near(set, block), 1);
    return region;
}

bool address_set_remove(struct address_set *set, const void *block)
{
    bitmap_word *word = address_set_find(set, block);
    uint64_t bit = bit_of((uintptr_t)block);
    if (word && atomic_fetch_and(word, ~bit) & bit)
        change_count(count_near(set, block), -1);
    return word;
}
