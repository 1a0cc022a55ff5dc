/* SPDX-License-Identifier: Apache-2.0 */
/* Answers questions from the findings and from what their plugins declare. It knows no analyzer. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

#define MAX_FINDINGS 5 /* in one answer */
#define MAX_ENDINGS 3
/* A finding is shown only if it reaches 1/N of the amount named. */
#define MIN_FIX_DIVISOR 100    /* the peak */
#define MIN_GROWTH_DIVISOR 100 /* the largest growth */
#define MIN_HOLDING_DIVISOR 10 /* the peak, for blocks that are only left at the end */

static const ms_finding *finding_of(const struct ms_builder *builder, size_t group)
{
    return builder->groups[group].worst->finding;
}

static json_t *add_about_group(const struct ms_builder *builder, json_t *entries, size_t group,
                               const char *text)
{
    const ms_finding *finding = finding_of(builder, group);
    char *line = finding->stack ? ms_line_text(finding->pool, finding->stack) : NULL;
    json_t *entry =
        ms_entry_add(entries, ms_severity_text(finding->severity), ms_message_at_line(text, line));
    const json_t *listed = json_array_get(json_object_get(builder->report, "groups"), group);
    return ms_json_with(entry,
                        json_pack("{so so sO}", "lead", ms_json_text(line), "group",
                                  ms_json_count(group), "who", json_object_get(listed, "who")));
}

/* Only for a finding whose first chart is a series. The page draws the series itself. */
static void add_sparkline(json_t *entries, const struct ms_result *result)
{
    if (!result->chart_count || result->charts->type != MS_CHART_SERIES)
        return;
    const ms_detail *detail = ms_detail_find(&result->finding, result->charts->key);
    json_t *series = detail->type == MS_DETAIL_JSON ? json_loads(detail->text, 0, NULL) : NULL;
    uint64_t highest;
    char *text = ms_sparkline(json_object_get(series, "points"), &highest);
    json_decref(series);
    if (!text)
        return;
    ms_append(&text, " ", "%s, up to %s", result->charts->title, MS_BYTES(highest));
    json_object_set_new(ms_entry_add(entries, "info", text), "sparkline", json_true());
}

static bool has_entry(const json_t *entries, const char *text)
{
    for (size_t at = 0; at < json_array_size(entries); at++)
        if (strcmp(ms_text_at(json_array_get(entries, at), "text"), text) == 0)
            return true;
    return false;
}

static bool is_fix(const ms_finding *finding)
{
    return finding->severity > MS_INFO && finding->peak_saving_bytes;
}

typedef MS_ARRAY(const struct ms_group *) group_list;

static int most_bytes_first(const void *left, const void *right)
{
    const struct ms_group *a = *(const struct ms_group *const *)left;
    const struct ms_group *b = *(const struct ms_group *const *)right;
    return MS_ORDER(b->worst->finding->bytes, a->worst->finding->bytes) ?: MS_ORDER(a, b);
}

static uint64_t peak_of(const ms_pool *pool)
{
    return pool ? pool->peak_bytes : 0;
}

/* Sorts growth by its size. Returns the fewest bytes that are worth a row. */
static uint64_t sort_growth(const struct ms_builder *builder, group_list *groups, bool minor)
{
    if (!groups->count)
        return 0;
    MS_ARRAY_SORT(*groups, most_bytes_first);
    const ms_finding *largest = groups->items[0]->worst->finding;
    if (!minor)
        return largest->bytes / MIN_GROWTH_DIVISOR;
    uint64_t main_peak = peak_of(builder->main_pool), own_peak = peak_of(largest->pool);
    return (main_peak > own_peak ? main_peak : own_peak) / MIN_HOLDING_DIVISOR;
}

