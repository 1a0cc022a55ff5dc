/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_LEAK_H
#define MS_LEAK_H

#include "../../common/analyzers/holder.h"
#include "resident.h"
#include "timeline.h"
#include "verdict.h"

#include <memscope/shards.h>

/* One finding: the growths that have one cause. */
struct row {
    struct growth total; /* its place is that of the largest */
    char *place;
    char *pools;        /* their names */
    char *parts;        /* JSON; NULL if it has one place */
    char *second_place; /* the next largest, if it is large */
    uint32_t other_places;
    uint64_t saving;
    MS_ARRAY(const ms_site *) sites;
};

typedef MS_ARRAY(struct row) row_list;

/* A few results that were gathered and then freed are what a program is for. */
static inline bool is_harmless(const struct growth *growth)
{
    return growth->freed && !growth->is_leak && growth->held.bytes < SMALL_GROWTH_BYTES &&
           growth->held.bytes < growth->pool->peak_bytes / HARMLESS_PEAK_PART;
}

struct helper {
    const ms_process *process;
    row_list rows;
};

/* What a report of some processes came to. It decides on the all-clear. */
struct outcome {
    uint64_t judged_peak;    /* the highest of a pool in a process that could be judged */
    uint64_t too_short_peak; /* the same, in one that was too short */
    uint64_t setup_bytes;    /* see setup_gathered() */
    bool too_few_steps;
    bool found;
    bool saw_heap;
};

struct leak {
    int64_t warmup_steps;
    int64_t top;
    ms_list suppress;
    ms_list marks;
    int64_t start_index;
    bool holders;

    ms_instance *self;
    struct sites sites;
    ms_table pools;
    ms_table processes;
    MS_ARRAY(struct helper) helpers; /* that grew, and have ended */
    size_t folded_helpers;           /* the same, and too short to matter */
    struct outcome ended;            /* of the processes that have been forgotten */
    bool checked_marks;
    uint64_t now; /* 0 unless the run is live */
};

struct pool_state {
    struct peaks peaks;
    /* Of the last ended phase that set a peak. kept[0] is their part of it. */
    struct verdicts phases;
    uint64_t phase_peak;
    struct verdicts frozen; /* from before the interpreter or a reset freed everything */
    bool is_frozen;
};

struct asked_site {
    const ms_site *site;
    uint64_t bytes; /* of its row then */
    bool is_repeat; /* its holder was known */
};

/* The searches for holders in one process. */
struct searches {
    holder_list holders;
    MS_ARRAY(struct asked_site) asked;
    uint64_t lowest_bytes; /* live in all pools, since the process was last judged */
    uint64_t due;
    bool is_python;
};

/* A range of times or of steps, in which the capture window was closed for so long. */
struct capture_gap {
    uint64_t from;
    uint64_t to;
    uint64_t closed;
};

typedef MS_ARRAY(struct capture_gap) capture_gap_list;

struct process_state {
    struct timeline steps; /* `stepped` once the first has begun */
    struct timeline slices;
    uint32_t first_step; /* the first and last inside the capture window */
    uint32_t last_step;
    uint64_t first_step_time;
    capture_gap_list capture_gaps[2]; /* by `stepped` of the timeline */
    uint64_t end_time;                /* from which it is `ended` */
    uint64_t stop_time;               /* of the capture; 0 while it runs */
    uint64_t allocations;             /* in the present step */
    uint64_t usual_allocations;       /* these three are from the end of the last one */
    uint64_t usual_duration;
    uint64_t earlier_failures;
    MS_ARRAY(const ms_site *) phase_sites;
    uint64_t phase_allocations;
    const ms_site *last_freed;
    uint64_t scopes;   /* forward, backward and optimizer scopes begun before the first step */
    bool was_reset;    /* a device, and nothing has been allocated on it since */
    bool has_no_times; /* its reader made them up */
    bool ended;
    bool shut_down;
    bool is_helper;
    struct outcome outcome; /* of its latest report */

    struct resident_history resident;
    struct searches searches;

    uint64_t marks_skipped;
    uint64_t mark_ids[2]; /* the newest block at marks A and B */
    unsigned marks_met;
};

static inline struct pool_state *pool_state(struct leak *leak, const ms_pool *pool)
{
    return MS_TABLE_AT(&leak->pools, pool->index, struct pool_state);
}

static inline struct process_state *process_state(struct leak *leak, const ms_process *process)
{
    return MS_TABLE_AT(&leak->processes, process->index, struct process_state);
}

/* Since the last step ended, or at any time in a job without steps. */
static inline bool has_failed_in_step(struct leak *leak, const ms_process *process)
{
    return process->failed_requests > process_state(leak, process)->earlier_failures;
}

/* For sorting by site. Segments have none, and come first. */
static inline uint32_t site_order(const ms_site *site)
{
    return site ? site->index + 1 : 0;
}

/* retention.c: the handlers of events */
void retention_open(struct leak *leak);
void retention_forget(struct leak *leak, const ms_process *process);

/* capture_gaps.c */
void capture_gaps_add(capture_gap_list *gaps, uint64_t from, uint64_t to);

