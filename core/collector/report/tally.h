/* SPDX-License-Identifier: Apache-2.0 */
/* Adds up bytes by call path and by the user's line, visiting each shared caller once. */
#ifndef MS_REPORT_TALLY_H
#define MS_REPORT_TALLY_H

#include "util/util.h"

#include <memscope/plugin.h>

#include <jansson.h>

/* All the sites that a user would call by one name. */
struct ms_line {
    uint64_t key; /* the same in every pool */
    uint64_t bytes;
    const ms_frame *lead; /* NULL if it has no stack */
    const ms_frame *via;  /* the caller that tells the uses of a wrapper apart, or NULL */
    const ms_site *site;  /* the first of them */
};

struct ms_tally {
    ms_instance *core;
    const ms_pool *pool;   /* whose peak it holds now, or NULL */
    struct ms_path *calls; /* callers before callees */
    size_t call_count;
    size_t call_capacity;
    ms_table places; /* by stack: 1 + its place in `calls` */
    struct ms_line *lines;
    size_t line_count;
    size_t line_capacity;
    uint64_t bytes;
    const ms_frame *wrapper; /* or NULL */
    uint32_t wrapper_depth;  /* frames from it to where its callers first differ */
};

void ms_tally_clear(struct ms_tally *tally);
void ms_tally_free(struct ms_tally *tally);
/* Adds to the call paths alone, and returns the stack's lead. */
const ms_frame *ms_tally_add(struct ms_tally *tally, const ms_stack *stack, uint64_t bytes);
/* Starts afresh with what the pool held at its peak. The largest line comes first. */
void ms_tally_peak(struct ms_tally *tally, const ms_pool *pool);
/* If one line holds most of the pool's peak for several callers, its callers become lines. */
void ms_tally_find_wrapper(struct ms_tally *tally, const ms_pool *pool);
/* The line of a site's stack, with no bytes and no site. */
struct ms_line ms_tally_line(const struct ms_tally *tally, const ms_stack *stack,
                             const ms_frame *lead);
/* Of the line with this key, or 0. */
uint64_t ms_tally_bytes(const struct ms_tally *tally, uint64_t key);
/* The heaviest calls, each after its caller. Once for each filling. */
json_t *ms_tally_calls_json(struct ms_tally *tally);
/* The caller frees it. */
char *ms_line_text(const struct ms_line *line);

#endif
