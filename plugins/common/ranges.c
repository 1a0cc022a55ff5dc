/* SPDX-License-Identifier: Apache-2.0 */
#include "ranges.h"

#include <search.h>
#include <stdlib.h>

/* Ranges that overlap are equal. */
static int by_address(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return a->end <= b->begin ? -1 : a->begin >= b->end;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t begin, uint64_t end)
{
    struct range *const *found =
        begin < end ? tfind(&(struct range){begin, end}, &ranges->tree, by_address) : NULL;
    return found ? *found : NULL;
}

const struct range *ranges_next(const struct ranges *ranges, uint64_t address)
{
    const struct range *lowest = NULL, *lower;
    while ((lower = ranges_find(ranges, address, lowest ? lowest->begin : UINT64_MAX)))
        lowest = lower;
    return lowest;
}

static void insert(struct ranges *ranges, struct range range)
{
    if (range.begin >= range.end)
        return;
    struct range *copy = ms_alloc(1, sizeof *copy);
    *copy = range;
    if (!tsearch(copy, &ranges->tree, by_address))
        abort();
    ranges->bytes += range.end - range.begin;
}

uint64_t ranges_remove(struct ranges *ranges, uint64_t begin, uint64_t end)
{
    uint64_t before = ranges->bytes;
    for (const struct range *found; (found = ranges_find(ranges, begin, end));) {
        struct range head = *found, tail = *found;
        ranges->bytes -= found->end - found->begin;
        tdelete(found, &ranges->tree, by_address);
        free((void *)found);
        head.end = begin;
        tail.begin = end;
        insert(ranges, head);
        insert(ranges, tail);
    }
    return before - ranges->bytes;
}

bool ranges_take(struct ranges *ranges, struct range within, struct range *taken)
{
    const struct range *found = ranges_find(ranges, within.begin, within.end);
    if (!found)
        return false;
    *taken = (struct range){found->begin > within.begin ? found->begin : within.begin,
                            found->end < within.end ? found->end : within.end, found->data};
    ranges_remove(ranges, taken->begin, taken->end);
    return true;
}

void ranges_add(struct ranges *ranges, struct range range)
{
    ranges_remove(ranges, range.begin, range.end);
    insert(ranges, range);
}

void ranges_free(struct ranges *ranges)
{
    tdestroy(ranges->tree, free);
    *ranges = (struct ranges){0};
}
