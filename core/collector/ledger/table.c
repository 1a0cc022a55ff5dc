/* SPDX-License-Identifier: Apache-2.0 */
#include "ledger/table.h"

#include <stdlib.h>

#define FIRST_SLOTS 64
#define SPARSE_SLOTS (1u << 20)

ms_block *ms_store_extend(struct ms_store *store)
{
    uint32_t index = ++store->last_index;
    store->spare = ms_grow(store->spare, &store->spare_capacity, index, sizeof *store->spare);
    ms_block *block = MS_TABLE_AT(&store->blocks, index, ms_block);
    block->index = index;
    return block;
}

void ms_store_free(struct ms_store *store)
{
    ms_table_free(&store->blocks);
    free(store->spare);
}

static void set_capacity(struct ms_space *space, uint32_t capacity)
{
    space->slots = ms_alloc_table(capacity, sizeof *space->slots);
    space->mask = capacity - 1;
    /* A table of a few megabytes stays sparse, as each collision costs a branch misprediction. */
    space->limit = capacity < SPARSE_SLOTS ? capacity / 8 : capacity / 8 * 5;
}

void ms_space_init(struct ms_space *space, struct ms_store *store)
{
    *space = (struct ms_space){.store = store, .lowest = UINT64_MAX};
    set_capacity(space, FIRST_SLOTS);
}

void ms_space_enlarge(struct ms_space *space)
{
    struct ms_slot *old = space->slots;
    uint32_t old_capacity = space->mask + 1;
    set_capacity(space, old_capacity * 2);
    for (uint32_t from = 0; from < old_capacity; from++) {
        if (!old[from].index)
            continue;
        uint32_t to = old[from].hash;
        while (space->slots[to & space->mask].index)
            to++;
        space->slots[to & space->mask] = old[from];
    }
    free(old);
}

void ms_space_free(struct ms_space *space)
{
    for (size_t at = 0; at <= space->mask; at++)
        if (space->slots[at].index)
            space->store->spare[space->store->spare_count++] = space->slots[at].index;
    free(space->slots);
    ms_sorted_free(&space->order);
    free(space->floors);
}

ms_block *ms_space_next(const struct ms_space *space, size_t *cursor)
{
    enum { AHEAD = 16 };
    while (*cursor <= space->mask) {
        uint32_t coming = space->slots[(*cursor + AHEAD) & space->mask].index;
        if (coming)
            __builtin_prefetch(ms_store_at(space->store, coming));
        uint32_t index = space->slots[(*cursor)++].index;
        if (index)
            return ms_store_at(space->store, index);
    }
    return NULL;
}

ms_block *ms_space_overlap(struct ms_space *space, uint64_t address, uint64_t size)
{
    uint64_t last = size - 1 > UINT64_MAX - address ? UINT64_MAX : address + size - 1;
    if (!size || last < space->lowest || address > space->highest_end)
        return NULL;
    uint32_t index = size == 1 && space->last_was_inside ? 0 : ms_space_seek(space, address)->index;
    if (index && (size == 1 || ms_store_at(space->store, index)->size >= size))
        return ms_store_at(space->store, index);

    if (!space->ordered) {
        space->ordered = true;
        space->order_edition = 1;
        space->floors = ms_alloc(MS_KEPT_FLOORS, sizeof *space->floors);
        size_t cursor = 0;
        for (const ms_block *block; (block = ms_space_next(space, &cursor));)
            ms_sorted_insert(&space->order, block->address, block->index);
    }
    const struct ms_floor *kept = ms_kept_floor(space, last);
    index = kept->address == last && kept->order_edition == space->order_edition
                ? kept->index
                : ms_sorted_floor(&space->order, last);
    ms_block *block = index ? ms_store_at(space->store, index) : NULL;
    space->last_was_inside = block && block->address != address;
    return block && (block->address >= address || address - block->address < block->size) ? block
                                                                                          : NULL;
}
