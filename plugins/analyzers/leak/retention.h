/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows what each site retains from period to period, and judges it on demand. The periods of a
 * process are its steps. Without steps they are 64 to 128 equal slices of its working time.
 */
#ifndef MS_LEAK_RETENTION_H
#define MS_LEAK_RETENTION_H

#include "../../common/analyzers/trend.h"

#define RETENTION_WARMUP_STEPS 2
#define RETENTION_SLICES 128

/* Besides MS_ALLOC and MS_FREE, the kinds that retention_event() wants. */
#define RETENTION_KINDS                                                                            \
    (MS_KIND(MS_STEP_BEGIN) | MS_KIND(MS_STEP_END) | MS_KIND(MS_OP_BEGIN) | MS_KIND(MS_LAUNCH) |   \
     MS_KIND(MS_OOM) | MS_KIND(MS_SCOPE_BEGIN) | MS_KIND(MS_SEGMENT))

struct site_record {
    struct history *history; /* live bytes at the ends of periods */
    uint64_t lifetime : 61;  /* the most period ends that a freed block had seen, << shift */
    uint64_t changed : 1;    /* in this period */
    uint64_t has_loop : 1;   /* it has allocated after freeing */
    uint64_t has_segments : 1;
};

/* Blocks of one site and period that have just been freed, perhaps only for the exit. */
struct release {
    const ms_site *site;
    const ms_stack *stack;
    uint64_t id;
    uint64_t at; /* the step or time of their birth */
    uint64_t bytes;
    uint32_t blocks;
    bool deferred;
};

struct timeline {
    uint64_t clock; /* working time: a pause counts only as far as such pauses are usual */
    uint64_t slice_end;
    uint64_t usual_pause;
    uint64_t last_time;
    uint64_t last_id;     /* of the newest block */
    uint64_t boundary_id; /* the same, when the last period ended */
    uint64_t completed;   /* periods */
    uint64_t phases;      /* forward, backward and optimizer scopes begun */
    bool stepped;
    unsigned shift;      /* a slice is 1 << shift on the clock; 0 with steps */
    uint32_t first_step; /* the first and last inside the capture window */
    uint32_t last_step;
    uint64_t first_step_time;
    uint64_t boundary_time;
    MS_ARRAY(const ms_site *) changed;
    MS_ARRAY(struct release) releases;
    uint64_t *slice_ids; /* the boundary_id of each slice */
};

struct retention {
    ms_table timelines; /* by process */
    ms_table sites;
    uint32_t warmup_steps;
    uint32_t release_hints[4096]; /* by cohort_hash(): the release to try first */
};

void retention_alloc(struct retention *retention, const ms_event *event);
void retention_free(struct retention *retention, const ms_event *event);
void retention_event(struct retention *retention, const ms_event *event);
/* Before the last verdicts on a process. */
void retention_end(struct retention *retention, const ms_event *event);
/* After them. */
void retention_forget(struct retention *retention, const ms_process *process);
void retention_close(struct retention *retention, ms_instance *self);

static inline struct timeline *timeline_of(struct retention *retention, const ms_process *process)
{
    return MS_TABLE_AT(&retention->timelines, process->index, struct timeline);
}

static inline struct site_record *record_of(struct retention *retention, const ms_site *site)
{
    return MS_TABLE_AT(&retention->sites, site->index, struct site_record);
}

static inline size_t cohort_hash(const ms_site *site, uint64_t period)
{
    return (size_t)(site ? site->index : 0) * (RETENTION_SLICES + 3) + period;
}

/* The period in which a block was born; `at` is its step if there are steps. */
uint64_t timeline_period(const struct timeline *timeline, uint64_t id, uint64_t at);

enum verdict_kind { VERDICT_LEAK, VERDICT_GROWTH, VERDICT_BOUNDED, VERDICT_UNFREED };

struct verdict {
    enum verdict_kind kind;
    const ms_site *site;   /* NULL for the segments that the pool lends to others */
    const ms_stack *stack; /* of one of its blocks */
    uint32_t sites;        /* more than 1 if it covers the similar sites too */
    uint64_t largest_size; /* of those, if they are sites by size */
    uint64_t blocks;
    uint64_t bytes;
    bool freed;         /* the blocks were freed at the very end */
    struct trend trend; /* its rate is in bytes a step, or without steps a second */
};

struct verdicts {
    MS_ARRAY(struct verdict)
    list; /* by kind, then the fastest and largest first; free() its items */
    bool stepped;
    bool too_short;
};

/* Judges the pool as it stands. */
struct verdicts retention_judge(struct retention *retention, const ms_pool *pool);
/* A phrase like that of ms_site_text(). The caller frees it. */
char *verdict_place(const struct verdict *verdict);

#endif
