/* SPDX-License-Identifier: Apache-2.0 */
/* Names the user's line behind a site, and adds up a pool's peak by line. */
#ifndef MS_LEDGER_LINES_H
#define MS_LEDGER_LINES_H

#include "ledger/step_ends.h"

/* All the sites that a user would call by one name. */
struct ms_line {
    uint64_t key; /* the same in every pool */
    uint64_t bytes;
    const ms_frame *lead; /* NULL if it has no stack */
    const ms_frame *via;  /* the caller that tells the uses of a wrapper apart, or NULL */
    const ms_site *site;  /* the first of them */
};

/* A line that holds most of a peak for several callers, as an allocation wrapper does. */
struct ms_wrapper {
    const ms_frame *frame; /* or NULL */
    uint32_t depth;        /* frames from it to where its callers first differ */
};

struct ms_peak_lines {
    MS_ARRAY(struct ms_line) lines; /* the largest first */
    struct ms_wrapper wrapper;
    uint64_t peak_serial;
};

/* They belong to the pool, and last until its next peak. */
const struct ms_peak_lines *ms_peak_lines(const ms_pool *pool);
/*
 * The same under another pool's wrapper, so that the two can be compared: at the end of a step, or
 * with NULL at the peak. The caller frees them.
 */
struct ms_peak_lines *ms_lines_under(const ms_pool *pool, const struct ms_step_end *end,
                                     struct ms_wrapper wrapper);
/* The same for what the pool holds now. */
struct ms_peak_lines *ms_live_lines(const ms_pool *pool);
void ms_peak_lines_free(struct ms_peak_lines *peak);
/* Of the line with this key, or 0. */
uint64_t ms_peak_lines_bytes(const struct ms_peak_lines *peak, uint64_t key);
/* The line, or "blocks" and the site's phrase. The caller frees it. */
char *ms_line_name(const struct ms_line *line);

#endif
