/* SPDX-License-Identifier: Apache-2.0 */
/* Follows the parts of each process's resident memory, and judges their growth. */
#ifndef MS_LEAK_RESIDENT_H
#define MS_LEAK_RESIDENT_H

#include "../../common/analyzers/analysis.h"
#include "../../common/resident_parts.h"

#define MAX_RESIDENT_SAMPLES 128

/* What its figures have gained outside set-up, which can be negative. */
struct resident_sample {
    uint64_t time;
    int64_t gain[FIGURE_COUNT];
    uint64_t reused;
    uint64_t room; /* under the memory limit */
};

struct resident_history {
    MS_ARRAY(struct resident_sample) samples; /* every `stride`th since warm-up */
    uint64_t stride;
    uint64_t seen;
    struct resident_sample latest;
    struct resident_figures figures; /* the latest, as measured */
    struct resident_figures highest; /* those with the highest sum */
    uint64_t highest_total;
    uint64_t end_time; /* when the interpreter began to shut down, or 0 */
    uint32_t pool_count;
    bool divided; /* by the resident source; else all that is not traced is unexplained */
    bool warm;
};

void resident_note(struct resident_history *history, const ms_event *event, uint32_t warmup_steps);
uint64_t resident_total(const struct resident_figures *figures);

struct resident_growth {
    bool steady;
    bool too_short; /* it has grown, but there are too few samples to tell how */
    bool stopped;   /* in the first half of the samples */
    uint64_t bytes;
    double rate; /* bytes a second */
};

/* Judges the sum of the figures in the mask `added`, less those in `subtracted`. */
struct resident_growth resident_judge(const struct resident_history *history, uint32_t added,
                                      uint32_t subtracted);

/* What a forked process has copied in its work, without the pages that its start copied at once. */
uint64_t resident_copied_in_work(const struct resident_history *history, const ms_process *process);

/* The most memory that was freed and soon used again. The events tell it exactly. */
uint64_t resident_working_set(const struct resident_history *history);
/* By how much that has risen. */
uint64_t resident_working_set_rise(const struct resident_history *history);

/* By how much a part of free memory has grown, counting only what has lain unused of late. */
uint64_t resident_idle_growth(const struct resident_history *history, const ms_process *process,
                              enum resident_figure part);

/* Until the limit, at `rate` bytes a second or as the container fills. Negative if unknown. */
double resident_seconds_left(const struct resident_history *history, const ms_process *process,
                             double rate);

#endif
