/* SPDX-License-Identifier: Apache-2.0 */
/* The parts that work out the `report` of summary.json. Each returns JSON that the caller owns. */
#ifndef MS_REPORT_FIGURES_H
#define MS_REPORT_FIGURES_H

#include "report/report.h"
#include "report/tally.h"

#include <jansson.h>

#define MS_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define MS_BYTES(count) (ms_bytes_text(count).text)

/* The same finding in any number of processes. */
struct ms_group {
    const ms_finding *worst;
    size_t position; /* of the worst in `findings` */
    const ms_process **processes;
    size_t count;
    size_t capacity;
    bool uneven;
};

struct ms_figures {
    struct ms_host *host;
    const ms_finding **findings; /* in the order of the document */
    struct ms_group *groups;     /* the gravest first */
    size_t group_count;
    const ms_pool **pools; /* those that held anything, the highest peak first */
    size_t pool_count;
    const ms_pool *main_pool; /* the one that the answers are about, or NULL */
    const ms_pool *odd_pool;  /* that of the rank that differs, or NULL */
    size_t process_count;     /* that have such a pool */
    size_t rank_count;
    bool traced; /* some block was allocated inside the capture window */
    struct ms_tally tally;
    json_t *report;
};

/* ---- words.c ---- */

json_t *ms_json_count(uint64_t count);
/* Frees `text`, which may be NULL. */
json_t *ms_json_text(char *text);
/* Moves the fields into the object, and returns that. */
json_t *ms_json_with(json_t *object, json_t *fields);
const char *ms_text_at(const json_t *object, const char *key);
uint64_t ms_count_at(const json_t *object, const char *key);
/* These two start an object with the fields that say what it is about. */
json_t *ms_about_process(const ms_process *process);
json_t *ms_about_pool(const ms_pool *pool);
/* Appends to `*text`, after `separator` unless that is still NULL. */
void ms_append(char **text, const char *separator, const char *format, ...) MS_PRINTF(3);
/* "12,345" */
ms_short_text ms_count_text(uint64_t count);
const char *ms_severity_text(ms_severity severity);
const char *ms_plural(uint64_t count);
/* "rank 3" or "pid 41". */
ms_short_text ms_process_text(const ms_process *process);
/* "ranks 0-3, 7" or "12 processes"; NULL where there is no other to tell them from. */
char *ms_who_text(const struct ms_figures *figures, const ms_process *const *processes,
                  size_t count);

/* ---- groups.c ---- */

const ms_detail *ms_detail_of(const ms_finding *finding, const char *key);
/* 0 if the detail is missing or no positive number. */
uint64_t ms_detail_count(const ms_finding *finding, const char *key);
/* NULL if the detail is missing or no text. */
const char *ms_detail_text(const ms_finding *finding, const char *key);
bool ms_is_kind(const ms_finding *finding, const char *kind);
bool ms_is_growing(const ms_finding *finding);
json_t *ms_groups_json(struct ms_figures *figures);
json_t *ms_leaks_json(struct ms_figures *figures);

/* ---- peaks.c ---- */

/* Finds the pools, and counts their processes and ranks. */
void ms_pools_survey(struct ms_figures *figures);
/* Needs the groups. */
const ms_pool *ms_main_pool(const struct ms_figures *figures);
/* Whether they are of one allocator and type of device. */
bool ms_pools_alike(const ms_pool *a, const ms_pool *b);
/* The pool that says the most about a type of device, or NULL. */
const ms_pool *ms_leading_pool(const struct ms_figures *figures, uint32_t device_type);
/* The main pool comes first. */
json_t *ms_peaks_json(struct ms_figures *figures);
json_t *ms_owners_json(const struct ms_figures *figures);

/* ---- ranks.c ---- */

json_t *ms_ranks_json(struct ms_figures *figures);

/* ---- answers.c and unseen.c: these read the rest of `report` ---- */

json_t *ms_answers_json(struct ms_figures *figures);
json_t *ms_title_json(const struct ms_figures *figures);
/* Appends a sentence to a list of entries, and returns the entry. Frees `text`. */
json_t *ms_entry_add(json_t *entries, const char *tone, char *text);
void ms_answer_untraced(struct ms_figures *figures, json_t *entries);
void ms_answer_unseen(struct ms_figures *figures, json_t *entries);
/* Adds the notices of a topic, and returns how many. */
size_t ms_notices_add(const struct ms_figures *figures, json_t *entries, const char *topic);

/* ---- digest.c ---- */

void ms_digest_print(const json_t *report, const char *folder, const char *page);

#endif
