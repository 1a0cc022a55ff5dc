/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Works out how far each fix would lower the peak of its pool. The level of each pool and the
 * intervals that a fix would free are written down as they become known, spilling to a temporary
 * file, and then read once from the end. Positions count events, and order them all.
 */
#ifndef MS_INEFFICIENCY_JOURNAL_H
#define MS_INEFFICIENCY_JOURNAL_H

#include "../../common/analyzers/analysis.h"

#include <stdio.h>

#define FOREVER (UINT64_C(1) << 62) /* the end of an interval that lasts until the end */

struct entry {
    uint64_t position : 63;
    uint64_t is_edge : 1; /* of an interval, rather than a level */
    int64_t bytes;        /* the level; or at an edge, what going back over it frees */
    void *subject;        /* the struct curve of a level, or the struct fix of an edge */
};

/* The levels of one pool. Zeroed at first, and only used while the journal is read. */
struct curve {
    ARRAY(struct entry) edges;   /* not reached yet: a heap, latest first */
    ARRAY(struct entry) summits; /* the levels read so far that exceed all read after them */
};

/* One pattern at one site. Zeroed at first, apart from its curve. */
struct fix {
    struct curve *curve;
    uint64_t reached; /* going backwards; 0 before its first edge */
    uint64_t freed;   /* just before that */
    uint64_t peak;    /* with the fix, from there on */
};

struct journal {
    ARRAY(struct entry) entries;
    FILE *file;
    uint64_t spilled; /* entries */
    int error;        /* an errno; entries have been lost */
};

/* The pool holds `bytes` from `position` on. */
void journal_level(struct journal *journal, struct curve *curve, uint64_t position, uint64_t bytes);
/* The fix frees `bytes` in [from, to). Levels written later must lie after `to`. */
void journal_interval(struct journal *journal, struct fix *fix, uint64_t from, uint64_t to,
                      uint64_t bytes);
/* Returns 0, after which the two below give their results, or an errno. */
int journal_read(struct journal *journal, ms_instance *self);
uint64_t curve_peak(const struct curve *curve);
uint64_t fix_saving(const struct fix *fix);

void curve_free(struct curve *curve);
void journal_free(struct journal *journal);

#endif
