/* SPDX-License-Identifier: Apache-2.0 */
/* The sections of the digest and the page, and the answer about the peak. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SITES 4
#define MIN_ROW_PERCENT 0.5
#define MAX_LISTED 4 /* owners or pools in one sentence */

static json_t *part(const struct ms_builder *builder, const char *key, size_t position)
{
    return json_array_get(json_object_get(builder->report, key), position);
}

static double percent(uint64_t share, uint64_t whole)
{
    return whole ? 100.0 * (double)share / (double)whole : 0;
}

static json_t *add_share(json_t *entries, char *text, uint64_t bytes, uint64_t whole)
{
    return ms_json_with(
        ms_entry_add(entries, "info", text),
        json_pack("{so sf}", "bytes", ms_json_count(bytes), "percent", percent(bytes, whole)));
}

static void add_sites(json_t *entries, const json_t *peak)
{
    const json_t *sites = json_object_get(peak, "sites");
    uint64_t whole = ms_count_at(peak, "bytes");
    uint64_t count = json_array_size(sites) + ms_count_at(peak, "other_sites");
    uint64_t rest = whole;
    size_t most = count <= MAX_SITES + 1 ? count : MAX_SITES, shown = 0;
    for (; shown < most; shown++) {
        const json_t *site = json_array_get(sites, shown);
        if (shown && percent(ms_count_at(site, "bytes"), whole) < MIN_ROW_PERCENT)
            break;
        json_t *entry = add_share(entries, ms_format("%s", ms_text_at(site, "site")),
                                  ms_count_at(site, "bytes"), whole);
        json_object_set(entry, "lead", json_object_get(site, "site"));
        rest -= ms_count_at(site, "bytes");
    }
    if (count > shown && percent(rest, whole) >= MIN_ROW_PERCENT)
        add_share(entries, ms_format("%s other lines", ms_count_text(count - shown).text), rest,
                  whole);
}

static bool samples_heap(const ms_pool *main_pool)
{
    bool sampled = false;
    for (const ms_pool *pool = main_pool->process->pools; pool; pool = pool->next)
        sampled |= pool->sampled && pool->device == main_pool->device;
    return sampled;
}

/* Beside a sampled heap, only tensors are listed: the other bytes are sampled, not untraced. */
static void add_owners(json_t *entries, const json_t *breakdown, bool tensors_only, bool shared)
{
    const json_t *rows = json_object_get(breakdown, "owners");
    uint64_t whole = ms_count_at(breakdown, "bytes");
    uint64_t rest = whole;
    size_t listed = 0;
    char *list = NULL;
    for (size_t at = 0; at < json_array_size(rows); at++) {
        const json_t *row = json_array_get(rows, at);
        if (tensors_only && strcmp(ms_text_at(row, "owner"), MS_OWNER_UNTRACED) == 0) {
            whole -= ms_count_at(row, "bytes");
            rest -= ms_count_at(row, "bytes");
            continue;
        }
        if (listed++ >= MAX_LISTED)
            continue;
        ms_append(&list, ", ", "%s %s", ms_text_at(row, "owner"),
                  MS_BYTES(ms_count_at(row, "bytes")));
        rest -= ms_count_at(row, "bytes");
    }
    if (rest)
        ms_append(&list, ", ", "others %s", MS_BYTES(rest));
    if (listed > 1)
        ms_entry_add(entries, "info",
                     ms_format("%s %s of %s%s: %s.", shared ? "This process's" : "All",
                               MS_BYTES(whole), tensors_only ? "tensors on " : "",
                               ms_text_at(breakdown, "device"), list));
    free(list);
}

/* Whether it is nothing but the segments of a pool on its device. */
static bool only_repeats_a_reserve(const ms_pool *system)
{
    bool same_peak = false;
    for (const ms_pool *pool = system->process->pools; pool; pool = pool->next)
        same_peak |= pool->device == system->device && pool->has_segments &&
                     pool->peak_reserved_bytes == system->peak_bytes;
    return same_peak && system->segment_blocks && system->segment_blocks == system->live_blocks;
}

static void add_other_pools(const struct ms_builder *builder, json_t *entries)
{
    const ms_pool *listed[MAX_LISTED + 1] = {builder->main_pool};
    size_t count = 1;
    char *list = NULL;
    for (size_t at = 0; at < builder->pool_count && count < MS_COUNT(listed); at++) {
        const ms_pool *pool = builder->pools[at];
        size_t like = 0;
        while (like < count && !ms_pools_alike(listed[like], pool))
            like++;
        if (like < count || only_repeats_a_reserve(pool))
            continue;
        listed[count++] = pool;
        ms_append(&list, ", ", "%s %s%s", pool->allocator->name->text,
                  pool->sampled ? "about " : "", MS_BYTES(pool->peak_bytes));
        if (pool->device != MS_CPU &&
            MS_DEVICE_TYPE(pool->device) == MS_DEVICE_TYPE(listed[0]->device) &&
            pool->allocator->level == MS_LEVEL_SYSTEM &&
            listed[0]->allocator->level == MS_LEVEL_POOL)
            ms_append(&list, " ", "(includes %s)", listed[0]->allocator->name->text);
    }
    if (list)
        ms_entry_add(entries, "info", ms_format("Peaks of other pools: %s.", list));
    free(list);
}

