/* SPDX-License-Identifier: Apache-2.0 */
/* Copies segments and blocks into the model where a recording has them. */
#include "blocks.h"

static bool holds(const struct model_block *block, uint64_t address, uint64_t size)
{
    return address >= block->address && size <= block->size &&
           address - block->address <= block->size - size;
}

static struct model_block *holder_of(const struct block_set *set, uint64_t address, uint64_t size)
{
    /* Large blocks first, since most of the addresses are in those. */
    struct model_block *block = set->last;
    while (block && !holds(block, address, size))
        block = block->previous;
    return block;
}

/* Blocks mostly come in order of address, so the one put last is a neighbour. */
static struct model_block *free_holder_of(const struct free_list *list, uint64_t address,
                                          uint64_t size)
{
    const struct model_block *last = list->last_put;
    struct model_block *near = !last ? NULL : address < last->address ? last->before : last->after;
    if (near && near->state == BLOCK_FREE && holds(near, address, size))
        return near;
    return holder_of(&list->free, address, size);
}

/* The pages that were put in first need not be the lowest of their range. Returns the new gap. */
static struct model_block *extend_down(struct model *model, struct free_list *list,
                                       uint64_t address, uint64_t size)
{
    struct model_block *first = list->unmapped.first;
    while (first && first->before)
        first = first->before;
    if (!first || first->address < address + size ||
        (first->address - address) % page_size(model, list))
        return NULL;
    struct model_block *gap =
        segment_make(model, list, address, first->address - address, BLOCK_UNMAPPED);
    gap->tie_rank = first->tie_rank;
    gap->after = first;
    first->before = gap;
    return block_settle(model, gap, BLOCK_UNMAPPED);
}

void model_put_segment(struct model *model, struct arena arena, bool small, uint64_t address,
                       uint64_t size)
{
    struct free_list *list = list_of(model, arena, small);
    if (!model->rules.setting.expandable) {
        reserve(model, size);
        block_settle(model, segment_make(model, list, address, size, BLOCK_FREE), BLOCK_FREE);
        return;
    }
    struct model_block *gap = holder_of(&list->unmapped, address, size);
    if (!gap)
        gap = extend_down(model, list, address, size) ?: range_make(model, list, address, size);
    if (size <= gap->size)
        range_map(model, gap, address, size);
}

struct model_block *model_put_block(struct model *model, struct arena arena, uint64_t address,
                                    uint64_t size)
{
    struct free_list *list = list_of(model, arena, size <= SMALL_LIMIT);
    struct model_block *block = free_holder_of(list, address, size);
    if (!block)
        return NULL;
    /* A recording may lack the unsplit rest of a block. At the end of a segment it is certain. */
    uint64_t rest = block->address + block->size - address - size;
    if (!list->small && !model->rules.setting.expandable && !block->after && rest <= SMALL_LIMIT)
        size += rest;
    block_hold(block);
    block_trim(model, block, address, size);
    block->state = BLOCK_USED;
    return list->last_put = block;
}

void model_change_idle(struct model *model, int64_t bytes)
{
    model->idle += (uint64_t)bytes;
    reserve(model, (uint64_t)bytes);
}

bool model_drop_segment(struct model *model, uint64_t address, uint64_t size)
{
    for (size_t i = 0; i < model->list_count; i++) {
        struct model_block *block =
            model->lists[i] ? holder_of(&model->lists[i]->free, address, size) : NULL;
        if (!block || (!model->rules.setting.expandable && !is_whole_segment(block)))
            continue;
        if (model->rules.setting.expandable)
            range_unmap(model, block, address, size);
        else
            segment_release(model, block);
        return true;
    }
    return false;
}
