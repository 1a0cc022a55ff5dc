/* SPDX-License-Identifier: Apache-2.0 */
/* Names the user's line behind a site, and adds up a pool's peak by line. */
#ifndef MS_LEDGER_LINES_H
#define MS_LEDGER_LINES_H

#include "ledger/step_ends.h"

/* All the sites that a user would call by one name. */
struct ms_line {
    uint64_t key; /* the same in every pool */
    uint64_t bytes;
    const ms_frame *lead;   /* NULL if it has no stack */
    const ms_frame *via;    /* the caller that tells the uses of a wrapper apart, or NULL */
    const ms_site *site;    /* the first of them */
    const ms_frame *inside; /* the library's line under `lead`, if that is a part of its own */
    const char *stage;      /* of a line in a library, as in ms_purpose; or NULL */
    const char *pass;       /* likewise, where there is no stage */
};

#define MS_MAX_LINE_PARTS 10 /* so each holds at least a tenth of the peak */

/*
 * How a line that holds most of a peak is split: by its callers, as for an allocation wrapper, and
 * by the library code that it calls.
 */
struct ms_wrapper {
    const ms_frame *frame; /* or NULL */
    uint32_t depth;        /* frames from it to where its callers first differ */
    uint32_t part_count;
    uint64_t whole;                    /* the key of the line that has parts */
    uint64_t parts[MS_MAX_LINE_PARTS]; /* the keys of those */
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
