/* SPDX-License-Identifier: Apache-2.0 */
/* One measurement of a process: what the ledger holds, and which of its pages are resident. */
#ifndef MS_RESIDENT_MEASURE_H
#define MS_RESIDENT_MEASURE_H

#include "../../common/analyzers/analysis.h"
#include "../../common/resident_parts.h"

struct span {
    uint64_t start;
    uint64_t end;
};

typedef MS_ARRAY(struct span) span_list;

/* Bytes that are resident. */
struct pages {
    uint64_t anonymous;
    uint64_t exclusive; /* of those, the ones that no other process maps */
    uint64_t backed;    /* by a file or by shared memory */
};

/* From /proc/PID/status. */
struct totals {
    uint64_t anonymous;
    uint64_t file;
    uint64_t shared;
};

struct measurement {
    /* The collector's thread fills these in. */
    uint32_t pid;
    bool forked;
    bool traces_malloc;
    span_list large_blocks; /* of malloc and of the frameworks */
    span_list large_mappings;
    uint64_t small_blocks; /* bytes; they are taken to be resident */
    uint64_t small_mappings;
    uint64_t python_objects;
    uint64_t python_arenas;
    uint64_t traced;
    uint64_t reused;

    /* measure() fills these in. */
    struct totals totals;
    struct pages heap_blocks;  /* the large blocks inside glibc's heaps */
    struct pages other_blocks; /* and outside them */
    struct pages mappings;
    struct pages heaps;
    struct pages files; /* other than programs and libraries */
    struct pages profiler;
    struct pages writable; /* all private memory, if the process was forked */
    uint64_t libraries;
};

/* What a forked child began with. */
struct inheritance {
    uint64_t anonymous;
    uint64_t heaps;
};

/* Takes no lock in the process, and so never waits. */
bool read_totals(uint32_t pid, struct totals *totals);
/* Waits while the process changes its mappings. False if it has ended or may not be read. */
bool measure(struct measurement *measurement);

/* Divides the resident set into parts that add up to it. */
struct resident_figures divide(const struct measurement *m, struct inheritance inherited);

#endif
