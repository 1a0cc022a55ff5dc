/* SPDX-License-Identifier: Apache-2.0 */
/* Predicts a run at another N from two or three small ones. */
#ifndef MS_ALLOCATOR_FIT_H
#define MS_ALLOCATOR_FIT_H

#include "../check.h"
#include "growth.h"

/* One pool of one run. */
struct run {
    const struct pool_log *log;
    uint64_t n;
    const char *path;
};

/* The largest run, with a growth for each of its requests. */
struct scaling {
    struct run runs[MAX_RUNS]; /* largest first */
    size_t run_count;
    struct growth *growths;
    uint64_t unaligned; /* its requests that have no counterpart in some other run */
    struct growth outside;
    char *refusal; /* why the runs do not belong together, or NULL */
};

/* Fills in the rest from `runs`. The caller frees `growths` and `refusal`. */
void scaling_find(ms_instance *self, struct scaling *scaling);

struct line_growth {
    const ms_name *line;
    uint64_t bytes;    /* at the peak */
    uint64_t per_step; /* what one more N adds to that */
    bool squared;
};

/* The run at one N. */
struct forecast {
    uint64_t n;
    uint64_t peak_used;                      /* the sum of the requests */
    uint64_t peak_bytes;                     /* as the pool would count it */
    uint64_t by_quality[GROWTH_GUESSED + 1]; /* the parts of that peak */
    MS_ARRAY(struct line_growth) lines;      /* those that grow, fastest first */
    uint64_t outside;
    bool fits;
    struct outcome outcome; /* on the device if it fits, else with no limit */
};

struct fit {
    struct scaling scaling;
    uint64_t capacity;
    bool modelled; /* tensors on the host have no caching allocator */
    struct check check;
    const char *setting;
    struct model_rules rules;
    struct history scaled; /* the largest run, at the N tried last */
    struct forecast largest;
    struct forecast asked;       /* its N is 0 if none was asked for */
    uint64_t largest_expandable; /* with expandable segments, or 0 if they were not tried */
};

/* ---- forecast.c ---- */

/* Needs `scaling`, `capacity`, `modelled` and `rules`. */
void fit_solve(ms_instance *self, struct fit *fit, uint64_t asked_n);
void fit_free(struct fit *fit);

/* ---- report.c ---- */

void fit_publish(ms_instance *self, const struct fit *fit, size_t pool_count, bool print);

#endif
