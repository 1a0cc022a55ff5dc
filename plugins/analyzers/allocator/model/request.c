/* SPDX-License-Identifier: Apache-2.0 */
/* How a request is rounded, served from the cache, or given a new segment. */
#include "blocks.h"

#define OWN_SEGMENT_FROM (10 * MIB) /* a request this large gets a segment of its own size */
#define LARGE_GRAIN (2 * MIB)
#define FIRST_OCTAVE 20

uint64_t model_round(const struct model_rules *rules, uint64_t requested)
{
    uint64_t size = most(requested + rules->padding, BLOCK_GRAIN);
    uint64_t octave = 63 - (uint64_t)__builtin_clzll(size);
    uint64_t divisions = rules->setting.divisions[least(excess(octave, FIRST_OCTAVE), OCTAVES - 1)];
    if (divisions > 1 && size > BLOCK_GRAIN * divisions)
        return round_up(size, (UINT64_C(1) << octave) / divisions);
    return round_up(size, BLOCK_GRAIN);
}

static uint64_t segment_size(const struct setting *setting, uint64_t size)
{
    if (size <= SMALL_LIMIT)
        return SMALL_SEGMENT;
    if (setting->gigabyte_pages)
        return round_up(size, setting->large_page);
    return size < OWN_SEGMENT_FROM ? setting->large_segment : round_up(size, LARGE_GRAIN);
}

static uint64_t size_with_gap(const struct model_block *block)
{
    const struct model_block *after = block->after;
    return block->size + (after && after->state == BLOCK_UNMAPPED ? after->size : 0);
}

static struct model_block *take_cached(struct model *model, struct free_list *list, uint64_t size)
{
    const struct setting *setting = &model->rules.setting;
    struct model_block *block = set_search(&list->free, size);
    model->large_searches += !list->small;
    if (!block)
        return NULL;
    /* A block that could grow is used last. */
    while (setting->expandable && block->next && size_with_gap(block->next) < size_with_gap(block))
        block = block->next;
    if (block->size >=
        (size < setting->max_split ? setting->max_split : size + setting->max_unsplit))
        return NULL;
    block_hold(block);
    return block;
}

static uint64_t allowed_bytes(const struct model_rules *rules)
{
    if (rules->setting.fraction >= 1 || !rules->device_bytes)
        return NO_LIMIT;
    return (uint64_t)(rules->setting.fraction * (double)rules->device_bytes);
}

static struct model_block *ask_driver(struct model *model, struct free_list *list, uint64_t size,
                                      uint64_t address)
{
    uint64_t bytes = segment_size(&model->rules.setting, size);
    if (model->reserved + bytes > allowed_bytes(&model->rules))
        return NULL;
    if (model->rules.setting.expandable)
        return range_grow(model, list, size, address);
    if (model->reserved + bytes > model->rules.room)
        return NULL;
    reserve(model, bytes);
    return segment_make(model, list, address, bytes, BLOCK_FREE);
}

static struct model_block *take_new(struct model *model, struct free_list *list, uint64_t size,
                                    uint64_t address)
{
    uint64_t allowed = allowed_bytes(&model->rules);
    if (model->rules.setting.collect_above && allowed != NO_LIMIT)
        collect_garbage(model, allowed);
    struct model_block *block = ask_driver(model, list, size, address);
    if (!block && release_oversize(model, list, size))
        block = ask_driver(model, list, size, address);
    if (block)
        return block;
    model->retries++;
    model_empty_cache(model);
    return ask_driver(model, list, size, address);
}

struct model_block *model_alloc(struct model *model, uint64_t requested, struct arena arena,
                                uint64_t address)
{
    const struct setting *setting = &model->rules.setting;
    uint64_t size = model_round(&model->rules, requested);
    struct free_list *list = list_of(model, arena, size <= SMALL_LIMIT);
    struct model_block *block = take_cached(model, list, size);
    if (!block && !(block = take_new(model, list, size, address)))
        return NULL;
    uint64_t start = block->address, end = start + block->size;
    if (setting->expandable && setting->alignment && !model->rules.unaligned &&
        size >= LARGE_GRAIN && round_up(start, setting->alignment) + size <= end)
        start = round_up(start, setting->alignment);
    uint64_t rest = end - start - size;
    bool split = list->small || setting->expandable
                     ? rest >= BLOCK_GRAIN
                     : rest > SMALL_LIMIT && size < setting->max_split;
    block_trim(model, block, start, split ? size : end - start);
    block->state = BLOCK_USED;
    return block;
}

void model_free(struct model *model, struct model_block *block)
{
    if (block == block->list->last_put)
        block->list->last_put = NULL;
    block_settle(model, block, BLOCK_FREE);
}
