/* SPDX-License-Identifier: Apache-2.0 */
#include "report/status.h"

#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SAMPLES 16
#define MAX_ROWS 8 /* with more ranks, those that use the most */

static json_t *answers_of(const json_t *summary)
{
    return json_object_get(json_object_get(summary, "report"), "answers");
}

static bool has_texts(const json_t *object, const char *first, const char *second)
{
    return ms_text_at(object, first) && ms_text_at(object, second);
}

static bool has_digest(const json_t *summary)
{
    const json_t *title = json_object_get(json_object_get(summary, "report"), "title");
    bool whole = has_texts(title, "command", "facts") && json_is_array(answers_of(summary));
    for (size_t at = 0; whole && at < json_array_size(answers_of(summary)); at++) {
        const json_t *answer = json_array_get(answers_of(summary), at);
        const json_t *entries = json_object_get(answer, "entries");
        whole = has_texts(answer, "label", "topic");
        for (size_t entry = 0; whole && entry < json_array_size(entries); entry++)
            whole = has_texts(json_array_get(entries, entry), "text", "tone");
    }
    return whole;
}

ms_refusal ms_status_load(const char *path, json_t **summary)
{
    json_error_t error;
    *summary = json_load_file(path, 0, &error);
    if (!*summary)
        return ms_format("cannot read %s: %s", path, error.text);
    if (has_digest(*summary))
        return NULL;
    const char *cause =
        ms_text_at(json_array_get(json_object_get(*summary, "notices"), 0), "message");
    return ms_format("%s holds no digest%s%s", path, cause ? ": " : "", cause ?: "");
}

bool ms_status_is_unfinished(const json_t *summary)
{
    const json_t *notices = json_object_get(summary, "notices");
    for (size_t at = 0; at < json_array_size(notices); at++)
        if (strcmp(ms_text_at(json_array_get(notices, at), "topic") ?: "", MS_NOTICE_RUNNING) == 0)
            return false; /* it is that of a replay */
    return json_is_true(json_object_get(json_object_get(summary, "capture"), "running"));
}

static json_t *insert_section(json_t *summary, const char *label)
{
    json_t *entries = json_array();
    json_array_insert_new(answers_of(summary), 0,
                          json_pack("{ss so}", "label", label, "entries", entries));
    return entries;
}

void ms_status_warn(json_t *summary, const char *text)
{
    ms_entry_add(insert_section(summary, "Warning"), "problem", ms_format("%s", text));
}

