/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Blocks in order of size, then of the tie rule. They form both a list and a treap, since a pool
 * can have a hundred thousand holes, and tsearch() can neither step nor find the next larger one.
 */
#ifndef MS_ALLOCATOR_SET_H
#define MS_ALLOCATOR_SET_H

#include "model.h"

struct block_set {
    struct model_block *root;
    struct model_block *first;
    struct model_block *last;
    uint32_t random;
};

/* The block's size, address and rank must not change until it is removed. */
void set_insert(struct block_set *set, struct model_block *block);
void set_remove(struct block_set *set, struct model_block *block);
/* The first block of at least `size`, or NULL. */
struct model_block *set_search(const struct block_set *set, uint64_t size);

#endif
