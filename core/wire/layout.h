/* SPDX-License-Identifier: Apache-2.0 */
/* The memory that one process shares with the collector: how many rings it has, and where. */
#ifndef MS_WIRE_LAYOUT_H
#define MS_WIRE_LAYOUT_H

#include "wire/holders.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* The most rings of a process. Their numbers are the same in every layout. */
#define MS_LARGE_RINGS 8
#define MS_OWNED_RINGS 512 /* each stays with a thread */
#define MS_RINGS 528       /* the rest are borrowed for one event at a time */

#define MS_LARGE_CAPACITY ((size_t)1024 * 1024)
#define MS_SMALL_CAPACITY ((size_t)128 * 1024)
#define MS_MAX_RECORD (32768 + 64)
#define MS_RING_SLACK ((size_t)36 * 1024) /* past the end, so that no record wraps around */
#define MS_MAX_PAGE ((size_t)64 * 1024)

/* Positions count bytes and wrap at 2^32. One thread writes a ring at a time. */
struct ms_ring {
    _Alignas(128) _Atomic uint32_t head; /* released by the writer after a whole record */
    _Alignas(128) _Atomic uint32_t tail; /* released by the collector; a futex */
    _Atomic uint32_t waiting;            /* the writer sleeps on `tail` */
};

#define MS_REGION_ENDED 0x656e6473u /* a value that a wild write is unlikely to leave */
/* Likewise, for `exit_status`. */
#define MS_REGION_REPORTS_EXIT 0x72756e73u
#define MS_REGION_EXITED 0x65786900u /* its low byte takes the status */

struct ms_region {
    _Alignas(128) _Atomic uint32_t sequence; /* orders the records of all rings */
    _Alignas(128) _Atomic uint32_t owned_count;
    _Atomic uint32_t borrowed_count;
    _Atomic uint32_t lost;              /* events that found no ring */
    _Atomic uint32_t gave_up;           /* the process stopped waiting for the collector */
    _Atomic uint32_t unjoined_children; /* that it forked, and that could not join */
    _Atomic uint32_t ended;             /* MS_REGION_ENDED once the collector has unmapped it */
    _Atomic uint32_t exit_status;       /* 0 unless the process is traced, or was to its exit */
    uint64_t exit_ticks;
    /* From the collector: the most frames of a new stack, as MS_DEPTHS(); 0 for all. */
    _Atomic uint32_t new_stack_depths;
    _Alignas(128) struct ms_holder_question question;
    struct ms_ring rings[MS_RINGS];
    _Alignas(4096) unsigned char data[];
};

/* In memory come the large rings, the borrowed ones, and last the other owned ones. */
struct ms_layout {
    uint32_t large_rings; /* the first of the owned ones */
    uint32_t owned_rings;
    uint32_t borrowed_rings;
};

#define MS_FULL_LAYOUT                                                                             \
    ((struct ms_layout){MS_LARGE_RINGS, MS_OWNED_RINGS, MS_RINGS - MS_OWNED_RINGS})

static inline uint32_t ms_ring_capacity(const struct ms_layout *layout, uint32_t ring)
{
    return ring < layout->large_rings ? MS_LARGE_CAPACITY : MS_SMALL_CAPACITY;
}

static inline size_t ms_rings_size(const struct ms_layout *layout, size_t first_rings)
{
    size_t large = first_rings < layout->large_rings ? first_rings : layout->large_rings;
    return large * MS_LARGE_CAPACITY + (first_rings - large) * MS_SMALL_CAPACITY +
           first_rings * MS_RING_SLACK;
}

/* From the region's `data`. */
static inline size_t ms_ring_offset(const struct ms_layout *layout, uint32_t ring)
{
    if (ring >= MS_OWNED_RINGS)
        return ms_rings_size(layout, layout->large_rings + ring - MS_OWNED_RINGS);
    return ms_rings_size(layout, ring < layout->large_rings ? ring : ring + layout->borrowed_rings);
}

static inline size_t ms_region_size(const struct ms_layout *layout)
{
    size_t rings = ms_rings_size(layout, (size_t)layout->owned_rings + layout->borrowed_rings);
    return (sizeof(struct ms_region) + rings + MS_MAX_PAGE - 1) & -MS_MAX_PAGE;
}

/*
 * The largest layout for `ulimit -v` and `ulimit -f`; the region counts as a file. It has at least
 * two rings, even if they do not fit.
 */
static inline struct ms_layout ms_layout_fit(uint64_t address_limit, uint64_t file_limit)
{
    enum { ADDRESS_SHARE = 256, MIN_ADDRESS_BYTES = 1 << 20, RINGS_PER_BORROWED = 4 };
    uint64_t bytes = address_limit / ADDRESS_SHARE;
    bytes = bytes > MIN_ADDRESS_BYTES ? bytes : MIN_ADDRESS_BYTES;
    bytes = (bytes < file_limit ? bytes : file_limit) & -MS_MAX_PAGE;
    bytes = bytes > sizeof(struct ms_region) ? bytes - sizeof(struct ms_region) : 0;

    const struct ms_layout full = MS_FULL_LAYOUT;
    uint64_t large = bytes / 2 / (MS_LARGE_CAPACITY + MS_RING_SLACK);
    large = large < full.large_rings ? large : full.large_rings;
    uint64_t small = (bytes - ms_rings_size(&full, large)) / (MS_SMALL_CAPACITY + MS_RING_SLACK);
    small = small > 2 ? small : 2;
    uint64_t borrowed = 1 + small / RINGS_PER_BORROWED;
    borrowed = borrowed < full.borrowed_rings ? borrowed : full.borrowed_rings;
    uint64_t owned = large + small - borrowed;
    owned = owned < full.owned_rings ? owned : full.owned_rings;
    return (struct ms_layout){(uint32_t)large, (uint32_t)owned, (uint32_t)borrowed};
}

#endif
