/* SPDX-License-Identifier: Apache-2.0 */
/* How the caching allocator takes memory from ACL and gives it back, in torch_npu's order. */
#include "blocks.h"
#include "report.h"

#include <sim/acl.h>

#include <stdlib.h>

static struct block *insert(struct block *previous, struct block model)
{
    struct block *block = malloc(sizeof(*block));
    if (!block)
        abort();
    struct block **place = previous ? &previous->next : &model.pool->blocks;
    *block = model;
    block->previous = previous;
    block->next = *place;
    if (block->next)
        block->next->previous = block;
    return *place = block;
}

static void remove_block(struct block *block)
{
    *(block->previous ? &block->previous->next : &block->pool->blocks) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    free(block);
}

static struct block *next_in_segment(const struct block *block)
{
    return block->next && !block->next->starts_segment ? block->next : NULL;
}

void split(struct block *block, size_t size)
{
    if (size < block->size)
        insert(block, (struct block){block->address + size, block->size - size, block->state,
                                     .pool = block->pool});
    block->size = size;
}

struct block *coalesce(struct block *block)
{
    if (!block->starts_segment && block->previous->state == block->state)
        block = block->previous;
    for (struct block *next; (next = next_in_segment(block)) && next->state == block->state;) {
        block->size += next->size;
        remove_block(next);
    }
    return block;
}

static void add_reserved(enum caching_action action, const struct block *block)
{
    struct caching_stats *device = &stats[block->pool->device];
    bool grows = action == CACHING_SEGMENT_ALLOC || action == CACHING_SEGMENT_MAP;
    device->reserved += grows ? block->size : -block->size;
    if (device->reserved > device->peak_reserved)
        device->peak_reserved = device->reserved;
    trace(action, block->pool, block->address, block->size);
}

struct block *add_segment(struct pool *pool, size_t size)
{
    void *address;
    if (aclrtMallocAlign32(&address, size, ACL_MEM_MALLOC_HUGE_FIRST))
        return NULL;
    struct block *block = insert(NULL, (struct block){address, size, FREE, true, .pool = pool});
    add_reserved(CACHING_SEGMENT_ALLOC, block);
    return block;
}

/* ---- Expandable segments ---- */

static size_t piece_size(const struct pool *pool)
{
    return pool->small ? 2 * MIB : 20 * MIB;
}

static void **handles_of(const struct block *block)
{
    return block->pool->handles + (block->address - block->pool->base) / piece_size(block->pool);
}

static void reserve_addresses(struct pool *pool)
{
    size_t available, total;
    aclrtGetMemInfo(ACL_HBM_MEM, &available, &total);
    size_t size = round_up(total + total / 8, piece_size(pool));
    pool->handles = calloc(size / piece_size(pool), sizeof(void *));
    if (!pool->handles || aclrtReserveMemAddress((void **)&pool->base, size, 0, NULL, 1))
        abort();
    insert(NULL, (struct block){pool->base, size, UNMAPPED, true, .pool = pool});
}

/* All pieces are made before any is mapped, and the first refusal releases them again. */
static struct block *map(struct block *block, size_t size)
{
    size_t piece = piece_size(block->pool), count = round_up(size, piece) / piece;
    void **handles = handles_of(block);
    aclrtPhysicalMemProp where = {.memAttr = ACL_HBM_MEM_HUGE,
                                  .locationId = block->pool->device,
                                  .locationType = ACL_MEM_LOCATION_TYPE_DEVICE};
    for (size_t made = 0; made < count; made++) {
        if (aclrtMallocPhysical(&handles[made], piece, &where, 0) == ACL_SUCCESS)
            continue;
        for (size_t i = 0; i < made; i++)
            aclrtFreePhysical(handles[i]);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        aclrtMapMem(block->address + i * piece, piece, 0, handles[i], 0);
    split(block, count * piece);
    block->state = FREE;
    add_reserved(CACHING_SEGMENT_MAP, block);
    return coalesce(block);
}

static bool has_room(const struct block *block, size_t size)
{
    size_t room = 0;
    for (; block && (block->state == FREE || block->state == UNMAPPED);
         block = next_in_segment(block))
        room += block->size;
    return room >= size;
}

struct block *expand_segment(struct pool *pool, size_t size)
{
    if (!pool->base)
        reserve_addresses(pool);
    struct block *block = pool->blocks;
    while (block && block->next && !has_room(block, size))
        block = block->next;
    while (block && (block->state != FREE || block->size < size)) {
        struct block *gap = block->state == UNMAPPED ? block : next_in_segment(block);
        size_t missing = gap == block ? size : size - block->size;
        block = gap ? map(gap, missing < gap->size ? missing : gap->size) : NULL;
    }
    return block;
}

/* Unmaps the whole pieces in a free block, and returns the block to carry on from. */
static struct block *unmap(struct block *block)
{
    size_t piece = piece_size(block->pool), offset = block->address - block->pool->base;
    size_t first = round_up(offset, piece), end = (offset + block->size) / piece * piece;
    if (first >= end)
        return block;
    if (first > offset) {
        split(block, first - offset);
        block = block->next;
    }
    split(block, end - first);
    for (size_t i = 0; i < block->size / piece; i++) {
        aclrtUnmapMem(block->address + i * piece);
        aclrtFreePhysical(handles_of(block)[i]);
    }
    block->state = UNMAPPED;
    add_reserved(CACHING_SEGMENT_UNMAP, block);
    return coalesce(block);
}

/* mstx is told nothing: the tool learns the new total with the next event. */
void release_free_memory(struct pool *pool)
{
    bool expandable = false;
    for (struct block *block = pool->blocks, *next; block; block = next) {
        if (block->starts_segment)
            expandable = block->address == pool->base;
        if (block->state == FREE && expandable)
            block = unmap(block);
        next = block->next;
        if (block->state == FREE && !expandable && block->starts_segment &&
            !next_in_segment(block)) {
            aclrtFree(block->address);
            add_reserved(CACHING_SEGMENT_FREE, block);
            remove_block(block);
        }
    }
}
