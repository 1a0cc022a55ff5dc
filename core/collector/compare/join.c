/* SPDX-License-Identifier: Apache-2.0 */
/* Decides which holders of the two sides are the same thing. */
#include "compare/sides.h"

#include <stdlib.h>

static int side_of(const struct ms_holder *holder)
{
    return holder->on[MS_BASE].present ? MS_BASE : MS_OTHER;
}

/* The side's one accelerator, or 0 if it has none or several. */
static ms_device only_device(const struct ms_holders *holders, int side)
{
    ms_device only = 0;
    for (size_t i = 0; i < holders->count; i++) {
        ms_device device = holders->items[i].device[side];
        if (device <= MS_CPU || device == only)
            continue;
        if (only)
            return 0;
        only = device;
    }
    return only;
}

/* Pools are told apart by device. Two ranks each have one of their own, and those correspond. */
static void add_devices_to_keys(struct ms_holders *holders)
{
    bool one_each = only_device(holders, MS_BASE) && only_device(holders, MS_OTHER);
    for (size_t i = 0; i < holders->count; i++) {
        struct ms_holder *holder = &holders->items[i];
        ms_device device = holder->device[side_of(holder)];
        bool by_number = holder->section == MS_BY_POOL && !one_each;
        uint64_t place = ms_scatter(by_number ? device : device == MS_CPU);
        holder->key += place;
        holder->loose_key += holder->loose_key ? place : 0;
    }
}

/* Empties `from`. The newer run's text is kept, since its lines are the ones to edit. */
static void merge_into(struct ms_holder *into, struct ms_holder *from)
{
    if (from->on[MS_OTHER].present) {
        into->name = from->name;
        into->stack = from->stack;
    }
    into->sample_size = into->sample_size ?: from->sample_size;
    for (int side = 0; side < MS_SIDES; side++) {
        if (!from->on[side].present)
            continue;
        bool mixed = into->on[side].present && into->device[side] != from->device[side];
        into->device[side] = mixed ? from->device[side] | MS_ANY_NUMBER : from->device[side];
        into->on[side] = (struct ms_held_bytes){into->on[side].peak + from->on[side].peak,
                                                into->on[side].live + from->on[side].live, true};
        from->on[side].present = false;
    }
}

static void drop_empty(struct ms_holders *holders)
{
    size_t kept = 0;
    for (size_t i = 0; i < holders->count; i++)
        if (holders->items[i].on[MS_BASE].present || holders->items[i].on[MS_OTHER].present)
            holders->items[kept++] = holders->items[i];
    holders->count = kept;
}

static void join_equals(struct ms_holders *holders)
{
    ms_map first = {0};
    for (size_t i = 0; i < holders->count; i++) {
        struct ms_holder *holder = &holders->items[i];
        struct ms_holder *known = ms_map_get(&first, holder->key + holder->section);
        if (known)
            merge_into(known, holder);
        else
            ms_map_put(&first, holder->key + holder->section, holder);
    }
    ms_map_free(&first, NULL);
    drop_empty(holders);
}

static uint64_t unpaired_key(const struct ms_holder *holder)
{
    return holder->on[MS_BASE].present == holder->on[MS_OTHER].present ? 0 : holder->loose_key;
}

static int by_loose_key(const void *left, const void *right)
{
    const struct ms_holder *a = left, *b = right;
    int order = MS_ORDER(unpaired_key(a), unpaired_key(b)) ?: MS_ORDER(side_of(a), side_of(b));
    return order ?: MS_ORDER(a->order, b->order);
}

static bool same_figures(const struct ms_holder *base, const struct ms_holder *other)
{
    return base->on[MS_BASE].peak == other->on[MS_OTHER].peak &&
           base->on[MS_BASE].live == other->on[MS_OTHER].live;
}

/*
 * Sites with the same functions pair up in the order of their first use. Where one side has more,
 * those that did not change are taken for the same.
 */
static void pair_up(struct ms_holder *base, size_t base_count, size_t other_count)
{
    enum { MOST_TRIED = 64 };
    struct ms_holder *other = base + base_count;
    for (size_t i = 0, next = 0; i < base_count; i++) {
        for (size_t j = next; j < other_count && j < next + MOST_TRIED; j++) {
            if (base_count == other_count || same_figures(&base[i], &other[j])) {
                merge_into(&base[i], &other[j]);
                next = j + 1;
                break;
            }
        }
    }
}

/* An edit of the source between the two runs changes the number of every line below it. */
static void join_moved_sites(struct ms_holders *holders)
{
    struct ms_holder *items = holders->items;
    qsort(items, holders->count, sizeof *items, by_loose_key);
    for (size_t first = 0, end; first < holders->count; first = end) {
        uint64_t key = unpaired_key(&items[first]);
        size_t base_count = 0;
        for (end = first; end < holders->count && unpaired_key(&items[end]) == key; end++)
            base_count += side_of(&items[end]) == MS_BASE;
        if (key)
            pair_up(&items[first], base_count, end - first - base_count);
    }
    drop_empty(holders);
}

/* The variance of a count of samples is at most that count. */
static bool exceeds_sampling_error(uint64_t base, uint64_t other, uint64_t sample_size)
{
    const double standard_errors = 4;
    double change = (double)ms_distance(base, other) / standard_errors;
    return change * change > ((double)base + (double)other) * (double)sample_size;
}

bool ms_holder_differs(const struct ms_holder *holder)
{
    const struct ms_held_bytes *base = &holder->on[MS_BASE], *other = &holder->on[MS_OTHER];
    return exceeds_sampling_error(base->peak, other->peak, holder->sample_size) ||
           exceeds_sampling_error(base->live, other->live, holder->sample_size);
}

static uint64_t largest_change(const struct ms_holder *holder)
{
    uint64_t peak = ms_distance(holder->on[MS_BASE].peak, holder->on[MS_OTHER].peak);
    uint64_t live = ms_distance(holder->on[MS_BASE].live, holder->on[MS_OTHER].live);
    return peak > live ? peak : live;
}

static int by_change(const void *left, const void *right)
{
    const struct ms_holder *a = left, *b = right;
    int order = MS_ORDER(a->section, b->section);
    order = order ?: MS_ORDER(ms_holder_differs(b), ms_holder_differs(a));
    order = order ?: MS_ORDER(largest_change(b), largest_change(a));
    order = order ?: MS_ORDER(b->on[MS_OTHER].peak, a->on[MS_OTHER].peak);
    order = order ?: MS_ORDER(a->device[side_of(a)], b->device[side_of(b)]);
    return order ?: MS_ORDER(a->key, b->key);
}

void ms_holders_join(struct ms_holders *holders)
{
    add_devices_to_keys(holders);
    join_equals(holders);
    join_moved_sites(holders);
    qsort(holders->items, holders->count, sizeof *holders->items, by_change);
}

/* A block that moves between two stacks of one name would show as two rows that cancel. */
struct ms_holders ms_holders_by_name(const struct ms_holders *holders)
{
    struct ms_holders named = {0};
    for (size_t i = 0; i < holders->count; i++) {
        struct ms_holder *copy = MS_ARRAY_PUSH(named);
        *copy = holders->items[i];
        copy->key = copy->name_key ?: copy->key;
    }
    join_equals(&named);
    MS_ARRAY_SORT(named, by_change);
    return named;
}
