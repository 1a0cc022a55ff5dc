/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_LEAK_H
#define MS_LEAK_H

#include "retention.h"

enum leak_outcome { LEAK_JUDGED = 1, LEAK_TOO_SHORT = 2 };

struct leak {
    int64_t warmup_steps;
    int64_t top;
    ms_list suppress;
    ms_list marks;
    int64_t start_index;

    struct retention retention;
    ms_table processes; /* struct leak_process */
    bool checked_marks;
    unsigned ended_outcomes;
};

struct leak_process {
    struct history *unexplained; /* resident bytes beyond the traced ones, by millisecond */
    uint64_t start;              /* of that history */
    uint64_t last_sample;
    const ms_pool *newest_pool;
    bool sampled_steps;
    uint64_t marks_skipped;
    uint64_t mark_ids[2]; /* the newest block at marks A and B */
    unsigned marks_met;
    unsigned outcome;            /* of its latest report */
    struct verdicts at_shutdown; /* the leaks of all pools, before Python freed its globals */
};

static inline struct leak_process *leak_process(struct leak *leak, const ms_process *process)
{
    return MS_TABLE_AT(&leak->processes, process->index, struct leak_process);
}

/* report.c */
bool leak_is_suppressed(const struct leak *leak, const ms_stack *stack);
void leak_on_system(ms_instance *self, void *state, const ms_event *event);
void leak_report_process(ms_instance *self, struct leak *leak, ms_process *process);

/* marks.c */
void leak_on_mark(ms_instance *self, void *state, const ms_event *event);

/* resident.c */
void leak_on_resident(ms_instance *self, void *state, const ms_event *event);
void leak_report_resident(ms_instance *self, struct leak *leak, const ms_process *process);

#endif
