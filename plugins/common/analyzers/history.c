/* SPDX-License-Identifier: Apache-2.0 */
#include "history.h"

#include <stdlib.h>
#include <string.h>

/* Appends a level, or merges it with the last of the same run. Returns the new count. */
static size_t merge_level(struct level *levels, size_t count, struct level level, unsigned shift)
{
    if (!count || levels[count - 1].period >> shift != level.period >> shift)
        levels[count++] = level;
    else if (level.bytes < levels[count - 1].bytes)
        levels[count - 1] = level;
    return count;
}

size_t history_thin(struct level *to, const struct level *from, size_t count, unsigned shift)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        kept = merge_level(to, kept, from[i], shift);
    return kept;
}

static struct history *enlarged(struct history *old)
{
    size_t capacity = old ? old->capacity * 2U : 1;
    struct history *history = ms_alloc(1, sizeof *history + capacity * sizeof(struct level));
    if (old)
        memcpy(history, old, sizeof *old + old->count * sizeof(struct level));
    free(old);
    history->capacity = (uint16_t)capacity;
    return history;
}

void history_add(struct history **place, struct level level)
{
    struct history *history = *place;
    if (level.bytes == (history ? history->latest : 0))
        return;
    if (!history || (history->count == history->capacity && history->count < MAX_LEVELS))
        *place = history = enlarged(history);
    while (history->count == MAX_LEVELS)
        history->count = (uint16_t)history_thin(history->levels, history->levels, history->count,
                                                ++history->shift);
    history->count = (uint16_t)merge_level(history->levels, history->count, level, history->shift);
    history->latest = level.bytes;
    if (level.bytes > history->peak_bytes) {
        history->peak_bytes = level.bytes;
        history->peak_blocks = level.blocks;
    }
}
