/* SPDX-License-Identifier: Apache-2.0 */
#include "ledger/order.h"

#include <memscope/util.h>

#include <stdlib.h>
#include <string.h>

#define LEAF_SIZE 256
#define GROUP_SIZE 16

struct ms_leaf {
    size_t count;
    uint64_t addresses[LEAF_SIZE];
    uint32_t indexes[LEAF_SIZE];
};

/* The position of the last value that is not above `key`, or 0. There is at least one value. */
static size_t floor_position(const uint64_t *values, size_t count, uint64_t key)
{
    size_t at = 0;
    for (; count > 1; count -= count / 2)
        at += values[at + count / 2] <= key ? count / 2 : 0;
    return at;
}

static void move_entries(struct ms_leaf *to, size_t to_at, const struct ms_leaf *from,
                         size_t from_at)
{
    size_t count = from->count - from_at;
    memmove(to->addresses + to_at, from->addresses + from_at, count * sizeof *to->addresses);
    memmove(to->indexes + to_at, from->indexes + from_at, count * sizeof *to->indexes);
    to->count = to_at + count;
}

static void move_leaves(struct ms_order *order, size_t to, size_t from)
{
    size_t count = order->count - from;
    order->firsts = ms_grow(order->firsts, &order->firsts_capacity, to + count, sizeof(uint64_t));
    order->leaves = ms_grow(order->leaves, &order->leaves_capacity, to + count, sizeof(void *));
    memmove(order->firsts + to, order->firsts + from, count * sizeof(uint64_t));
    memmove(order->leaves + to, order->leaves + from, count * sizeof(void *));
    order->count = to + count;
}

static struct ms_leaf *add_leaf(struct ms_order *order, size_t at, uint64_t first)
{
    move_leaves(order, at + 1, at);
    order->firsts[at] = first;
    return order->leaves[at] = ms_alloc(1, sizeof(struct ms_leaf));
}

void ms_order_insert(struct ms_order *order, uint64_t address, uint32_t index)
{
    if (!order->count)
        add_leaf(order, 0, address);
    size_t which = floor_position(order->firsts, order->count, address);
    struct ms_leaf *leaf = order->leaves[which];
    if (leaf->count == LEAF_SIZE) {
        struct ms_leaf *upper = add_leaf(order, which + 1, leaf->addresses[LEAF_SIZE / 2]);
        move_entries(upper, 0, leaf, LEAF_SIZE / 2);
        leaf->count = LEAF_SIZE / 2;
        if (address > upper->addresses[0])
            leaf = order->leaves[++which];
    }
    size_t at = floor_position(leaf->addresses, leaf->count, address);
    at += leaf->count && leaf->addresses[at] < address;
    move_entries(leaf, at + 1, leaf, at);
    leaf->addresses[at] = address;
    leaf->indexes[at] = index;
    order->firsts[which] = leaf->addresses[0];
}

void ms_order_remove(struct ms_order *order, uint64_t address)
{
    size_t which = floor_position(order->firsts, order->count, address);
    struct ms_leaf *leaf = order->leaves[which];
    size_t at = floor_position(leaf->addresses, leaf->count, address);
    move_entries(leaf, at, leaf, at + 1);
    order->firsts[which] = leaf->addresses[0];

    /* Thin leaves join their neighbour, so that memory follows the live blocks. */
    struct ms_leaf *lower = which ? order->leaves[which - 1] : NULL;
    if (lower && lower->count + leaf->count <= LEAF_SIZE / 2)
        move_entries(lower, lower->count, leaf, 0);
    else if (leaf->count)
        return;
    free(leaf);
    move_leaves(order, which, which + 1);
}

uint32_t ms_order_floor(const struct ms_order *order, uint64_t address)
{
    if (!order->count || address < order->firsts[0])
        return 0;
    const struct ms_leaf *leaf =
        order->leaves[floor_position(order->firsts, order->count, address)];
    /* A binary search would wait for one cache miss after the other. These two rounds overlap. */
    for (size_t at = 0; at < LEAF_SIZE; at += GROUP_SIZE)
        __builtin_prefetch(&leaf->addresses[at]);
    size_t group = 0;
    for (size_t at = GROUP_SIZE; at < leaf->count; at += GROUP_SIZE)
        group += leaf->addresses[at] <= address ? GROUP_SIZE : 0;
    __builtin_prefetch(&leaf->indexes[group]);
    __builtin_prefetch(&leaf->indexes[group + GROUP_SIZE - 1]);
    size_t count = leaf->count - group < GROUP_SIZE ? leaf->count - group : GROUP_SIZE;
    return leaf->indexes[group + floor_position(leaf->addresses + group, count, address)];
}

void ms_order_free(struct ms_order *order)
{
    for (size_t at = 0; at < order->count; at++)
        free(order->leaves[at]);
    free(order->leaves);
    free(order->firsts);
    *order = (struct ms_order){0};
}
