/* SPDX-License-Identifier: Apache-2.0 */
/* Collects what a snapshot needs: each pool's records, and each process's steps and settings. */
#ifndef SNAPSHOT_HISTORY_H
#define SNAPSHOT_HISTORY_H

#include "journal.h"

struct pool_history {
    struct journal journal;
    uint64_t window_begin, window_end; /* positions in the journal; equal if nothing showed */
    struct record refusal;             /* of the driver, while the pool may yet recover */
    bool lacks_requests;
};

struct step_edge {
    uint64_t time;
    uint32_t step;
    bool begins;
};

struct process_history {
    MS_ARRAY(struct step_edge) steps;
    const ms_name *settings;
};

struct sink {
    const char *pool_name;
    struct journal_file file;
    ms_table pools, processes;
};

static inline struct pool_history *history_of(struct sink *sink, const ms_pool *pool)
{
    return MS_TABLE_AT(&sink->pools, pool->index, struct pool_history);
}

static inline struct process_history *process_history_of(struct sink *sink,
                                                         const ms_process *process)
{
    return MS_TABLE_AT(&sink->processes, process->index, struct process_history);
}

static inline bool is_wanted(const struct sink *sink, const ms_pool *pool)
{
    return pool && !pool->sampled &&
           (!sink->pool_name || !strcasecmp(sink->pool_name, pool->allocator->name->text));
}

/* The plugin's `open` and `close`. Its state is a struct sink. */
void history_open(ms_instance *self, void *state);
void history_close(ms_instance *self, void *state);
/* Moves the pool's pending refusal, if it has one, into its journal. */
void append_refusal(struct sink *sink, struct pool_history *history);

#endif