/* A NULL topic stands for the findings that answer no question. Returns how many there are. */
static size_t add_findings(const struct ms_builder *builder, json_t *entries, const char *topic,
                           bool minor)
{
    group_list groups = {0};
    for (size_t at = 0; at < builder->group_count; at++) {
        const struct ms_placed *placed = builder->groups[at].worst;
        if (topic ? placed->topic && placed->minor == minor && !strcmp(placed->topic, topic)
                  : !placed->topic && !is_fix(placed->finding) &&
                        !(placed->result->intended && placed->finding->severity == MS_INFO))
            *MS_ARRAY_PUSH(groups) = &builder->groups[at];
    }
    bool is_growth = topic && !strcmp(topic, MS_TOPIC_GROWTH);
    uint64_t smallest = is_growth ? sort_growth(builder, &groups, minor) : 0;
    size_t shown = 0;
    json_t *last = NULL;
    for (; shown < groups.count && shown < (minor ? 1 : MAX_FINDINGS); shown++) {
        const struct ms_placed *placed = groups.items[shown]->worst;
        const ms_finding *finding = placed->finding;
        if (finding->bytes < smallest)
            break;
        last = add_about_group(builder, entries, (size_t)(groups.items[shown] - builder->groups),
                               finding->message);
        if (finding->remedy && !is_fix(finding) && !has_entry(entries, finding->remedy))
            ms_entry_add(entries, "info", ms_format("%s", finding->remedy));
        /* A sparkline of growth would only repeat that it rises. */
        if (!shown && !minor && !is_growth)
            add_sparkline(entries, placed->result);
    }
    ms_entry_set_more(last, groups.count, shown);
    free(groups.items);
    return groups.count;
}

static const ms_question *question_of(const ms_instance *instance, const char *topic)
{
    const ms_question *question = instance->stage->plugin->questions;
    while (question && question->topic && strcmp(question->topic, topic) != 0)
        question++;
    return question && question->topic ? question : NULL;
}

/* What the analyzers of the topic could not judge. Returns how many notices that makes. */
static size_t add_not_judged(struct ms_builder *builder, json_t *entries, const char *topic)
{
    size_t count = 0;
    for (const ms_instance *at = builder->core->next; at; at = at->next)
        if (question_of(at, topic) && question_of(at, topic) == at->stage->plugin->questions)
            count += ms_notices_add(builder, entries, at->stage->plugin->name);
    return count;
}

/* An all-clear is given only if every analyzer of the question ran, on all of the job. */
static void add_all_clear(const struct ms_builder *builder, json_t *entries, const char *topic)
{
    const ms_instance *absent = NULL;
    const char *verdict = NULL;
    for (const ms_instance *at = builder->core->next; at; at = at->next) {
        const ms_question *question = question_of(at, topic);
        if (question && (at->failed || at->muted))
            absent = at;
        else if (question && !verdict)
            verdict =
                question->all_clear ? ms_intern(builder->core, question->all_clear)->text : NULL;
    }
    if (!builder->traced || (!absent && !verdict))
        return;
    if (absent)
        ms_entry_add(entries, "unknown",
                     ms_format("Not checked: the %s analyzer did not run.", absent->stage->name));
    else if (builder->results.incomplete)
        ms_entry_add(entries, "unknown", ms_format("Cannot tell: the capture is incomplete."));
    else if (ms_notice_find(&builder->results, MS_NOTICE_LATE_START))
        ms_entry_add(entries, "unknown",
                     ms_format("%s during the trace, which starts late.", verdict));
    else
        ms_entry_add(entries, "good", ms_format("%s.", verdict));
}

void ms_answer_topic(struct ms_builder *builder, json_t *entries, const char *topic)
{
    if (add_findings(builder, entries, topic, false))
        return;
    if (!add_not_judged(builder, entries, topic))
        add_all_clear(builder, entries, topic);
    add_findings(builder, entries, topic, true);
}

/* The user expects these answers, so it is said if no plugin gives them. */
static void answer_expected_topic(struct ms_builder *builder, json_t *entries, const char *topic)
{
    size_t before = json_array_size(entries);
    ms_answer_topic(builder, entries, topic);
    if (json_array_size(entries) == before && builder->traced)
        ms_entry_add(entries, "unknown", ms_format("Not checked: no analyzer for this ran."));
}

/* A finding with bytes is a failed request, which does not explain a later kill. */
static bool failure_explains_end(const struct ms_builder *builder, const ms_process *process)
{
    for (size_t at = 0; at < builder->findings.count; at++)
        if (builder->findings.items[at].finding->process == process &&
            !(builder->findings.items[at].finding->bytes && ms_killed_from_outside(process)) &&
            ms_answers_topic(&builder->findings.items[at], MS_TOPIC_FAILURE))
            return true;
    return false;
}

