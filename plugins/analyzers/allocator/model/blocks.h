/* SPDX-License-Identifier: Apache-2.0 */
/* The model's blocks: their lists, splitting and merging, and what they take from the driver. */
#ifndef MS_ALLOCATOR_BLOCKS_H
#define MS_ALLOCATOR_BLOCKS_H

#include "../../../common/analyzers/analysis.h"
#include "set.h"

/* The unused blocks of one arena and size class. */
struct free_list {
    struct block_set free;
    struct block_set unmapped;
    struct model_block *last_put; /* by model_put_block(), while it is used */
    bool small;
    bool private_pool;
};

static inline uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static inline uint64_t page_size(const struct model *model, const struct free_list *list)
{
    return list->small ? SMALL_SEGMENT : model->rules.setting.large_page;
}

static inline bool is_whole_segment(const struct model_block *block)
{
    return !block->before && !block->after;
}

struct free_list *list_of(struct model *model, struct arena arena, bool small);

/* A block is "held" while it is in no list. Takes a free or unmapped one out of its list. */
void block_hold(struct model_block *block);
/* Gives a held block a state other than used, merges it with equal neighbours, and lists it. */
struct model_block *block_settle(struct model *model, struct model_block *block,
                                 enum block_state state);
/* Cuts a held block down to the range. What is cut off keeps the state, and is listed. */
void block_trim(struct model *model, struct model_block *block, uint64_t address, uint64_t size);

/* A held block that covers a new segment. It does not count as reserved yet. */
struct model_block *segment_make(struct model *model, struct free_list *list, uint64_t address,
                                 uint64_t size, enum block_state state);
/* Returns a listed block that covers its segment to the driver. */
void segment_release(struct model *model, struct model_block *block);
void reserve(struct model *model, uint64_t bytes);

/* ---- expandable.c ---- */

/* An unmapped range of addresses, listed. */
struct model_block *range_make(struct model *model, struct free_list *list, uint64_t address,
                               uint64_t request);
/* Maps a part of a listed gap. Returns the listed free block that now holds the part. */
struct model_block *range_map(struct model *model, struct model_block *gap, uint64_t address,
                              uint64_t size);
/* Unmaps a part of a listed free block. */
void range_unmap(struct model *model, struct model_block *block, uint64_t address, uint64_t size);
/* Maps pages until a free block has `size`, and returns it held. NULL if the driver has no room. */
struct model_block *range_grow(struct model *model, struct free_list *list, uint64_t size,
                               uint64_t address);

/* ---- release.c ---- */

void collect_garbage(struct model *model, uint64_t allowed);
/* Whether enough went to try the request again. */
bool release_oversize(struct model *model, struct free_list *list, uint64_t size);

#endif
