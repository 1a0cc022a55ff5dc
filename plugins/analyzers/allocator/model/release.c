/* SPDX-License-Identifier: Apache-2.0 */
/* The three ways in which cached memory goes back to the driver. */
#include "blocks.h"

#include <stdlib.h>

static void release_block(struct model *model, struct model_block *block)
{
    if (!model->rules.setting.expandable) {
        if (is_whole_segment(block))
            segment_release(model, block);
        return;
    }
    uint64_t page = page_size(model, block->list),
             offset = (block->address + page - block->segment_address % page) % page;
    uint64_t head = (page - offset) % page, size = excess(block->size, head) / page * page;
    if (size)
        range_unmap(model, block, block->address + head, size);
}

void model_empty_cache(struct model *model)
{
    model->reserved -= model->idle;
    model->idle = 0;
    for (size_t i = 0; i < model->list_count; i++) {
        struct free_list *list = model->lists[i];
        if (!list || list->private_pool)
            continue;
        /* What a release leaves of a block is smaller, so it is listed behind the walk. */
        struct model_block *block = set_search(&list->free, SMALL_SEGMENT);
        for (struct model_block *next; block; block = next) {
            next = block->next;
            release_block(model, block);
        }
    }
}

bool release_oversize(struct model *model, struct free_list *list, uint64_t size)
{
    uint64_t limit = model->rules.setting.max_split, wanted = most(size, limit), released = 0;
    if (limit == NO_LIMIT || model->rules.setting.expandable)
        return false;
    /* The smallest block that is enough alone, or else the largest ones. */
    struct model_block *block = set_search(&list->free, wanted) ?: list->free.last;
    for (struct model_block *previous; block && released < wanted && block->size >= limit;
         block = previous) {
        previous = block->previous;
        released += is_whole_segment(block) ? block->size : 0;
        release_block(model, block);
    }
    return released >= wanted;
}

void collect_garbage(struct model *model, uint64_t allowed)
{
    uint64_t goal = (uint64_t)(model->rules.setting.collect_above * (double)allowed), ages = 0;
    MS_ARRAY(struct model_block *) unused = {0};
    for (size_t i = 0; model->reserved > goal && i < model->list_count; i++) {
        const struct free_list *list = model->lists[i];
        if (!list || list->small || list->private_pool)
            continue;
        for (struct model_block *block = list->free.first; block; block = block->next) {
            if (!is_whole_segment(block))
                continue;
            *MS_ARRAY_PUSH(unused) = block;
            ages += model->large_searches - block->freed_at;
        }
    }
    while (unused.count && model->reserved > goal) {
        uint64_t mean_age = (ages + unused.count - 1) / unused.count;
        size_t kept = 0;
        for (size_t i = 0; i < unused.count; i++) {
            uint64_t age = model->large_searches - unused.items[i]->freed_at;
            if (age < mean_age) {
                unused.items[kept++] = unused.items[i];
                continue;
            }
            ages -= age;
            segment_release(model, unused.items[i]);
        }
        unused.count = kept;
    }
    free(unused.items);
}
