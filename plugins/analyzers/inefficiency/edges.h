/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The edges that a pass over the journal has read but not reached, latest first. The pass only goes
 * back in time, so this is a radix heap: unlike a binary heap, it reads its memory in order.
 */
#ifndef MS_INEFFICIENCY_EDGES_H
#define MS_INEFFICIENCY_EDGES_H

#include "journal.h"

#include <stdlib.h>

struct edges {
    uint64_t pivot;  /* no edge is later */
    uint64_t filled; /* a bit for each bucket that is not empty */
    /* By the number of low bits in which a position differs from the pivot. */
    struct bucket {
        MS_ARRAY(struct entry) edges;
        uint64_t latest;
    } buckets[64];
};

static inline void edges_push(struct edges *all, struct entry edge)
{
    uint64_t position = least(edge.position, all->pivot);
    int number = 63 - __builtin_clzll((position ^ all->pivot) << 1 | 1);
    struct bucket *bucket = &all->buckets[number];
    *MS_ARRAY_PUSH(bucket->edges) = edge;
    bucket->latest = most(bucket->latest, position);
    all->filled |= UINT64_C(1) << number;
}

/* Takes the latest edge, unless it lies before `earliest`. */
static inline bool edges_pop(struct edges *all, uint64_t earliest, struct entry *edge)
{
    if (!all->filled)
        return false;
    struct bucket *first = &all->buckets[__builtin_ctzll(all->filled)];
    if (first->latest < earliest)
        return false;
    all->pivot = first->latest;
    size_t latest = first->edges.count - 1;
    while (first->edges.items[latest].position < all->pivot)
        latest--;
    *edge = first->edges.items[latest];
    first->edges.items[latest] = first->edges.items[--first->edges.count];
    if (first == all->buckets && first->edges.count)
        return true;
    /* The others differ from the new pivot in fewer bits. */
    all->filled &= all->filled - 1;
    for (size_t at = 0; at < first->edges.count; at++)
        edges_push(all, first->edges.items[at]);
    first->edges.count = first->latest = 0;
    return true;
}

static inline void edges_free(struct edges *all)
{
    for (size_t at = 0; at < MS_COUNT(all->buckets); at++)
        free(all->buckets[at].edges.items);
}

#endif