/* The program or a rank failed, or any process was killed from outside. */
static bool ended_badly(const ms_process *process, const ms_process *first)
{
    if (ms_killed_from_outside(process))
        return true;
    return process->pid == first->pid ? ms_process_failed(process)
                                      : ms_worker_failed(process, first);
}

static void add_bad_endings(const struct ms_builder *builder, json_t *entries)
{
    const ms_process *first = ms_processes(builder->core);
    size_t count = 0;
    json_t *last = NULL;
    for (const ms_process *process = first; process; process = process->next) {
        if (!ended_badly(process, first) || failure_explains_end(builder, process) ||
            ++count > MAX_ENDINGS)
            continue;
        char *text = process->rank >= 0           ? ms_format("The process")
                     : process->pid == first->pid ? ms_format("The program")
                                                  : ms_format("Process %u", process->pid);
        char *ending = ms_failed_ending_text(process);
        ms_append(&text, " ", "%s", ending);
        free(ending);
        if (process->step)
            ms_append(&text, " ", "%s", ms_step_text(process, process->step).text);
        ms_append(&text, "", ".");
        last = ms_entry_add(entries, "advice", text);
        if (process->rank >= 0 || process->pid == first->pid)
            ms_entry_set_who(last, builder, process);
    }
    ms_entry_set_more(last, count, MAX_ENDINGS);
}

void ms_answer_failure(struct ms_builder *builder, json_t *entries)
{
    bool found = add_findings(builder, entries, MS_TOPIC_FAILURE, false);
    add_bad_endings(builder, entries);
    if (!found)
        answer_expected_topic(builder, entries, MS_TOPIC_FAILURE);
}

void ms_answer_growth(struct ms_builder *builder, json_t *entries)
{
    answer_expected_topic(builder, entries, MS_TOPIC_GROWTH);
}

static int largest_saving_first(const void *left, const void *right)
{
    const struct ms_group *a = *(const struct ms_group *const *)left;
    const struct ms_group *b = *(const struct ms_group *const *)right;
    return MS_ORDER(b->worst->finding->peak_saving_bytes, a->worst->finding->peak_saving_bytes)
               ?: MS_ORDER(a, b);
}

/* A finding that has its message in another section adds only its remedy here. */
static json_t *add_fix(const struct ms_builder *builder, json_t *entries,
                       const struct ms_group *group)
{
    const ms_finding *finding = group->worst->finding;
    bool shown = group->worst->topic && !ms_answers_topic(group->worst, MS_TOPIC_FIXES);
    char *text = shown && finding->remedy ? NULL : ms_format("%s", finding->message);
    if (finding->remedy)
        ms_append(&text, " ", "%s", finding->remedy);
    json_t *entry = add_about_group(builder, entries, (size_t)(group - builder->groups), text);
    free(text);
    return ms_json_with(entry, json_pack("{ss so}", "tone", "advice", "peak_saving_bytes",
                                         ms_json_count(finding->peak_saving_bytes)));
}

void ms_answer_fixes(struct ms_builder *builder, json_t *entries)
{
    group_list fixes = {0};
    for (size_t at = 0; at < builder->group_count; at++) {
        const ms_finding *finding = finding_of(builder, at);
        if (is_fix(finding) &&
            finding->peak_saving_bytes >= peak_of(finding->pool) / MIN_FIX_DIVISOR)
            *MS_ARRAY_PUSH(fixes) = &builder->groups[at];
    }
    MS_ARRAY_SORT(fixes, largest_saving_first);
    json_t *last = NULL;
    for (size_t at = 0; at < fixes.count && at < MAX_FINDINGS; at++)
        last = add_fix(builder, entries, fixes.items[at]);
    ms_entry_set_more(last, fixes.count, MAX_FINDINGS);
    if (builder->traced && !add_not_judged(builder, entries, MS_TOPIC_FIXES) && !fixes.count)
        ms_entry_add(entries, "unknown",
                     ms_format("No analyzer found a fix worth 1%% of the peak."));
    free(fixes.items);
}

void ms_answer_other(struct ms_builder *builder, json_t *entries)
{
    add_findings(builder, entries, NULL, false);
}
