/* SPDX-License-Identifier: Apache-2.0 */
#include "set.h"

/* Unmapped blocks are in order of address alone. */
static bool goes_before(const struct model_block *a, const struct model_block *b)
{
    if (a->size != b->size && a->state == BLOCK_FREE)
        return a->size < b->size;
    if (a->tie_rank != b->tie_rank)
        return a->tie_rank < b->tie_rank;
    return a->address < b->address;
}

static struct model_block **link_to(struct block_set *set, const struct model_block *block)
{
    struct model_block *parent = block->parent;
    return parent ? &parent->children[parent->children[1] == block] : &set->root;
}

static void rotate_up(struct block_set *set, struct model_block *block)
{
    struct model_block *parent = block->parent;
    bool side = parent->children[1] == block;
    struct model_block *inner = block->children[!side];
    *link_to(set, parent) = block;
    block->parent = parent->parent;
    block->children[!side] = parent;
    parent->parent = block;
    parent->children[side] = inner;
    if (inner)
        inner->parent = parent;
}

void set_insert(struct block_set *set, struct model_block *block)
{
    struct model_block **link = &set->root, *parent = NULL, *previous = NULL, *next = NULL;
    while (*link) {
        parent = *link;
        bool right = !goes_before(block, parent);
        previous = right ? parent : previous;
        next = right ? next : parent;
        link = &parent->children[right];
    }
    *link = block;
    *(previous ? &previous->next : &set->first) = block;
    *(next ? &next->previous : &set->last) = block;
    block->previous = previous;
    block->next = next;
    block->parent = parent;
    block->children[0] = block->children[1] = NULL;
    block->priority = set->random = set->random * UINT32_C(1664525) + UINT32_C(1013904223);
    while (block->parent && block->parent->priority < block->priority)
        rotate_up(set, block);
}

void set_remove(struct block_set *set, struct model_block *block)
{
    struct model_block **children = block->children;
    while (children[0] && children[1])
        rotate_up(set, children[children[0]->priority < children[1]->priority]);
    struct model_block *child = children[0] ?: children[1];
    *link_to(set, block) = child;
    if (child)
        child->parent = block->parent;
    *(block->previous ? &block->previous->next : &set->first) = block->next;
    *(block->next ? &block->next->previous : &set->last) = block->previous;
}

struct model_block *set_search(const struct block_set *set, uint64_t size)
{
    struct model_block *found = NULL;
    for (struct model_block *at = set->root; at; at = at->children[at->size < size])
        found = at->size < size ? found : at;
    return found;
}
