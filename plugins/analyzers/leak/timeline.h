/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows what each site retains from period to period. The periods of one timeline are the steps
 * of a process. Those of the other are 64 to 128 equal slices of working time: of the whole run if
 * it has no steps, and else of the phase that runs beside the present step.
 */
#ifndef MS_LEAK_TIMELINE_H
#define MS_LEAK_TIMELINE_H

#include "../../common/analyzers/trend.h"

#define MAX_SLICES 128

/* What one timeline knows of a site. */
struct site_record {
    struct history *history; /* live bytes at the ends of periods */
    uint64_t lifetime : 61;  /* the most period ends that a freed block had seen, << shift */
    uint64_t changed : 1;    /* in this period */
    uint64_t has_loop : 1;   /* it has allocated after freeing */
    uint64_t allocated_last : 1;
};

struct site_state {
    struct site_record records[2]; /* by `stepped` of the timeline */
    /* The site whose blocks are freed just before its own, by majority since it last allocated. */
    const ms_site *freed_after;
    uint32_t last_step; /* the period in which it last allocated; 0 if it never has */
    uint8_t votes;
    bool in_phase;
    bool importing; /* it runs while Python imports a library */
    bool has_segments : 1;
    bool maps_files : 1;
    bool grows : 1;       /* by a frozen verdict */
    bool gathered : 1;    /* many blocks before the first step */
    bool kept_passes : 1; /* and they are of forward passes */
};

/* Blocks of one site and period that have just been freed, perhaps only for the exit. */
struct release {
    const ms_site *site;
    const ms_stack *stack;
    uint64_t id; /* of the newest */
    uint64_t at; /* the step or time of their birth */
    uint64_t bytes;
    uint32_t blocks;
    uint32_t period; /* until it is deferred: slices may be merged then */
    bool deferred;
    bool estimated;
    const ms_name *owner;
};

/* What the timelines of all processes share. */
struct sites {
    ms_table states;
    const ms_name *estimated_key;
    const ms_name *owner_key;
    const ms_name *mapped_file_key;
    uint32_t release_hints[4096]; /* by cohort_hash(): the release to try first */
};

struct timeline {
    uint64_t last_id;     /* of the newest block */
    uint64_t boundary_id; /* the same, when the last period ended */
    uint64_t boundary_time;
    uint64_t completed; /* periods */
    bool stepped;
    unsigned shift; /* a slice is 1 << shift on the clock; 0 with steps */
    MS_ARRAY(const ms_site *) changed;
    MS_ARRAY(struct release) releases;

    uint64_t clock; /* working time: a pause counts only as far as such pauses are usual */
    uint64_t slice_end;
    uint64_t usual_pause;
    uint64_t last_time;
    uint64_t first_id;   /* older blocks belong to period 0 */
    uint64_t start_time; /* of a phase; 0 for a whole run */
    uint64_t frees;
    struct slice {
        uint64_t last_id;
        uint64_t frees; /* up to its end */
    } * slices;
};

static inline struct site_state *site_state(struct sites *sites, const ms_site *site)
{
    return MS_TABLE_AT(&sites->states, site->index, struct site_state);
}

static inline struct site_record *record_of(struct sites *sites, const struct timeline *timeline,
                                            const ms_site *site)
{
    return &site_state(sites, site)->records[timeline->stepped];
}

static inline size_t cohort_hash(const ms_site *site, uint64_t period)
{
    return (size_t)(site ? site->index : 0) * (MAX_SLICES + 3) + period;
}

static inline void timeline_change(struct timeline *timeline, struct site_record *record,
                                   const ms_site *site, bool allocated)
{
    record->allocated_last = allocated;
    if (__builtin_expect(!record->changed, 0)) {
        record->changed = true;
        *MS_ARRAY_PUSH(timeline->changed) = site;
    }
}

/* The period in which a block was born; `at` is its step if there are steps. */
uint64_t timeline_period(const struct timeline *timeline, uint64_t id, uint64_t at);
/* About how many blocks had been freed when this one was born; 0 with steps. */
uint64_t timeline_work(const struct timeline *timeline, uint64_t id, uint64_t period);
/* The most period ends that a freed block of the site (or NULL) had seen. */
uint64_t timeline_lifetime(struct sites *sites, const struct timeline *timeline,
                           const ms_site *site);
/* Notes the free of a block that has seen a period end. */
void timeline_release(struct sites *sites, struct timeline *timeline, const ms_block *block);
void timeline_end_period(struct sites *sites, struct timeline *timeline, uint64_t period,
                         uint64_t time);
/* Ends the slices that the clock has passed. */
void timeline_end_slices(struct sites *sites, struct timeline *timeline, uint64_t time);
void timeline_free(struct timeline *timeline);

enum {
    MIN_TICK = 64, /* nanoseconds that any event is worth */
    FIRST_USUAL_PAUSE = 200000,
    MAX_PAUSE_GROWTH = 16, /* with less, the first bursts of a server would seem its busiest */
};

/*
 * Moves the clock on, and returns whether a slice is due to end. A server that idles after its load
 * has not stopped leaking, so a rare pause counts for little.
 */
static inline bool timeline_tick(struct timeline *timeline, uint64_t time)
{
    uint64_t pause = time - timeline->last_time;
    if (__builtin_expect(pause > timeline->usual_pause, 0)) {
        uint64_t usual = timeline->usual_pause;
        pause = timeline->last_time ? pause : 0;
        timeline->usual_pause = most(least(pause, MAX_PAUSE_GROWTH * usual), FIRST_USUAL_PAUSE);
        pause = least(pause, 2 * usual);
    }
    timeline->last_time = time;
    timeline->clock += most(pause, MIN_TICK);
    return __builtin_expect(timeline->clock >= timeline->slice_end, 0);
}

#endif
