/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The addresses of sampled blocks, which every free() must look up. It is a bitmap with a bit for
 * each 16 bytes, so it takes no lock. A small table before it answers for most other addresses with
 * one load.
 */
#ifndef MS_HEAP_ADDRESS_SET_H
#define MS_HEAP_ADDRESS_SET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The addresses form a tree of zones and regions, whose nodes are made on first use. */
enum {
    ADDRESS_BITS = 48,
    ZONE_BITS = 37,
    REGION_BITS = 26,
    GRANULE_BITS = 4,
    PIECE_BITS = 7,
    PIECES = 1 << 16,
    ZONES = 1 << (ADDRESS_BITS - ZONE_BITS),
    ZONE_REGIONS = 1 << (ZONE_BITS - REGION_BITS),
    REGION_GRANULES = 1 << (REGION_BITS - GRANULE_BITS),
};

typedef _Atomic uint64_t bitmap_word;
typedef void *_Atomic node_pointer;

/* A zeroed one is empty. */
struct address_set {
    /* The members in each piece, with addresses wrapped. A count that reaches 255 stays there. */
    _Atomic uint8_t counts[PIECES];
    /* jemalloc and tcmalloc put two blocks of 8 bytes in a granule. The second has its own tree. */
    node_pointer zones[ZONES][2];
};

static inline node_pointer *zone_slot(struct address_set *set, uintptr_t address)
{
    return &set->zones[(address >> ZONE_BITS) % ZONES][(address >> 3) % 2];
}

static inline node_pointer *region_slot(node_pointer *zone, uintptr_t address)
{
    return &zone[(address >> REGION_BITS) % ZONE_REGIONS];
}

static inline bitmap_word *word_in(bitmap_word *region, uintptr_t address)
{
    return &region[(address >> GRANULE_BITS) % REGION_GRANULES / 64];
}

static inline uint64_t bit_of(uintptr_t address)
{
    return UINT64_C(1) << (address >> GRANULE_BITS) % 64;
}

/* The word with the block's bit, if the set has the block. */
static inline bitmap_word *address_set_find(struct address_set *set, const void *block)
{
    uintptr_t address = (uintptr_t)block;
    node_pointer *zone = atomic_load_explicit(zone_slot(set, address), memory_order_relaxed);
    bitmap_word *region =
        zone ? atomic_load_explicit(region_slot(zone, address), memory_order_relaxed) : NULL;
    if (!region)
        return NULL;
    bitmap_word *word = word_in(region, address);
    return atomic_load_explicit(word, memory_order_relaxed) & bit_of(address) ? word : NULL;
}

static inline _Atomic uint8_t *count_near(struct address_set *set, const void *block)
{
    return &set->counts[((uintptr_t)block >> PIECE_BITS) % PIECES];
}

static inline bool address_set_has(struct address_set *set, const void *block)
{
    return __builtin_expect(atomic_load_explicit(count_near(set, block), memory_order_relaxed),
                            0) &&
           address_set_find(set, block);
}

/* False if there is no memory for the bitmap. */
bool address_set_add(struct address_set *set, const void *block);
/* Returns whether the set had it. */
bool address_set_remove(struct address_set *set, const void *block);

#endif
