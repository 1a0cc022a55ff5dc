/* SPDX-License-Identifier: Apache-2.0 */
/* What the run did not see, and what to try when it saw nothing. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NOTICES 20 /* of one topic */

static bool is_topic(const struct ms_notice_count *notice, const char *topic)
{
    return strcmp(notice->topic->text, topic) == 0;
}

static json_t *add_notice(json_t *entries, const struct ms_notice_count *notice)
{
    bool severe = ms_notice_is_severe(notice->topic->text);
    char *text = ms_format("%s", notice->text->text);
    if (!notice->text->length || text[notice->text->length - 1] != '.')
        ms_append(&text, "", ".");
    json_t *entry = ms_entry_add(entries, severe ? "problem" : "unknown", text);
    json_object_set_new(entry, "notice", json_string(notice->topic->text));
    if (notice->count > 1)
        json_object_set_new(entry, "who",
                            json_sprintf("%s times", ms_count_text(notice->count).text));
    return entry;
}

size_t ms_notices_add(struct ms_builder *builder, json_t *entries, const char *topic)
{
    const ms_name *name = ms_intern(builder->core, topic);
    if (ms_map_get(&builder->shown_topics, name->index))
        return 0;
    ms_map_put(&builder->shown_topics, name->index, name);
    size_t count = 0;
    json_t *last = NULL;
    for (size_t at = 0; at < builder->results.notices.count; at++)
        if (builder->results.notices.items[at].topic == name && ++count <= MAX_NOTICES)
            last = add_notice(entries, &builder->results.notices.items[at]);
    ms_entry_set_more(last, count, MAX_NOTICES);
    return count;
}

/* Severe topics first, then the others as they came; missing symbols are many and minor. */
static void add_notices(struct ms_builder *builder, json_t *entries)
{
    static const char *const first[] = {"loss", "failure", "untraced", "outlived"};
    for (size_t at = 0; at < MS_COUNT(first); at++)
        ms_notices_add(builder, entries, first[at]);
    for (size_t at = 0; at < builder->results.notices.count; at++)
        if (!is_topic(&builder->results.notices.items[at], "symbols"))
            ms_notices_add(builder, entries, builder->results.notices.items[at].topic->text);
}

static void add_missing_stacks(const struct ms_builder *builder, json_t *entries)
{
    const json_t *peak = json_array_get(json_object_get(builder->report, "peaks"), 0);
    uint64_t bytes = ms_count_at(peak, "stackless_bytes");
    if (bytes && bytes == ms_count_at(peak, "bytes"))
        ms_entry_add(entries, "unknown",
                     ms_format("No call stacks were captured, so no line can be named; capture "
                               "with --call-stack=c,python."));
    else if (bytes)
        ms_entry_add(entries, "unknown",
                     ms_format("%s of the peak has no call stack.", MS_BYTES(bytes)));
}

static void add_unmatched_frees(const struct ms_builder *builder, json_t *entries)
{
    uint64_t count = ms_folded_sum(&builder->core->ledger->folds).unmatched_frees;
    for (const ms_process *process = ms_processes(builder->core); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool && !process->forked; pool = pool->next)
            count += pool->unmatched_frees;
    if (count)
        ms_entry_add(entries, "unknown",
                     ms_format("The allocation behind %s free%s was not seen.",
                               ms_count_text(count).text, ms_plural(count)));
}

static void leave_out_of_digest(json_t *entry)
{
    json_object_set_new(entry, "page_only", json_true());
}

/* Most jobs lack the library of some source, so this matters only if nothing was traced. */
static void add_idle_sources(const struct ms_builder *builder, json_t *entries)
{
    ms_instance *core = builder->core;
    char *names = NULL;
    for (const ms_instance *instance = core->next; instance && ms_is_live(core);
         instance = instance->next) {
        if (instance->stage->plugin->probe && !instance->attached && !instance->failed)
            ms_append(&names, ", ", "%s", instance->stage->name);
    }
    if (!names)
        return;
    json_t *entry = ms_entry_add(
        entries, "unknown", ms_format("These sources found no library to attach to: %s.", names));
    if (builder->traced)
        leave_out_of_digest(entry);
    free(names);
}

void ms_answer_unseen(struct ms_builder *builder, json_t *entries)
{
    const struct ms_results *results = &builder->results;
    if (results->lost)
        ms_entry_add(entries, "problem",
                     ms_format("The capture is incomplete: it lost %s event%s.",
                               ms_count_text(results->lost).text, ms_plural(results->lost)));
    else if (results->incomplete)
        ms_entry_add(entries, "problem", ms_format("The capture is incomplete."));
    add_notices(builder, entries);
    ms_answer_folded(builder, entries);
    add_missing_stacks(builder, entries);
    add_unmatched_frees(builder, entries);
    add_idle_sources(builder, entries);
    ms_notices_add(builder, entries, "symbols");
    if (!json_array_size(entries) && builder->traced)
        leave_out_of_digest(
            ms_entry_add(entries, "good", ms_format("Nothing is known to be missing.")));
}

static const char *what_to_try(const struct ms_builder *builder)
{
    if (ms_host_pipeline(builder->core->host)->settings.device_count)
        return "Check that --device names a device that the program uses.";
    if (!ms_is_live(builder->core))
        return "The input holds no allocation: check the run that recorded it.";
    if (ms_notice_find(&builder->results, "untraced"))
        return "Try a dynamically linked build that is not setuid and keeps LD_PRELOAD.";
    return "For a very small heap, try -c heap. For a device, check that the program reaches it.";
}

void ms_answer_untraced(struct ms_builder *builder, json_t *entries)
{
    if (builder->main_pool)
        return;
    ms_entry_add(entries, "advice", ms_format("No memory was traced, so nothing was checked."));
    ms_entry_add(entries, "info", ms_format("%s", what_to_try(builder)));
}

void ms_answer_window(struct ms_builder *builder, json_t *entries)
{
    const ms_process *running = builder->live_pool ? builder->live_pool->process : NULL;
    if (running && !ms_settings_window_open(&ms_state_of(running)->settings, running->step))
        ms_entry_add(entries, "unknown",
                     ms_format("The capture window is closed, so new blocks get no stack and are "
                               "not checked for leaks.%s",
                               ms_is_live(builder->core) ? " `memscope control RUN start` opens it "
                                                           "at the job's next event."
                                                         : ""));
    else if (builder->main_pool && !builder->traced)
        ms_entry_add(entries, "advice",
                     ms_format("All blocks were allocated outside the capture window, so only "
                               "totals are known and nothing was checked. Check --steps and "
                               "--events, or call start in a deferred run."));
}
