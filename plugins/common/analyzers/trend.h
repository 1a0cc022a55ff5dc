/* SPDX-License-Identifier: Apache-2.0 */
/* Tells memory that keeps rising from memory that levels off. A period is a step or a slice. */
#ifndef MS_COMMON_TREND_H
#define MS_COMMON_TREND_H

#include "analysis.h"

/* What was added in one period and stayed. */
struct gain {
    uint64_t period;
    uint64_t at;     /* the step, or the time: what a rate is measured against */
    uint64_t weight; /* shows whether gains are slowing: blocks where known, else bytes */
    uint64_t bytes;
};

struct trend_rules {
    uint64_t warm;    /* the last period of warm-up */
    uint64_t horizon; /* the last period that can show a gain */
    uint64_t last;    /* the last that ended, which may lie past the horizon */
    size_t min_gains;
    uint64_t min_span; /* from the first gain to the last */
    unsigned patience; /* a pause at the end of 1/patience of the span is no stop */
};

enum trend_shape { TREND_NONE, TREND_LEVELLED, TREND_RISING };

struct trend {
    enum trend_shape shape;
    bool regular; /* the gains come at one interval */
    bool
        persistent; /* many, or evenly spread up to the horizon: more than a phase of the program */
    uint64_t first; /* the period of the first gain */
    uint64_t since; /* and its `at` */
    uint64_t span;
    double rate; /* bytes for each unit of `at` */
};

/* The gains are in order, one for a period, and lie between warm-up and the horizon. */
struct trend trend_of_gains(const struct gain *gains, size_t count, struct trend_rules rules);

struct level {
    uint64_t period;
    uint64_t at;
    uint64_t bytes;
    uint64_t blocks;
};

/* The changes of a level. When they are many, each run of periods keeps its lowest. */
struct history {
    uint64_t latest;
    uint64_t peak_bytes;
    uint64_t peak_blocks;
    uint16_t count;
    uint16_t capacity;
    uint16_t shift; /* a run is 1 << shift periods */
    struct level levels[];
};

/* Starts from NULL, and is released with free(). */
void history_add(struct history **history, struct level level);

/*
 * Judges the history in runs of at least 1 << shift periods. If `may_fall`, a rise counts that was
 * given back at any time; otherwise only one that lasted until the last run began.
 */
struct trend trend_of_history(const struct history *history, unsigned shift,
                              struct trend_rules rules, bool may_fall);

#endif
