/* SPDX-License-Identifier: Apache-2.0 */
/* Plays a history through the model. */
#ifndef MS_ALLOCATOR_SIMULATE_H
#define MS_ALLOCATOR_SIMULATE_H

#include "history.h"

#define CURVE_POINTS 120

enum simulation_mode {
    /* From an empty pool, with the program's requests and its calls of empty_cache(). */
    SIMULATE_AFRESH,
    /* The same, but without the requests that failed in the recording. */
    SIMULATE_SERVED,
    /* From the recorded state, with every recorded release, to compare the two. */
    SIMULATE_CHECK,
};

struct simulation {
    struct model_rules rules;
    enum simulation_mode mode;
    uint64_t max_misplaced; /* a check gives up after so many wrong addresses; 0 for never */
    bool counts_rests;
    uint64_t *curve; /* if set, gets the most reserved in each of CURVE_POINTS stretches */
};

struct outcome {
    bool passed; /* else it stopped at a request that failed, or gave up */
    uint64_t peak_reserved;
    uint64_t peak_used; /* the sum of the rounded requests, which no setting of room can go below */
    uint64_t peak_allocated; /* of the blocks, with their unsplit rests */
    uint64_t retries;
    uint64_t tested; /* requests whose address a check compared */
    uint64_t misplaced;
    uint64_t hidden_rests; /* the most that blocks of unknown requests can have held beyond those */
    uint64_t failures;     /* recorded ones that it came to */
    uint64_t failures_missed; /* those that the model would have served */
};

/* Tells the host that the plugin has not hung. Here and below, `self` may be NULL. */
void note_progress(ms_instance *self);

struct outcome simulate(ms_instance *self, const struct history *history,
                        const struct simulation *simulation);

/* The least room, in whole small segments, with which the history passes, and its retries. */
uint64_t least_room(ms_instance *self, const struct history *history, struct simulation simulation,
                    uint64_t *retries);

#endif
