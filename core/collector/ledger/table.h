/* SPDX-License-Identifier: Apache-2.0 */
/* The live blocks, by address. What every allocation and free needs is inline. */
#ifndef MS_LEDGER_TABLE_H
#define MS_LEDGER_TABLE_H

#include "util/util.h"

/* Holds the blocks of all spaces. A zeroed store is empty. */
struct ms_store {
    ms_table blocks;
    uint32_t last_index;
    uint32_t *spare; /* apart from the blocks, which stay readable until they are used again */
    size_t spare_count;
    size_t spare_capacity;
};

/* The addresses of one family of allocators in one process. */
struct ms_space {
    struct ms_store *store;
    struct ms_slot {
        uint32_t hash;  /* kept, so that probing and moving touch no block */
        uint32_t index; /* 0: empty */
    } * slots;
    uint32_t mask;
    uint32_t count;
    uint32_t limit;
    bool ordered;         /* set by the first search inside a block; most runs make none */
    bool last_was_inside; /* so the next search is unlikely to be for a block's start */
    uint64_t lowest;
    uint64_t highest_end;
    ms_sorted order;
    uint64_t order_edition; /* rises with each change of `order` */
    /* Results of searches in `order` that were made ahead, as a batch. By a hash of the address. */
    struct ms_floor {
        uint64_t address;
        uint64_t order_edition;
        uint32_t index;
    } * floors;
};

#define MS_KEPT_FLOORS 1024

static inline ms_block *ms_store_at(const struct ms_store *store, uint32_t index)
{
    return (ms_block *)store->blocks.pages[index / MS_TABLE_PAGE] + index % MS_TABLE_PAGE;
}

ms_block *ms_store_extend(struct ms_store *store);
void ms_store_free(struct ms_store *store);

/* Only the index of the block is set. */
static inline ms_block *ms_store_take(struct ms_store *store)
{
    enum { AHEAD = 4 };
    if (store->spare_count >= AHEAD)
        __builtin_prefetch(ms_store_at(store, store->spare[store->spare_count - AHEAD]), 1);
    return store->spare_count ? ms_store_at(store, store->spare[--store->spare_count])
                              : ms_store_extend(store);
}

static inline void ms_store_give_back(struct ms_store *store, const ms_block *block)
{
    store->spare[store->spare_count++] = block->index;
}

void ms_space_init(struct ms_space *space, struct ms_store *store);
/* Gives its blocks back to the store. */
void ms_space_free(struct ms_space *space);
void ms_space_enlarge(struct ms_space *space);

static inline uint32_t ms_address_hash(uint64_t address)
{
    return (uint32_t)(ms_scatter(address) >> 32);
}

/* Once the space is ordered. */
static inline struct ms_floor *ms_kept_floor(const struct ms_space *space, uint64_t address)
{
    return &space->floors[ms_address_hash(address) % MS_KEPT_FLOORS];
}

/* The slot of the block that starts at the address, or the empty one where it belongs. */
static inline struct ms_slot *ms_space_seek(const struct ms_space *space, uint64_t address)
{
    uint32_t hash = ms_address_hash(address);
    for (uint32_t at = hash;; at++) {
        struct ms_slot *slot = &space->slots[at & space->mask];
        if (!slot->index ||
            (slot->hash == hash && ms_store_at(space->store, slot->index)->address == address))
            return slot;
    }
}

/* `slot` is the empty result of seeking the block's address. */
static inline void ms_space_insert(struct ms_space *space, struct ms_slot *slot,
                                   const ms_block *block)
{
    *slot = (struct ms_slot){ms_address_hash(block->address), block->index};
    uint64_t end = block->address + block->size;
    space->lowest = block->address < space->lowest ? block->address : space->lowest;
    space->highest_end = end > space->highest_end ? end : space->highest_end;
    if (space->ordered) {
        ms_sorted_insert(&space->order, block->address, block->index);
        space->order_edition++;
    }
    if (ms_unlikely(++space->count > space->limit))
        ms_space_enlarge(space);
}

static inline ms_block *ms_space_remove(struct ms_space *space, struct ms_slot *slot)
{
    ms_block *block = ms_store_at(space->store, slot->index);
    struct ms_slot *slots = space->slots;
    uint32_t mask = space->mask;
    uint32_t hole = (uint32_t)(slot - slots);
    for (uint32_t at = (hole + 1) & mask; slots[at].index; at = (at + 1) & mask) {
        if (((at - slots[at].hash) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole].index = 0;
    space->count--;
    if (space->ordered) {
        ms_sorted_remove(&space->order, block->address);
        space->order_edition++;
    }
    return block;
}

/* The highest block that overlaps [address, address + size), or NULL. */
ms_block *ms_space_overlap(struct ms_space *space, uint64_t address, uint64_t size);

/* Walks the blocks from `*cursor` = 0 until it returns NULL. */
ms_block *ms_space_next(const struct ms_space *space, size_t *cursor);

#endif
