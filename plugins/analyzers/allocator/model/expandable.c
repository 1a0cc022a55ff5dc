/* SPDX-License-Identifier: Apache-2.0 */
/* Expandable segments: large ranges of addresses, into which pages are mapped as needed. */
#include "blocks.h"

#define ENDLESS_RANGE (UINT64_C(1) << 56) /* where the size of the device is unknown */

struct model_block *range_make(struct model *model, struct free_list *list, uint64_t address,
                               uint64_t request)
{
    /* To find the device that would do, it must also take a request that exceeds this one. */
    uint64_t device = model->rules.device_bytes ? most(model->rules.device_bytes, request) : 0;
    uint64_t size = round_up(device ? device + device / 8 : ENDLESS_RANGE, page_size(model, list));
    return block_settle(model, segment_make(model, list, address, size, BLOCK_UNMAPPED),
                        BLOCK_UNMAPPED);
}

struct model_block *range_map(struct model *model, struct model_block *gap, uint64_t address,
                              uint64_t size)
{
    block_hold(gap);
    block_trim(model, gap, address, size);
    reserve(model, size);
    return block_settle(model, gap, BLOCK_FREE);
}

void range_unmap(struct model *model, struct model_block *block, uint64_t address, uint64_t size)
{
    block_hold(block);
    block_trim(model, block, address, size);
    model->reserved -= size;
    if (is_whole_segment(block_settle(model, block, BLOCK_UNMAPPED)))
        segment_release(model, block);
}

static bool has_space_from(const struct model_block *block, uint64_t size)
{
    uint64_t space = 0;
    for (; space < size && block && block->state != BLOCK_USED; block = block->after)
        space += block->size;
    return space >= size;
}

/* The lowest gap that will do, or the free block just before it. */
static struct model_block *find_space(const struct free_list *list, uint64_t size)
{
    for (struct model_block *gap = list->unmapped.first; gap; gap = gap->next) {
        struct model_block *start = gap;
        if (start->before && start->before->state == BLOCK_FREE)
            start = start->before;
        if (has_space_from(start, size))
            return start;
    }
    return NULL;
}

struct model_block *range_grow(struct model *model, struct free_list *list, uint64_t size,
                               uint64_t address)
{
    struct model_block *block = find_space(list, size);
    if (!block)
        block = range_make(model, list, address, size);
    while (block->state == BLOCK_UNMAPPED || block->size < size) {
        struct model_block *gap = block->state == BLOCK_UNMAPPED ? block : block->after;
        if (!gap)
            return NULL;
        uint64_t missing = size - (gap == block ? 0 : block->size);
        uint64_t pages = least(round_up(missing, page_size(model, list)), gap->size);
        if (model->reserved + pages > model->rules.room)
            return NULL;
        block = range_map(model, gap, gap->address, pages);
    }
    block_hold(block);
    return block;
}
