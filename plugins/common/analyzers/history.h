/* SPDX-License-Identifier: Apache-2.0 */
/* The changes of a level, in bounded room. When they are many, each run of periods keeps its
 * lowest. */
#ifndef MS_COMMON_HISTORY_H
#define MS_COMMON_HISTORY_H

#include "analysis.h"

#define MAX_LEVELS 64

struct level {
    uint64_t period;
    uint64_t at; /* the step, or the time */
    uint64_t bytes;
    uint64_t blocks;
    uint64_t work; /* frees so far, or 0 */
};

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
/* Copies the lowest level of each run, and returns how many there are. */
size_t history_thin(struct level *to, const struct level *from, size_t count, unsigned shift);

#endif
