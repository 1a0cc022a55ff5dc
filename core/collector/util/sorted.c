/* SPDX-License-Identifier: Apache-2.0 */
/* A sorted map: a sorted array of sorted leaves. A search in a leaf reads five cache lines. */
#include "util/util.h"

#include <stdlib.h>
#include <sys/param.h>

#define LEAF_SIZE 256
#define GROUP_SIZE 16

struct ms_sorted_leaf {
    size_t count;
    uint64_t group_firsts[LEAF_SIZE / GROUP_SIZE]; /* a copy of the first key of each group */
    uint64_t keys[LEAF_SIZE];
    uint32_t values[LEAF_SIZE];
};

/* The position of the last key that is not above `key`, or 0. */
static size_t floor_position(const uint64_t *keys, size_t count, uint64_t key)
{
    size_t at = 0;
    for (; count > 1; count -= count / 2)
        at += keys[at + count / 2] <= key ? count / 2 : 0;
    return at;
}

static size_t leaf_number(const ms_sorted *map, uint64_t key)
{
    return floor_position(map->firsts, map->count, key);
}

static size_t group_start(const struct ms_sorted_leaf *leaf, uint64_t key)
{
    return floor_position(leaf->group_firsts, howmany(leaf->count, GROUP_SIZE), key) * GROUP_SIZE;
}

static size_t position_in(const struct ms_sorted_leaf *leaf, size_t group, uint64_t key)
{
    return group + floor_position(leaf->keys + group, MIN(leaf->count - group, GROUP_SIZE), key);
}

static size_t position_of(const struct ms_sorted_leaf *leaf, uint64_t key)
{
    return position_in(leaf, group_start(leaf, key), key);
}

static void note_changes_from(struct ms_sorted_leaf *leaf, size_t changed)
{
    for (size_t at = roundup(changed, GROUP_SIZE); at < leaf->count; at += GROUP_SIZE)
        leaf->group_firsts[at / GROUP_SIZE] = leaf->keys[at];
}

static void move_entries(struct ms_sorted_leaf *to, size_t to_at, const struct ms_sorted_leaf *from,
                         size_t from_at)
{
    size_t count = from->count - from_at;
    memmove(to->keys + to_at, from->keys + from_at, count * sizeof *to->keys);
    memmove(to->values + to_at, from->values + from_at, count * sizeof *to->values);
    to->count = to_at + count;
    note_changes_from(to, to_at);
}

static void move_leaves(ms_sorted *map, size_t to, size_t from)
{
    size_t count = map->count - from;
    map->firsts = ms_grow(map->firsts, &map->firsts_capacity, to + count, sizeof(uint64_t));
    map->leaves = ms_grow(map->leaves, &map->leaves_capacity, to + count, sizeof(void *));
    memmove(map->firsts + to, map->firsts + from, count * sizeof(uint64_t));
    memmove(map->leaves + to, map->leaves + from, count * sizeof(void *));
    map->count = to + count;
}

static struct ms_sorted_leaf *add_leaf(ms_sorted *map, size_t at, uint64_t first)
{
    move_leaves(map, at + 1, at);
    map->firsts[at] = first;
    return map->leaves[at] = ms_alloc(1, sizeof(struct ms_sorted_leaf));
}

void ms_sorted_insert(ms_sorted *map, uint64_t key, uint32_t value)
{
    if (!map->count)
        add_leaf(map, 0, key);
    size_t which = leaf_number(map, key);
    struct ms_sorted_leaf *leaf = map->leaves[which];
    if (leaf->count == LEAF_SIZE) {
        struct ms_sorted_leaf *upper = add_leaf(map, which + 1, leaf->keys[LEAF_SIZE / 2]);
        move_entries(upper, 0, leaf, LEAF_SIZE / 2);
        leaf->count = LEAF_SIZE / 2;
        if (key > upper->keys[0])
            leaf = map->leaves[++which];
    }
    size_t at = position_of(leaf, key);
    at += leaf->count && leaf->keys[at] < key;
    move_entries(leaf, at + 1, leaf, at);
    leaf->keys[at] = key;
    leaf->values[at] = value;
    leaf->group_firsts[at / GROUP_SIZE] = leaf->keys[at - at % GROUP_SIZE];
    map->firsts[which] = leaf->keys[0];
}

void ms_sorted_remove(ms_sorted *map, uint64_t key)
{
    size_t which = leaf_number(map, key);
    struct ms_sorted_leaf *leaf = map->leaves[which];
    size_t at = position_of(leaf, key);
    move_entries(leaf, at, leaf, at + 1);
    map->firsts[which] = leaf->keys[0];

    /* Small leaves join their neighbour, so that memory follows the number of keys. */
    struct ms_sorted_leaf *lower = which ? map->leaves[which - 1] : NULL;
    if (lower && lower->count + leaf->count <= LEAF_SIZE / 2)
        move_entries(lower, lower->count, leaf, 0);
    else if (leaf->count)
        return;
    free(leaf);
    move_leaves(map, which, which + 1);
}

static const struct ms_sorted_leaf *floor_leaf(const ms_sorted *map, uint64_t key)
{
    return map->count && key >= map->firsts[0] ? map->leaves[leaf_number(map, key)] : NULL;
}

uint32_t ms_sorted_floor(const ms_sorted *map, uint64_t key)
{
    const struct ms_sorted_leaf *leaf = floor_leaf(map, key);
    return leaf ? leaf->values[position_of(leaf, key)] : 0;
}

uint32_t ms_sorted_above(const ms_sorted *map, uint64_t key)
{
    if (!map->count)
        return 0;
    size_t which = leaf_number(map, key);
    const struct ms_sorted_leaf *leaf = map->leaves[which];
    size_t at = position_of(leaf, key);
    at += leaf->keys[at] <= key;
    if (at < leaf->count)
        return leaf->values[at];
    return which + 1 < map->count ? map->leaves[which + 1]->values[0] : 0;
}

void ms_sorted_floors(struct ms_sorted_search *searches, size_t count)
{
    struct ms_sorted_search *search, *end = searches + count;
    for (search = searches; search < end; search++)
        if ((search->leaf = floor_leaf(search->map, search->key)))
            ms_prefetch_bytes(search->leaf, offsetof(struct ms_sorted_leaf, keys));
    for (search = searches; search < end; search++) {
        const struct ms_sorted_leaf *leaf = search->leaf;
        if (!leaf)
            continue;
        search->group = (uint32_t)group_start(leaf, search->key);
        ms_prefetch_bytes(leaf->keys + search->group, GROUP_SIZE * sizeof *leaf->keys);
        ms_prefetch_bytes(leaf->values + search->group, GROUP_SIZE * sizeof *leaf->values);
    }
    for (search = searches; search < end; search++) {
        const struct ms_sorted_leaf *leaf = search->leaf;
        search->value = leaf ? leaf->values[position_in(leaf, search->group, search->key)] : 0;
    }
}

void ms_sorted_free(ms_sorted *map)
{
    for (size_t at = 0; at < map->count; at++)
        free(map->leaves[at]);
    free(map->leaves);
    free(map->firsts);
    *map = (ms_sorted){0};
}