/* As in "TORCH on cpu holds 3 MiB in step 2". */
static char *amount_text(const ms_pool *pool, const char *verb, uint64_t bytes, uint32_t step)
{
    char *text = ms_format("%s%s%s %s %s%s", pool->allocator->name->text,
                           pool->device ? " on " : "", ms_device_text(pool->device).text, verb,
                           pool->sampled ? "about " : "", MS_BYTES(bytes));
    if (step)
        ms_append(&text, " ", "%s", ms_step_text(pool->process, step).text);
    return text;
}

static void answer_peak(struct ms_builder *builder, json_t *entries)
{
    const ms_pool *pool = builder->main_pool;
    if (!pool)
        return;
    char *text = amount_text(pool, "peaked at", pool->peak_bytes, pool->peak_step);
    if (pool->peak_reserved_bytes > pool->peak_bytes)
        ms_append(&text, " ", "and reserved up to %s", MS_BYTES(pool->peak_reserved_bytes));
    ms_append(&text, "", ".");
    ms_entry_set_who(ms_entry_add(entries, "info", text), builder, pool->process);
    add_sites(entries, part(builder, "peaks", 0));
    if (!ms_pool_is_approximate(pool))
        add_owners(entries, part(builder, "owners", 0), samples_heap(pool),
                   pool->device != MS_CPU && pool->device_totals->processes_at_peak > 1);
    ms_add_shared_device(builder, entries);
    add_other_pools(builder, entries);
}

static void answer_live(const struct ms_builder *builder, json_t *entries)
{
    const ms_pool *pool = builder->live_pool;
    char *text = amount_text(pool, "holds", pool->live_bytes, pool->process->step);
    if (pool->reserved_bytes > pool->live_bytes)
        ms_append(&text, " ", "and reserves %s", MS_BYTES(pool->reserved_bytes));
    bool at_peak = pool == builder->main_pool && pool->live_bytes == pool->peak_bytes;
    ms_append(&text, "", at_peak ? "; it is at its peak." : ".");
    ms_entry_set_who(ms_entry_add(entries, "info", text), builder, pool->process);
    const json_t *live = json_object_get(builder->report, "live");
    if (!at_peak || !json_equal(json_object_get(live, "sites"),
                                json_object_get(part(builder, "peaks", 0), "sites")))
        add_sites(entries, live);
}

static json_t *add_section(json_t *answers, const char *topic, const char *label,
                           const char *question)
{
    json_t *entries = json_array();
    json_array_append_new(answers, json_pack("{ss ss ss so}", "topic", topic, "label", label,
                                             "question", question, "entries", entries));
    return entries;
}

static bool has_section(const json_t *answers, const char *topic)
{
    for (size_t at = 0; at < json_array_size(answers); at++)
        if (strcmp(ms_text_at(json_array_get(answers, at), "topic"), topic) == 0)
            return true;
    return strcmp(topic, MS_TOPIC_OWNERS) == 0 || strcmp(topic, MS_TOPIC_PARTS) == 0;
}

static void add_plugin_sections(struct ms_builder *builder, json_t *answers)
{
    for (ms_instance *at = builder->core->next; at; at = at->next)
        for (const ms_question *question = at->stage->plugin->questions;
             question && question->topic; question++) {
            const char *topic = ms_intern(at, question->topic)->text;
            const char *label = ms_intern(at, question->label ?: topic)->text;
            if (!has_section(answers, topic) && !at->stage->only_needed)
                ms_answer_topic(builder,
                                add_section(answers, topic, label,
                                            ms_intern(at, question->text ?: label)->text),
                                question->topic);
        }
}

json_t *ms_answers_json(struct ms_builder *builder)
{
    json_t *all = json_array();
    ms_answer_untraced(builder,
                       add_section(all, "untraced", "No data", "Why is there nothing to show?"));
    ms_answer_window(builder, add_section(all, "window", "Window", "What is being captured?"));
    ms_answer_failure(builder, add_section(all, MS_TOPIC_FAILURE, "Failure", "Why did it fail?"));
    ms_answer_growth(builder, add_section(all, MS_TOPIC_GROWTH, "Growth", "What is growing?"));
    if (builder->live_pool)
        answer_live(builder, add_section(all, "live", "Live", "What is live at this moment?"));
    answer_peak(builder, add_section(all, "peak", "Peak", "What holds the peak?"));
    ms_answer_ranks(builder, add_section(all, "ranks", "Ranks", "Which rank differs?"));
    ms_answer_fixes(builder, add_section(all, MS_TOPIC_FIXES, "Fixes", "What lowers the peak?"));
    add_plugin_sections(builder, all);
    ms_answer_other(builder, add_section(all, "other", "Also", "What else was found?"));
    ms_answer_unseen(builder, add_section(all, "unseen", "Not seen", "What was not seen?"));
    return all;
}
