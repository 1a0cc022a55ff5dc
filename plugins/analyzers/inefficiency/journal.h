/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Works out how far each fix would lower the peak of a pool. The pool's levels and the intervals
 * that a fix would free are written down as they become known, spilling to a temporary file, and
 * are read from the end for each report. Positions count events, and order them all.
 */
#ifndef MS_INEFFICIENCY_JOURNAL_H
#define MS_INEFFICIENCY_JOURNAL_H

#include "../../common/analyzers/analysis.h"

#define FOREVER (UINT64_C(1) << 62) /* the end of an interval that lasts until the end */

struct entry {
    uint64_t position;
    int64_t bytes; /* the level; or at an edge of an interval, what going back over it frees */
    uint32_t fix;  /* from 1; 0 for a level */
};

struct journal {
    MS_ARRAY(struct entry) entries;
    uint64_t level; /* the latest */
    uint64_t edges_since_level;
    uint64_t spilled; /* entries */
    int file;         /* open once some have been spilled */
    int error;        /* an errno; entries have been lost */
};

/* The pool holds `bytes` from `position` on. */
void journal_level(struct journal *journal, uint64_t position, uint64_t bytes);
/* The fix frees `bytes` in [from, to). Levels written later must lie after `to`. */
void journal_interval(struct journal *journal, uint32_t fix, uint64_t from, uint64_t to,
                      uint64_t bytes);
/* Repeats the level now and then, so that a report need not hold all the edges since the last. */
void journal_pass_time(struct journal *journal, uint64_t position);
/*
 * `rest` continues `journal`. Sets peaks[0] to the pool's peak, and each
 * of the others to the peak with that fix. Returns 0 or an errno.
 */
int journal_peaks(ms_instance *self, const struct journal *journal, const struct journal *rest,
                  uint64_t *peaks, size_t count);
void journal_free(struct journal *journal);

#endif