/* cohorts.c: the blocks of a site that were born in one period and saw the last period end */
struct cohort {
    const ms_site *site;   /* NULL for segments */
    const ms_stack *stack; /* these three are of the newest */
    uint64_t id;
    uint64_t at;
    uint64_t bytes;
    uint32_t period;
    uint32_t blocks;
    bool freed;
    bool estimated;
    bool expected;        /* weights and the like, which a program keeps to its end */
    const ms_name *owner; /* of one of its blocks, or NULL */
};

typedef MS_ARRAY(struct cohort) cohort_list;

/* By site, then by birth. One site and period may have several. The caller frees the items. */
cohort_list cohorts_of(struct leak *leak, const struct timeline *timeline, const ms_pool *pool);

/* window.c: returns whether the timeline is too short to judge */
bool window_of(struct leak *leak, const struct timeline *timeline, const ms_pool *pool,
               struct window *window);

/* verdict.c */
struct verdicts judge_timeline(struct leak *leak, const struct timeline *timeline,
                               const ms_pool *pool);
void verdicts_free(struct verdicts *verdicts);

/* phases.c */
/* Keeps the verdicts on the phase that ends with this step, if it grew to a pool's peak. */
void judge_ended_phase(struct leak *leak, const ms_process *process);
/* All that is known of the pool. */
struct verdicts judge_pool(struct leak *leak, const ms_pool *pool);

/* setup.c */
/* To be called when the first step is marked. */
void setup_end(struct leak *leak, const ms_pool *pool);
/* The forward passes that were kept before it, with their bytes at the peak. */
struct verdicts judge_setup(struct leak *leak, const ms_pool *pool, const struct peaks *peaks);
/* The most that one site gathered before it, if that is much of a pool's peak. Else 0. */
uint64_t setup_gathered(struct leak *leak, const ms_process *process);

/* peaks.c */
/* To be called before each step ends. */
void peaks_update(struct leak *leak, const ms_pool *pool);
/* The caller frees the items. */
struct peaks peaks_now(struct leak *leak, const ms_pool *pool);
/* For growth of which only the start, and the bytes at the present peak, are known. */
void kept_from(uint64_t *kept, const struct peaks *peaks, uint64_t start, bool is_step,
               uint64_t at_peak);
/*
 * Adds what the leak's statement stored earlier for another caller, such as a trial run of the
 * validation. That site does not grow, but the same edit frees it.
 */
void kept_by_other_callers(struct leak *leak, const struct row *row, const struct peaks *peaks,
                           uint64_t *kept);
/* How much lower the peak would be without the bytes in `kept`. */
uint64_t saving_of(const uint64_t *kept, const struct peaks *peaks);

/* frames.c */
bool is_suppressed(const struct leak *leak, const ms_stack *stack);
static inline bool is_growth_suppressed(const struct leak *leak, const struct growth *growth)
{
    return growth->held.site && is_suppressed(leak, growth->held.stack);
}
static inline bool is_from_compiler(ms_instance *self, const ms_stack *stack)
{
    return has_use(self, stack, "compilation");
}
/* Whether the two were made at one line of the user's, but for different callers of theirs. */
bool have_other_callers(const ms_site *one, const ms_site *other);
/* The innermost function of a library beneath the stack's Python frames, or NULL. */
const ms_frame *native_frame(const ms_stack *stack);

/* rows.c: the largest first */
row_list rows_of(struct leak *leak, const struct growth *growths, size_t count);
void growth_add(struct growth *total, const struct growth *part);
void rows_free(row_list *rows);

/* forecast.c */
struct forecast {
    const ms_process *process;
    ms_device device;
    double units; /* steps or seconds from now; negative if unknown */
    double seconds_per_unit;
    bool in_steps;
    bool has_run_out;
};

struct forecast forecast_of(struct leak *leak, const row_list *rows, const struct growth *of);
/* `rate` is in bytes a second. */
struct forecast forecast_on_host(struct leak *leak, const ms_process *process, double rate);
void append_forecast(char **text, struct forecast forecast);
/* Whether the job still runs, and will run out of memory while the user may still care. */
bool is_urgent(struct forecast forecast);
void add_forecast_details(struct details *details, struct forecast forecast);

/* findings.c */
void report_rows(struct leak *leak, const ms_process *process, const row_list *rows);
void report_holdings(struct leak *leak, const ms_pool *pool, struct verdicts *verdicts);

/* holders.c */
void holders_open(struct leak *leak);
void holders_forget(struct leak *leak, const ms_process *process);
/* These three return NULL if it is not known. `site` may be NULL. */
const struct holder *holder_at(struct leak *leak, const ms_site *site);
const struct holder *holder_of_row(struct leak *leak, const struct row *row);
/* The `file:line` that stores the row's blocks. */
const ms_name *storing_line(struct leak *leak, const struct row *row);

/* report.c */
row_list judge_process(struct leak *leak, const ms_process *process, struct verdicts *all,
                       bool reports_holdings);
void leak_report(ms_instance *self, void *state, ms_process *process);
ms_run_transfer leak_transfer;
void leak_forget(ms_instance *self, void *state, ms_process *process);

/* resident_report.c */
void leak_on_resident(ms_instance *self, void *state, const ms_event *event);
/* Returns whether a part of the process's resident memory grows, beside its `rows`. */
bool report_resident(struct leak *leak, ms_process *process, const row_list *rows);

/* marks.c */
void leak_on_mark(ms_instance *self, void *state, const ms_event *event);

#endif
