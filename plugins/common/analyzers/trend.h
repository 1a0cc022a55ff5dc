/* SPDX-License-Identifier: Apache-2.0 */
/* Tells memory that keeps rising from memory that levels off. A period is a step or a slice. */
#ifndef MS_COMMON_TREND_H
#define MS_COMMON_TREND_H

#include "analysis.h"
#include "history.h"
#include "thresholds.h"

/* What was added in one period and stayed. */
struct gain {
    uint64_t period;
    uint64_t at;     /* the step, or the time: what a rate is measured against */
    uint64_t weight; /* shows whether gains are slowing: blocks where known, else bytes */
    uint64_t bytes;
    uint64_t work; /* frees so far, or 0: a clock that the load of the machine does not change */
};

/* What is known of some memory. Either its gains or its history may be missing. */
struct series {
    const struct gain *gains; /* in order, and one for a period */
    size_t count;
    uint64_t lifetime; /* the most period ends that a freed block had seen */
    const struct history *history;
    bool gains_only; /* the history serves only to recognize garbage */
};

/* The periods to judge. */
struct window {
    uint64_t warmup;  /* the last period of warm-up */
    uint64_t horizon; /* the last period that can show a gain */
    uint64_t last;    /* the last that ended, which may lie past the horizon */
    size_t min_gains;
    uint64_t min_span; /* from the first gain to the last */
    unsigned shift;    /* a period is 1 << shift of the history's periods */
    bool stepped;
    bool ran_out;        /* a request has failed, so growth needs no further proof */
    uint64_t late_span;  /* so much is growth if it lasts until the end; 0 for never */
    uint64_t peak_bytes; /* of the pool */
    bool is_phase;       /* beside the steps, such as an evaluation */
};

enum trend_shape { TREND_NONE, TREND_LEVELLED, TREND_RISING };

enum trend_rule {
    /* TREND_NONE */
    RULE_FEW_GAINS,
    RULE_BRIEF,
    RULE_RELEASED,
    RULE_NOISE,
    /* TREND_LEVELLED */
    RULE_STOPPED,
    RULE_SLOWED,
    RULE_FILLING,
    RULE_GARBAGE,
    RULE_LARGEST_SO_FAR,
    RULE_TURNOVER,
    /* TREND_RISING, but perhaps not for ever */
    RULE_SLOWING,
    RULE_SPORADIC,
    RULE_UNCOLLECTED,
    RULE_LATE,
    RULE_STARTUP,
    RULE_SET_PEAK,
    RULE_SETUP,
    /* TREND_RISING: a leak */
    RULE_FIXED_INTERVAL,
    RULE_EPOCHS,
    RULE_REPEATED_GAINS,
    RULE_STEADY_TAIL,
    RULE_RISING_BLOCKS,
    RULE_RISING_BYTES,
    RULE_DOUBLING,
    RULE_COUNT
};

extern const char *const trend_rule_names[RULE_COUNT];

struct trend {
    enum trend_rule rule;
    bool by_history; /* and not by the gains */
    uint64_t first;  /* the period of the first gain */
    uint64_t since;  /* and its `at` */
    uint64_t until;  /* the `at` of the last gain */
    uint64_t span;
    double rate;              /* bytes for each unit of `at` */
    unsigned decline_percent; /* of the later half's gains, if they are clearly fewer */
};

/* The verdict on a series. It depends on its arguments alone. */
struct trend trend_of(const struct series *series, struct window window);

static inline enum trend_shape trend_shape(struct trend trend)
{
    return trend.rule >= RULE_SLOWING   ? TREND_RISING
           : trend.rule >= RULE_STOPPED ? TREND_LEVELLED
                                        : TREND_NONE;
}

static inline bool trend_is_leak(struct trend trend)
{
    return trend.rule >= RULE_FIXED_INTERVAL;
}

/* The last period whose blocks can have outlived `lifetime`. */
static inline uint64_t window_horizon(const struct window *window, uint64_t lifetime)
{
    return least(window->horizon, excess(window->last, lifetime));
}

#endif