static bool same_field(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool is_like(const json_t *pool, const json_t *main_pool)
{
    const char *device = ms_text_at(main_pool, "device") ?: "";
    return same_field(pool, main_pool, "pool") &&
           strncmp(ms_text_at(pool, "device") ?: "", device, strcspn(device, ":")) == 0;
}

static bool process_runs(const json_t *summary, const json_t *pool)
{
    const json_t *processes = json_object_get(summary, "processes");
    for (size_t at = 0; at < json_array_size(processes); at++)
        if (same_field(json_array_get(processes, at), pool, "process"))
            return strcmp(ms_text_at(json_array_get(processes, at), "ending") ?: "", "running") ==
                   0;
    return false;
}

/* The analyzers' verdict, as a few samples cannot tell growth from the swing within a step. */
static bool is_growing(const json_t *summary, const json_t *pool)
{
    const json_t *findings = json_object_get(summary, "findings");
    for (size_t at = 0; at < json_array_size(findings); at++) {
        const json_t *finding = json_array_get(findings, at);
        if (strcmp(ms_text_at(finding, "topic") ?: "", MS_TOPIC_GROWTH) == 0 &&
            strcmp(ms_text_at(finding, "severity") ?: "", ms_severity_text(MS_PROBLEM)) == 0 &&
            same_field(finding, pool, "process") && same_field(finding, pool, "pool") &&
            same_field(finding, pool, "device"))
            return true;
    }
    return false;
}

/* Returns the pool's samples: each is its peak and its use. */
static const json_t *add_sample(json_t *history, const json_t *pool)
{
    char *key = ms_format("%s %s %s", ms_count_text(ms_count_at(pool, "pid")).text,
                          ms_text_at(pool, "pool") ?: "", ms_text_at(pool, "device") ?: "");
    if (!json_object_get(history, key))
        json_object_set_new(history, key, json_array());
    json_t *samples = json_object_get(history, key);
    free(key);
    if (json_array_size(samples) == MAX_SAMPLES)
        json_array_remove(samples, 0);
    json_array_append_new(samples, json_pack("[oo]", ms_json_count(ms_count_at(pool, "peak_bytes")),
                                             ms_json_count(ms_count_at(pool, "live_bytes"))));
    return samples;
}

struct row {
    const json_t *pool;
    const json_t *samples;
};

static int most_used_first(const void *left, const void *right)
{
    return MS_ORDER(ms_count_at(((const struct row *)right)->pool, "live_bytes"),
                    ms_count_at(((const struct row *)left)->pool, "live_bytes"));
}

static int by_rank(const void *left, const void *right)
{
    const json_t *a = ((const struct row *)left)->pool, *b = ((const struct row *)right)->pool;
    return MS_ORDER(ms_count_at(a, "rank"), ms_count_at(b, "rank"))
               ?: MS_ORDER(ms_count_at(a, "process"), ms_count_at(b, "process"));
}

static json_t *add_row(json_t *entries, const json_t *summary, struct row row)
{
    const char *who = json_is_integer(json_object_get(row.pool, "rank")) ? "rank" : "pid";
    uint64_t peak = ms_count_at(row.pool, "peak_bytes"), highest;
    uint64_t first =
        (uint64_t)json_integer_value(json_array_get(json_array_get(row.samples, 0), 0));
    char *text = ms_format("%s %-3" JSON_INTEGER_FORMAT " %-6s %9s  peak %s", who,
                           json_integer_value(json_object_get(row.pool, who)),
                           ms_text_at(row.pool, "device") ?: "",
                           MS_BYTES(ms_count_at(row.pool, "live_bytes")), MS_BYTES(peak));
    if (peak > first)
        ms_append(&text, " ", "(+%s)", MS_BYTES(peak - first));
    char *bars = ms_sparkline(row.samples, &highest);
    if (bars)
        ms_append(&text, "  ", "%s", bars);
    free(bars);
    if (is_growing(summary, row.pool))
        ms_append(&text, "  ", "growing");
    return ms_json_with(ms_entry_add(entries, "info", text), json_pack("{sb}", "row", true));
}

void ms_status_add_use(json_t *summary, json_t *history)
{
    const json_t *main_pool = json_object_get(json_object_get(summary, "report"), "live");
    const json_t *pools = json_object_get(summary, "pools");
    MS_ARRAY(struct row) rows = {0};
    for (size_t at = 0; at < json_array_size(pools); at++) {
        const json_t *pool = json_array_get(pools, at);
        if (is_like(pool, main_pool) && process_runs(summary, pool))
            *MS_ARRAY_PUSH(rows) = (struct row){pool, add_sample(history, pool)};
    }
    MS_ARRAY_SORT(rows, rows.count > MAX_ROWS ? most_used_first : by_rank);
    json_t *entries = insert_section(summary, ms_text_at(main_pool, "pool") ?: ""), *last = NULL;
    for (size_t at = 0; at < rows.count && at < MAX_ROWS; at++)
        last = add_row(entries, summary, rows.items[at]);
    ms_entry_set_more(last, rows.count, MAX_ROWS);
    free(rows.items);
}

void ms_status_print(const json_t *summary, const char *folder, const char *page)
{
    ms_digest_print(stdout, json_object_get(summary, "report"), folder, page, NULL);
}
