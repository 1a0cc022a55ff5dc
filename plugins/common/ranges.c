/* SPDX-License-Identifier: Apache-2.0 */
#include "ranges.h"

#include <stdlib.h>

static const struct range *numbered(const struct ranges *ranges, uint32_t number)
{
    return number ? &ranges->slots.items[number - 1] : NULL;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t begin, uint64_t end)
{
    const struct range *range =
        begin < end ? numbered(ranges, ms_sorted_floor(&ranges->numbers, end - 1)) : NULL;
    return range && range->end > begin ? range : NULL;
}

const struct range *ranges_next(const struct ranges *ranges, uint64_t address)
{
    return ranges_find(ranges, address, address + 1)
               ?: numbered(ranges, ms_sorted_above(&ranges->numbers, address));
}

static void insert(struct ranges *ranges, struct range range)
{
    if (range.begin >= range.end)
        return;
    if (!ranges->spare_numbers.count) {
        (void)MS_ARRAY_PUSH(ranges->slots);
        *MS_ARRAY_PUSH(ranges->spare_numbers) = (uint32_t)ranges->slots.count;
    }
    uint32_t number = ranges->spare_numbers.items[--ranges->spare_numbers.count];
    ranges->slots.items[number - 1] = range;
    ms_sorted_insert(&ranges->numbers, range.begin, number);
    ranges->bytes += range.end - range.begin;
}

uint64_t ranges_remove(struct ranges *ranges, uint64_t begin, uint64_t end)
{
    uint64_t before = ranges->bytes;
    for (const struct range *found; (found = ranges_find(ranges, begin, end));) {
        struct range whole = *found;
        ranges->bytes -= whole.end - whole.begin;
        ms_sorted_remove(&ranges->numbers, whole.begin);
        *MS_ARRAY_PUSH(ranges->spare_numbers) = (uint32_t)(found - ranges->slots.items) + 1;
        insert(ranges, (struct range){whole.begin, begin, whole.data});
        insert(ranges, (struct range){end, whole.end, whole.data});
        end = whole.begin;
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
    ms_sorted_free(&ranges->numbers);
    free(ranges->slots.items);
    free(ranges->spare_numbers.items);
    *ranges = (struct ranges){0};
}
