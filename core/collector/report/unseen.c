/* SPDX-License-Identifier: Apache-2.0 */
/* What the run did not see, and what to try when it saw nothing. */
#include "report/figures.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NOTICES 20 /* of one topic */

static bool is_topic(const struct ms_remark *remark, const char *topic)
{
    return strcmp(remark->topic->text, topic) == 0;
}

static json_t *add_notice(json_t *entries, const struct ms_remark *remark)
{
    bool grave = is_topic(remark, "loss") || is_topic(remark, "failure");
    char *text = ms_format("%s", remark->text->text);
    if (!remark->text->length || text[remark->text->length - 1] != '.')
        ms_append(&text, "", ".");
    json_t *entry = ms_entry_add(entries, grave ? "problem" : "unknown", text);
    json_object_set_new(entry, "notice", json_string(remark->topic->text));
    if (remark->count > 1)
        json_object_set_new(entry, "who",
                            json_sprintf("%s times", ms_count_text(remark->count).text));
    return entry;
}

size_t ms_notices_add(const struct ms_figures *figures, json_t *entries, const char *topic)
{
    size_t count = 0;
    json_t *last = NULL;
    for (size_t at = 0; at < figures->host->remark_count; at++)
        if (is_topic(&figures->host->remarks[at], topic) && ++count <= MAX_NOTICES)
            last = add_notice(entries, &figures->host->remarks[at]);
    if (count > MAX_NOTICES)
        json_object_set_new(last, "more", ms_json_count(count - MAX_NOTICES));
    return count;
}

static bool is_among(const char *topic, const char *const *topics, size_t count)
{
    for (size_t at = 0; at < count; at++)
        if (strcmp(topic, topics[at]) == 0)
            return true;
    return false;
}

/* The gravest topics first, then the others as they came; missing symbols are many and minor. */
static void add_notices(const struct ms_figures *figures, json_t *entries)
{
    static const char *const first[] = {"loss", "failure", "untraced", "outlived"};
    static const char *const elsewhere[] = {"symbols", "inefficiency"};
    for (size_t at = 0; at < MS_COUNT(first); at++)
        ms_notices_add(figures, entries, first[at]);
    bool grows = false;
    for (size_t at = 0; at < figures->group_count; at++)
        grows |= ms_is_growing(figures->groups[at].worst);
    ms_map told = {0};
    for (size_t at = 0; at < figures->host->remark_count; at++) {
        const ms_name *topic = figures->host->remarks[at].topic;
        bool answered = !grows && strcmp(topic->text, "leak") == 0;
        if (!answered && !is_among(topic->text, first, MS_COUNT(first)) &&
            !is_among(topic->text, elsewhere, MS_COUNT(elsewhere)) &&
            !ms_map_get(&told, topic->index))
            ms_notices_add(figures, entries, topic->text);
        ms_map_put(&told, topic->index, topic);
    }
    ms_map_free(&told, NULL);
}

static void add_missing_stacks(const struct ms_figures *figures, json_t *entries)
{
    const json_t *peak = json_array_get(json_object_get(figures->report, "peaks"), 0);
    uint64_t bytes = ms_count_at(peak, "stackless_bytes");
    if (bytes && bytes == ms_count_at(peak, "bytes"))
        ms_entry_add(entries, "unknown",
                     ms_format("No call stacks were captured, so no line can be named; capture "
                               "with --call-stack=c,python."));
    else if (bytes)
        ms_entry_add(entries, "unknown",
                     ms_format("%s of the peak has no call stack.", MS_BYTES(bytes)));
}

static void add_unmatched_frees(const struct ms_figures *figures, json_t *entries)
{
    uint64_t count = 0;
    for (const ms_process *process = figures->host->first_process; process; process = process->next)
        for (const ms_pool *pool = process->pools; pool && !process->forked; pool = pool->next)
            count += pool->unmatched_frees;
    if (count)
        ms_entry_add(entries, "unknown",
                     ms_format("The allocation behind %s free%s was not seen.",
                               ms_count_text(count).text, ms_plural(count)));
}

static void add_idle_sources(const struct ms_host *host, json_t *entries)
{
    char *names = NULL;
    for (size_t at = 0; at < host->instance_count && host->live; at++) {
        const ms_instance *instance = host->instances[at];
        if (instance->stage->plugin->probe && !instance->attached && !instance->failed)
            ms_append(&names, ", ", "%s", instance->stage->name);
    }
    if (names)
        ms_entry_add(entries, "unknown",
                     ms_format("Sources with nothing to attach to: %s.", names));
    free(names);
}

void ms_answer_unseen(struct ms_figures *figures, json_t *entries)
{
    const struct ms_host *host = figures->host;
    if (host->lost)
        ms_entry_add(entries, "problem",
                     ms_format("The capture is incomplete: it lost %s event%s.",
                               ms_count_text(host->lost).text, ms_plural(host->lost)));
    else if (host->incomplete)
        ms_entry_add(entries, "problem", ms_format("The capture is incomplete."));
    add_notices(figures, entries);
    add_missing_stacks(figures, entries);
    add_unmatched_frees(figures, entries);
    add_idle_sources(host, entries);
    ms_notices_add(figures, entries, "symbols");
    if (!json_array_size(entries) && figures->traced)
        ms_entry_add(entries, "good", ms_format("Nothing is known to be missing."));
}

static const char *what_to_try(const struct ms_figures *figures)
{
    const struct ms_host *host = figures->host;
    if (figures->main_pool)
        return "Every block lay outside the capture window: check --steps and --events, or call "
               "start in a deferred run.";
    if (host->pipeline->settings.device_count)
        return "Check that --device names a device that the program uses.";
    if (!host->live)
        return "The input holds no allocation: check the run that recorded it.";
    for (size_t at = 0; at < host->remark_count; at++)
        if (is_topic(&host->remarks[at], "untraced"))
            return "Try a dynamically linked build that is not setuid and keeps LD_PRELOAD.";
    return "For host memory, try -c heap. For a device, check that the program reaches it.";
}

void ms_answer_untraced(struct ms_figures *figures, json_t *entries)
{
    if (figures->traced)
        return;
    ms_entry_add(entries, "advice", ms_format("No memory was traced, so nothing was checked."));
    ms_entry_add(entries, "info", ms_format("%s", what_to_try(figures)));
}
