/* SPDX-License-Identifier: Apache-2.0 */
#include "blocks.h"

#include <stdlib.h>
#include <string.h>

struct block_batch {
    struct block_batch *next;
    struct model_block blocks[256];
};

static void recycle(struct model *model, struct model_block *block)
{
    block->after = model->spare_blocks;
    model->spare_blocks = block;
}

static struct model_block *block_copy(struct model *model, const struct model_block *original)
{
    if (!model->spare_blocks) {
        struct block_batch *batch = ms_alloc(1, sizeof *batch);
        batch->next = model->batches;
        model->batches = batch;
        for (size_t i = 1; i < MS_COUNT(batch->blocks); i++)
            batch->blocks[i - 1].after = &batch->blocks[i];
        model->spare_blocks = batch->blocks;
    }
    struct model_block *block = model->spare_blocks;
    model->spare_blocks = block->after;
    *block = *original;
    return block;
}

struct free_list *list_of(struct model *model, struct arena arena, bool small)
{
    size_t index = 2 * (size_t)arena.number + small, count = model->list_count;
    if (index >= count) {
        model->lists =
            ms_grow(model->lists, &model->list_count, index + 1, sizeof(struct free_list *));
        memset(model->lists + count, 0, (model->list_count - count) * sizeof(struct free_list *));
    }
    if (!model->lists[index]) {
        model->lists[index] = ms_alloc(1, sizeof(struct free_list));
        *model->lists[index] =
            (struct free_list){.small = small, .private_pool = arena.private_pool};
    }
    return model->lists[index];
}

static struct block_set *set_of(const struct model_block *block)
{
    return block->state == BLOCK_FREE ? &block->list->free : &block->list->unmapped;
}

static void enlist(struct model *model, struct model_block *block)
{
    set_insert(set_of(block), block);
    block->freed_at = model->large_searches;
}

void block_hold(struct model_block *block)
{
    set_remove(set_of(block), block);
}

static void link_neighbours(struct model_block *block)
{
    if (block->before)
        block->before->after = block;
    if (block->after)
        block->after->before = block;
}

struct model_block *block_settle(struct model *model, struct model_block *block,
                                 enum block_state state)
{
    struct model_block *before = block->before, *after = block->after;
    block->state = state;
    if (before && before->state == state) {
        block_hold(before);
        block->address = before->address;
        block->size += before->size;
        block->before = before->before;
        recycle(model, before);
    }
    if (after && after->state == state) {
        block_hold(after);
        block->size += after->size;
        block->after = after->after;
        recycle(model, after);
    }
    link_neighbours(block);
    enlist(model, block);
    return block;
}

void block_trim(struct model *model, struct model_block *block, uint64_t address, uint64_t size)
{
    if (address > block->address) {
        struct model_block *head = block_copy(model, block);
        head->size = address - block->address;
        head->after = block;
        link_neighbours(head);
        enlist(model, head);
        block->address = address;
        block->size -= head->size;
    }
    if (size < block->size) {
        struct model_block *tail = block_copy(model, block);
        tail->address += size;
        tail->size -= size;
        tail->before = block;
        link_neighbours(tail);
        enlist(model, tail);
        block->size = size;
    }
}

static uint64_t tie_rank(uint32_t rule, uint64_t address, uint64_t serial)
{
    switch (rule) {
    case TIES_BY_ADDRESS:
        return address;
    case TIES_TO_OLDEST:
        return serial;
    case TIES_TO_NEWEST:
        return ~serial;
    default:
        /* An odd factor permutes the numbers. */
        return serial * (2 * rule + 1) * UINT64_C(0x9e3779b97f4a7c15);
    }
}

struct model_block *segment_make(struct model *model, struct free_list *list, uint64_t address,
                                 uint64_t size, enum block_state state)
{
    uint64_t rank = tie_rank(model->rules.ties, address, ++model->segments_made);
    return block_copy(
        model, &(struct model_block){address, size, address, rank, .list = list, .state = state});
}

void segment_release(struct model *model, struct model_block *block)
{
    block_hold(block);
    model->reserved -= block->state == BLOCK_FREE ? block->size : 0;
    recycle(model, block);
}

void reserve(struct model *model, uint64_t bytes)
{
    model->reserved += bytes;
    model->peak_reserved = most(model->peak_reserved, model->reserved);
}

void model_close(struct model *model)
{
    for (size_t i = 0; i < model->list_count; i++)
        free(model->lists[i]);
    free(model->lists);
    for (struct block_batch *batch = model->batches, *next; batch; batch = next) {
        next = batch->next;
        free(batch);
    }
}
