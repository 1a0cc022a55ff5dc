/* SPDX-License-Identifier: Apache-2.0 */
#include "history.h"

#include <stdlib.h>
#include <string.h>

/* Voids what begins and ends within the stretch. `begun` holds a position + 1 for each slot. */
static void void_stretch(struct history *history, size_t first, size_t end, size_t *begun)
{
    struct entry *entries = history->entries.items;
    for (size_t i = first; i < end; i++) {
        struct entry *entry = &entries[i];
        entry->flags |= ENTRY_GIVEN;
        if (entry->kind == ENTRY_ALLOC || entry->kind == ENTRY_SEGMENT) {
            begun[entry->slot] = i + 1;
        } else if (entry->kind != ENTRY_FREE && (entry->kind != ENTRY_RELEASE || !entry->size)) {
            entry->kind = ENTRY_VOID;
        } else if (begun[entry->slot] > first) {
            struct entry *begin = &entries[begun[entry->slot] - 1];
            history->omitted += entry->kind == ENTRY_FREE;
            begin->kind = entry->kind = ENTRY_VOID;
        }
    }
}

void history_thin(struct history *history, size_t kept)
{
    size_t count = history->entries.count, latest = excess(count, kept);
    size_t peak_end = least(most(history->peak_position + kept / 4, kept), latest);
    size_t peak_first = least(excess(history->peak_position + kept / 4, kept), peak_end);
    size_t *begun = ms_alloc(history->slot_count + 1, sizeof *begun);
    void_stretch(history, 0, peak_first, begun);
    void_stretch(history, peak_end, latest, begun);
    free(begun);
    history->thinned = true;

    struct entry *entries = history->entries.items;
    size_t length = 0, peak_position = 0;
    for (size_t i = 0; i < latest; i++) {
        if (i == history->peak_position)
            peak_position = length;
        if (entries[i].kind != ENTRY_VOID)
            entries[length++] = entries[i];
    }
    memmove(&entries[length], &entries[latest], (count - latest) * sizeof *entries);
    history->entries.count = length + count - latest;
    history->peak_position = history->peak_position < latest
                                 ? peak_position
                                 : history->peak_position - (latest - length);
    /* Live blocks cannot be left out, so with many of them the limit must rise. */
    history->limit = most(4 * kept, history->entries.count / 2 * 3);
}
