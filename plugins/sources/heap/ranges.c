/* SPDX-License-Identifier: Apache-2.0 */
#include "ranges.h"

#include <memscope/util.h>

#include <search.h>
#include <stdlib.h>

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
    return (a->start >= b->end) - (b->start >= a->end);
}

static void insert(struct ranges *ranges, struct range range)
{
    if (range.start >= range.end)
        return;
    struct range *copy = ms_alloc(1, sizeof *copy);
    *copy = range;
    if (!tsearch(copy, &ranges->tree, compare))
        free(copy);
}

bool ranges_take(struct ranges *ranges, struct range within, struct range *taken)
{
    struct range **node = within.start < within.end ? tfind(&within, &ranges->tree, compare) : NULL;
    if (!node)
        return false;
    struct range *found = *node;
    tdelete(found, &ranges->tree, compare);
    *taken = (struct range){found->start > within.start ? found->start : within.start,
                            found->end < within.end ? found->end : within.end};
    insert(ranges, (struct range){found->start, taken->start});
    insert(ranges, (struct range){taken->end, found->end});
    free(found);
    return true;
}

void ranges_remove(struct ranges *ranges, struct range range)
{
    for (struct range taken; ranges_take(ranges, range, &taken);)
        continue;
}

void ranges_add(struct ranges *ranges, struct range range)
{
    ranges_remove(ranges, range);
    insert(ranges, range);
}

void ranges_free(struct ranges *ranges)
{
    tdestroy(ranges->tree, free);
    ranges->tree = NULL;
}
