/* SPDX-License-Identifier: Apache-2.0 */
/* Gathers the flagged blocks of a pool into groups, each of which has one fix. */
#include "inefficiency.h"

#include <stdlib.h>

/* A pool has one site for all that came from outside the capture window. */
static uint64_t group_key(const ms_site *site, const ms_stack *stack, enum pattern pattern)
{
    uint64_t number =
        site->hidden && stack ? (uint64_t)ms_stack_lead(stack)->index << 32 : site->index;
    return number * PATTERN_COUNT + pattern;
}

static void add_use(struct group *group, const ms_block *block, const struct block_use *use)
{
    group->last_uses_differ |= group->largest && use->last != group->last_use &&
                               ms_stack_lead(use->last) != ms_stack_lead(group->last_use);
    if (block->size <= group->largest)
        return;
    group->largest = block->size;
    group->last_use = use->last;
    group->tensor = use->tensor;
}

struct group *flagged_add(struct flagged *flagged, const ms_block *block,
                          const struct block_use *use, enum pattern pattern, uint64_t from,
                          uint64_t to, bool is_new)
{
    uint64_t key = group_key(block->site, block->stack ?: use->last, pattern);
    uintptr_t number = (uintptr_t)ms_map_get(&flagged->numbers, key);
    if (!number) {
        *MS_ARRAY_PUSH(flagged->groups) = (struct group){block->site, block->stack, pattern};
        ms_map_put(&flagged->numbers, key, (void *)(number = flagged->groups.count));
    }
    struct group *group = &flagged->groups.items[number - 1];
    add_use(group, block, use);
    group->blocks += is_new;
    group->bytes += is_new ? block->size : 0;
    journal_interval(&flagged->journal, (uint32_t)number, from, to, block->size);
    return group;
}

bool flagged_has(const struct flagged *flagged, const ms_site *site, const ms_stack *stack,
                 enum pattern pattern)
{
    return ms_map_get(&flagged->numbers, group_key(site, stack, pattern));
}

struct flagged flagged_copy(const struct flagged *flagged)
{
    struct flagged copy = {0};
    for (size_t at = 0; at < flagged->groups.count; at++) {
        const struct group *group = &flagged->groups.items[at];
        *MS_ARRAY_PUSH(copy.groups) = *group;
        ms_map_put(&copy.numbers,
                   group_key(group->site, group->stack ?: group->last_use, group->pattern),
                   (void *)(at + 1));
    }
    return copy;
}

void flagged_free(struct flagged *flagged)
{
    journal_free(&flagged->journal);
    ms_map_free(&flagged->numbers, NULL);
    free(flagged->groups.items);
    *flagged = (struct flagged){0};
}
