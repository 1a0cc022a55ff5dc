/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the records of one pool into a trace, and the segments after its last event. */
#ifndef SNAPSHOT_TRACE_H
#define SNAPSHOT_TRACE_H

#include "../../common/ranges.h"
#include "journal.h"
#include "pickler.h"

struct trace {
    struct pickler *pickler; /* NULL for a pass that only learns the two facts below */
    bool expandable;         /* a block lies across segments, so they are mapped pages */
    bool mixes_streams;      /* those differ in stream, so no stream is written */
    bool block_sizes;        /* events give the block's size, and not the request */
    uint64_t skipped;        /* records at the start that only build the state */
    size_t event_count;
    const struct record *current;
    struct ranges segments, blocks;
};

/* A visitor for journal_read(). */
void trace_add(const struct record *record, void *trace);
/* Adds to a list that has `count` segments. */
void trace_write_segments(struct trace *trace, uint32_t device, size_t *count);
void trace_clear(struct trace *trace);

#endif
