/* SPDX-License-Identifier: Apache-2.0 */
/* The parts that work out the `report` of summary.json. Each returns JSON that the caller owns. */
#ifndef MS_REPORT_BUILDER_H
#define MS_REPORT_BUILDER_H

#include "ledger/lines.h"
#include "report/report.h"

#include <jansson.h>

#define MS_BYTES(count) (ms_bytes_text(count).text)

/* A finding, and where its kind puts it. */
struct ms_placed {
    const struct ms_result *result;
    const ms_finding *finding;
    const char *topic; /* of the question that it answers, or NULL */
    bool minor;
};

/* The same finding in any number of processes. */
struct ms_group {
    const struct ms_placed *worst;
    MS_ARRAY(const ms_process *) processes;
    bool uneven;
};

struct ms_builder {
    ms_instance *core;
    struct ms_results results;
    MS_ARRAY(struct ms_placed) findings; /* in the order of the document */
    struct ms_group *groups;             /* the most severe first */
    size_t group_count;
    const ms_pool **pools; /* those that held anything, the highest peak first */
    size_t pool_count;
    const ms_pool *main_pool;    /* the one that the answers are about, or NULL */
    const ms_pool *outlier_pool; /* that of the rank that differs, or NULL */
    const ms_pool *live_pool; /* the fullest of the main pool's kind, while the job runs; or NULL */
    size_t process_count;     /* that have such a pool */
    size_t rank_count;
    bool traced;         /* as ms_traced_any_memory() */
    ms_map shown_topics; /* of notices, by the index of the name */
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
const char *ms_severity_text(ms_severity severity);
const char *ms_plural(uint64_t count);
/* "rank 3" or "pid 41". */
ms_short_text ms_process_text(const ms_process *process);
/* "ranks 0-3, 7" or "12 processes"; NULL where there is no other to tell them from. */
char *ms_who_text(const struct ms_builder *builder, const ms_process *const *processes,
                  size_t count);

/* The message, after the line unless it names that already. `line` may be NULL. */
char *ms_message_at_line(const char *message, const char *line);

/* Appends a sentence to a list of entries, and returns the entry. Frees `text`. */
json_t *ms_entry_add(json_t *entries, const char *tone, char *text);
/* Says which process the entry is about. */
void ms_entry_set_who(json_t *entry, const struct ms_builder *builder, const ms_process *process);
/* Notes on the last entry shown how many were left out, if any. `last` may be NULL. */
void ms_entry_set_more(json_t *last, size_t count, size_t most_shown);

/* ---- sparkline.c ---- */

/* Bars for a list of [x, bytes], or NULL if there is nothing to draw. The caller frees them. */
char *ms_sparkline(const json_t *points, uint64_t *highest);

/* ---- groups.c ---- */

/* Lists the findings by severity, and finds the question that each answers. */
void ms_findings_place(struct ms_builder *builder);
bool ms_answers_topic(const struct ms_placed *placed, const char *topic);
json_t *ms_groups_json(struct ms_builder *builder);
json_t *ms_leaks_json(const struct ms_builder *builder);

/* ---- call_tree.c ---- */

/* Bytes by call path. A zeroed one is empty. */
struct ms_call_tree {
    MS_ARRAY(struct ms_call_node) nodes; /* callers before callees */
    ms_table positions;                  /* by stack, from 1 */
    uint64_t bytes;
};

void ms_call_tree_add(struct ms_call_tree *tree, const ms_stack *stack, uint64_t bytes);
/* The heaviest calls, each after its caller. Frees the tree's nodes. */
json_t *ms_call_tree_json(struct ms_call_tree *tree);

/* ---- peaks.c ---- */

/* Whether some block was allocated inside the capture window. */
bool ms_traced_any_memory(ms_instance *core);
/* Finds the pools, and counts their processes and ranks. */
void ms_pools_survey(struct ms_builder *builder);
/* The pool in which a request failed, else the main one. Needs the groups. */
const ms_pool *ms_reported_pool(const struct ms_builder *builder);
/* Whether they are of one allocator and type of device. */
bool ms_pools_alike(const ms_pool *a, const ms_pool *b);
/* The largest lines, and the rest, of so many bytes. */
json_t *ms_lines_json(const struct ms_peak_lines *all, uint64_t bytes);
/* The main pool comes first. */
json_t *ms_peaks_json(const struct ms_builder *builder);
json_t *ms_owners_json(const struct ms_builder *builder);

/* ---- sharing.c ---- */

/* Whether the process works on another accelerator, and another process on this one. */
bool ms_is_foreign_use(const struct ms_builder *builder, const ms_process *process,
                       ms_device device);
void ms_add_foreign_uses(const struct ms_builder *builder, json_t *entries);
void ms_add_shared_device(const struct ms_builder *builder, json_t *entries);

/* ---- workers.c ---- */

/* Whether it is a rank, or has steps or tensors, and ended badly. `first` begins ms_processes(). */
bool ms_worker_failed(const ms_process *process, const ms_process *first);
/* The first worker that failed after the program's end, or NULL. */
const ms_process *ms_failed_in_background(const ms_process *first);
/* Such as "exited with status 3". Free it. */
char *ms_failed_ending_text(const ms_process *process);

/* ---- folded.c ---- */

struct ms_folded_sum {
    uint64_t processes;
    uint64_t allocating;
    uint64_t unmatched_frees;
    const struct ms_folded_program *commonest; /* NULL if none was folded */
};

struct ms_folded_sum ms_folded_sum(const struct ms_folds *folds);
json_t *ms_folded_json(const struct ms_folds *folds);
void ms_answer_folded(const struct ms_builder *builder, json_t *entries);

/* ---- live.c ---- */

/* Whether the job had not ended at the moment of the report, live or in a replay. */
bool ms_job_runs(const struct ms_results *results);
/* What the fullest pool holds, or NULL unless the job runs. Needs the main pool. */
json_t *ms_live_json(struct ms_builder *builder);

/* ---- title.c ---- */

json_t *ms_title_json(const struct ms_builder *builder);

/* ---- ranks.c ---- */

json_t *ms_ranks_json(struct ms_builder *builder);
void ms_answer_ranks(struct ms_builder *builder, json_t *entries);

/* ---- answers.c, questions.c and unseen.c: these read the rest of `report` ---- */

json_t *ms_answers_json(struct ms_builder *builder);
/* The findings that answer a plugin's question, or else what their absence means. */
void ms_answer_topic(struct ms_builder *builder, json_t *entries, const char *topic);
void ms_answer_failure(struct ms_builder *builder, json_t *entries);
void ms_answer_growth(struct ms_builder *builder, json_t *entries);
void ms_answer_fixes(struct ms_builder *builder, json_t *entries);
void ms_answer_other(struct ms_builder *builder, json_t *entries);
void ms_answer_untraced(struct ms_builder *builder, json_t *entries);
void ms_answer_window(struct ms_builder *builder, json_t *entries);
void ms_answer_unseen(struct ms_builder *builder, json_t *entries);
/* Adds the notices of a topic, unless an earlier answer has them. Returns how many. */
size_t ms_notices_add(struct ms_builder *builder, json_t *entries, const char *topic);

/* ---- summary.c, write.c and digest.c ---- */

/* It lasts until the next call, or the next ms_summary(). */
const json_t *ms_summary_document(struct ms_host *host);
/* Writes summary.json and prints the digest. */
void ms_report_write(struct ms_host *host);
/* `page` and `other_files`, a text that names them, may be NULL. */
void ms_digest_print(FILE *to, const json_t *report, const char *folder, const char *page,
                     const char *other_files);

#endif
