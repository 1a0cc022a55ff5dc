/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What happened in each pool. Only the end of the run tells which pools go into a snapshot, so the
 * records wait in a file with no name.
 */
#ifndef SNAPSHOT_JOURNAL_H
#define SNAPSHOT_JOURNAL_H

#include <memscope/plugin.h>

enum change { BLOCK_ALLOC, BLOCK_FREE, SEGMENT_ALLOC, SEGMENT_FREE, FAILED_REQUEST };

struct record {
    uint64_t time;
    uint64_t address; /* of a failed request: the device's free bytes */
    uint64_t size;
    uint64_t requested_size;
    uint64_t stream;
    const ms_stack *stack;
    uint64_t change;
};

/* The records of one pool. Empty when zeroed. */
struct journal {
    MS_ARRAY(uint64_t) chunks; /* offsets of the full chunks in the file */
    MS_ARRAY(struct record) latest;
    uint64_t count;
};

struct journal_file {
    ms_instance *self;
    int fd;
    uint64_t size;
};

/* False after ms_fail(). */
bool journal_file_open(struct journal_file *file, ms_instance *self);
void journal_add(struct journal_file *file, struct journal *journal, const struct record *record);
/* Visits the first `count` records in order. */
void journal_read(struct journal_file *file, const struct journal *journal, uint64_t count,
                  void (*visit)(const struct record *record, void *context), void *context);
void journal_free(struct journal *journal);

#endif
