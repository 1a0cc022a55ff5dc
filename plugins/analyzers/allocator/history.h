/* SPDX-License-Identifier: Apache-2.0 */
/* What one pool was asked for and what it did, in order, within a bounded amount of memory. */
#ifndef MS_ALLOCATOR_HISTORY_H
#define MS_ALLOCATOR_HISTORY_H

#include "../../common/analyzers/analysis.h"
#include "model/model.h"

enum entry_kind {
    ENTRY_ALLOC,   /* slot, arena, address, size, requested */
    ENTRY_FREE,    /* slot */
    ENTRY_FAILURE, /* arena, size (with padding), and in `requested` what the pool reserved */
    ENTRY_SEGMENT, /* slot, address, size */
    ENTRY_RELEASE, /* slot, address, size; or none of them, if only the total was seen to fall */
    ENTRY_VOID,    /* a failure that the retry overcame */
};

enum entry_flag {
    /* What led to its address is not in the history, so a check copies it and does not test it. */
    ENTRY_GIVEN = 1 << 0,
    ENTRY_AT_START = 1 << 1, /* a segment from before the first request */
    ENTRY_FORCED = 1 << 2,   /* a release for want of room, and not by empty_cache() */
    ENTRY_PRIVATE = 1 << 3,  /* its arena belongs to a private pool */
    ENTRY_FINAL = 1 << 4,    /* a failure that the pool itself reported */
};

struct entry {
    uint64_t address;
    uint64_t size;
    uint64_t requested; /* `size` if that is all that is known */
    uint32_t slot;      /* names a block or segment while it lives */
    uint16_t arena;
    uint8_t kind;
    uint8_t flags;
};

struct history {
    MS_ARRAY(struct entry) entries;
    size_t limit;         /* at this count, thin it */
    size_t peak_position; /* where the reserved bytes last rose to a new peak */
    uint32_t slot_count;
    bool thinned;
    uint64_t omitted; /* requests that thinning removed */
};

static inline struct arena arena_of(const struct entry *entry)
{
    return (struct arena){entry->arena, entry->flags & ENTRY_PRIVATE};
}

/*
 * Keeps whole the latest entries and those around the reserved peak, about `kept` of each. Between
 * them it keeps only the blocks and segments that live on into such a stretch.
 */
void history_thin(struct history *history, size_t kept);

#endif
