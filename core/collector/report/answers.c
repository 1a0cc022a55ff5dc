/* SPDX-License-Identifier: Apache-2.0 */
/* Puts the answers to the user's five questions into words, for the digest and the page alike. */
#include "report/figures.h"

#include <stdlib.h>
#include <string.h>

#define MAX_FINDINGS 5 /* in one answer */
#define MAX_SITES 4
#define MAX_LISTED 4 /* owners or pools in one sentence */

json_t *ms_entry_add(json_t *entries, const char *tone, char *text)
{
    json_t *entry = json_pack("{ss so}", "tone", tone, "text", ms_json_text(text));
    json_array_append_new(entries, entry);
    return entry;
}

static json_t *part(const struct ms_figures *figures, const char *key, size_t position)
{
    return json_array_get(json_object_get(figures->report, key), position);
}

static const ms_finding *finding_of(const struct ms_figures *figures, const json_t *entry)
{
    return figures->groups[ms_count_at(entry, "group")].worst;
}

static struct ms_line line_of(const struct ms_figures *figures, const ms_stack *stack)
{
    return ms_tally_line(&figures->tally, ms_stack_of_site(&figures->host->interned, stack),
                         ms_stack_lead(stack));
}

/* Returns the sentence with its line in it: in place of the lead frame, or else in front. */
static char *with_line(const char *text, const ms_frame *lead, const char *line)
{
    char *frame = ms_frame_text(lead);
    const char *found = strstr(text, frame);
    char *whole =
        found ? ms_format("%.*s%s%s", (int)(found - text), text, line, found + strlen(frame))
              : ms_format("%s: %s", line, text);
    free(frame);
    return whole;
}

static json_t *add_about_group(const struct ms_figures *figures, json_t *entries, size_t at,
                               const char *text)
{
    const ms_finding *finding = figures->groups[at].worst;
    struct ms_line line = finding->stack ? line_of(figures, finding->stack) : (struct ms_line){0};
    char *lead = line.lead ? ms_line_text(&line) : NULL;
    json_t *entry = ms_entry_add(entries, ms_severity_text(finding->severity),
                                 lead ? with_line(text, line.lead, lead) : ms_format("%s", text));
    return ms_json_with(entry, json_pack("{so so sO}", "lead", ms_json_text(lead), "group",
                                         ms_json_count(at), "who",
                                         json_object_get(part(figures, "groups", at), "who")));
}

/* Returns how many it wanted. The last entry says how many of those are left out. */
static size_t add_groups(const struct ms_figures *figures, json_t *entries,
                         bool (*wanted)(const ms_finding *), size_t limit)
{
    size_t count = 0;
    json_t *last = NULL;
    for (size_t at = 0; at < figures->group_count; at++) {
        const ms_finding *finding = figures->groups[at].worst;
        if (wanted(finding) && ++count <= limit)
            last = add_about_group(figures, entries, at, finding->message);
    }
    if (count > limit)
        json_object_set_new(last, "more", ms_json_count(count - limit));
    return count;
}

/* Whether silence means anything: an analyzer that reports this kind has run to the end. */
static bool is_sought(const struct ms_host *host, const char *kind)
{
    for (size_t at = 0; at < host->instance_count; at++) {
        const ms_instance *instance = host->instances[at];
        const char *const *kinds = instance->stage->plugin->findings;
        for (; kinds && *kinds && !instance->failed; kinds++)
            if (strcmp(*kinds, kind) == 0)
                return true;
    }
    return false;
}

static void add_silence(const struct ms_figures *figures, json_t *entries, const char *kind,
                        const char *verdict)
{
    if (!figures->traced)
        return;
    if (!is_sought(figures->host, kind))
        ms_entry_add(entries, "unknown",
                     ms_format("Not checked: the %s analyzer did not run.", kind));
    else if (figures->host->incomplete)
        ms_entry_add(entries, "unknown", ms_format("%s in the part that was captured.", verdict));
    else
        ms_entry_add(entries, "good", ms_format("%s.", verdict));
}

/* ---- Why did it fail? ---- */

static bool is_failure(const ms_finding *finding)
{
    return ms_is_kind(finding, "oom");
}

static const char *remedy_for(const char *cause)
{
    static const char *const remedies[][2] = {
        {"fragmentation", "Try expandable segments, or allocate long-lived blocks first."},
        {"leak", "Release what that line keeps; a smaller batch only delays the failure."},
        {"exhausted", "Shrink what holds the peak: a smaller batch, recomputation or sharding."},
        {"outside_pool", "Shrink or move that holder, or leave it room by capping the pool."},
    };
    for (size_t at = 0; cause && at < MS_COUNT(remedies); at++)
        if (strcmp(cause, remedies[at][0]) == 0)
            return remedies[at][1];
    return NULL;
}

/* The program itself or a rank; a script's other children may fail as they like. */
static void add_bad_ending(const struct ms_figures *figures, json_t *entries)
{
    const ms_process *first = figures->host->first_process;
    for (const ms_process *process = first; process; process = process->next) {
        bool signalled = process->ending == MS_ENDING_SIGNAL;
        bool matters = process->pid == first->pid ||
                       (process->rank >= 0 && !process->forked && process->steps);
        if (!matters || !(signalled || (process->ending == MS_ENDING_EXIT && process->status)))
            continue;
        char *text = ms_format("%s", process->rank < 0 ? "The program" : "The process");
        if (signalled)
            ms_append(&text, " ", "was ended by signal %d (%s)", process->status,
                      strsignal(process->status));
        else
            ms_append(&text, " ", "exited with status %d", process->status);
        if (process->step)
            ms_append(&text, " ", "in step %u", process->step);
        ms_append(&text, "", ".");
        json_object_set_new(ms_entry_add(entries, "advice", text), "who",
                            ms_json_text(ms_who_text(figures, &process, 1)));
        return;
    }
}

static void answer_failure(struct ms_figures *figures, json_t *entries)
{
    if (!add_groups(figures, entries, is_failure, MAX_FINDINGS)) {
        add_bad_ending(figures, entries);
        add_silence(figures, entries, "oom", "No request for memory failed");
        return;
    }
    const ms_finding *fatal = finding_of(figures, json_array_get(entries, 0));
    const char *remedy = remedy_for(ms_detail_text(fatal, "cause"));
    if (remedy)
        json_array_insert_new(entries, 1, json_pack("{ss ss}", "tone", "info", "text", remedy));
}

/* ---- What is growing? ---- */

static bool is_left_over(const ms_finding *finding)
{
    return ms_is_kind(finding, "unfreed") || ms_is_kind(finding, "bounded");
}

static void answer_growth(struct ms_figures *figures, json_t *entries)
{
    if (add_groups(figures, entries, ms_is_growing, MAX_FINDINGS))
        return;
    if (!ms_notices_add(figures, entries, "leak"))
        add_silence(figures, entries, "leak", "Nothing grows steadily");
    add_groups(figures, entries, is_left_over, 1);
}

/* ---- Where is every byte at the peak? ---- */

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
    size_t shown = count == MAX_SITES + 1 ? count : MAX_SITES;
    for (size_t at = 0; at < shown && at < count; at++) {
        const json_t *site = json_array_get(sites, at);
        json_t *entry = add_share(entries, ms_format("%s", ms_text_at(site, "site")),
                                  ms_count_at(site, "bytes"), whole);
        json_object_set(entry, "lead", json_object_get(site, "site"));
        rest -= ms_count_at(site, "bytes");
    }
    if (count > shown)
        add_share(entries, ms_format("%s other sites", ms_count_text(count - shown).text), rest,
                  whole);
}

static void add_owners(json_t *entries, const json_t *sheet)
{
    const json_t *rows = json_object_get(sheet, "owners");
    uint64_t whole = ms_count_at(sheet, "bytes");
    uint64_t rest = whole;
    if (json_array_size(rows) < 2)
        return;
    char *list = NULL;
    for (size_t at = 0; at < json_array_size(rows) && at < MAX_LISTED; at++) {
        const json_t *row = json_array_get(rows, at);
        ms_append(&list, ", ", "%s %s", ms_text_at(row, "owner"),
                  MS_BYTES(ms_count_at(row, "bytes")));
        rest -= ms_count_at(row, "bytes");
    }
    if (rest)
        ms_append(&list, ", ", "others %s", MS_BYTES(rest));
    ms_entry_add(
        entries, "info",
        ms_format("All %s of %s: %s.", MS_BYTES(whole), ms_text_at(sheet, "device"), list));
    free(list);
}

static void add_other_pools(const struct ms_figures *figures, json_t *entries)
{
    const ms_pool *listed[MAX_LISTED + 1] = {figures->main_pool};
    size_t count = 1;
    char *list = NULL;
    for (size_t at = 0; at < figures->pool_count && count < MS_COUNT(listed); at++) {
        const ms_pool *pool = figures->pools[at];
        size_t like = 0;
        while (like < count && !ms_pools_alike(listed[like], pool))
            like++;
        if (like < count)
            continue;
        listed[count++] = pool;
        ms_append(&list, ", ", "%s %s", pool->allocator->name->text, MS_BYTES(pool->peak_bytes));
        if (pool->device != MS_CPU &&
            MS_DEVICE_TYPE(pool->device) == MS_DEVICE_TYPE(listed[0]->device) &&
            pool->allocator->level == MS_LEVEL_SYSTEM &&
            listed[0]->allocator->level == MS_LEVEL_POOL)
            ms_append(&list, " ", "(%s lies in it)", listed[0]->allocator->name->text);
    }
    if (list)
        ms_entry_add(entries, "info", ms_format("Peaks of other pools: %s.", list));
    free(list);
}

static void answer_peak(struct ms_figures *figures, json_t *entries)
{
    const ms_pool *pool = figures->main_pool;
    if (!pool)
        return;
    char *text =
        ms_format("%s%s%s peaked at %s", pool->allocator->name->text, pool->device ? " on " : "",
                  ms_device_text(pool->device).text, MS_BYTES(pool->peak_bytes));
    if (pool->peak_step)
        ms_append(&text, " ", "in step %u", pool->peak_step);
    if (pool->peak_reserved_bytes > pool->peak_bytes)
        ms_append(&text, " ", "and reserved up to %s", MS_BYTES(pool->peak_reserved_bytes));
    ms_append(&text, "", ".");
    const ms_process *process = pool->process;
    json_object_set_new(ms_entry_add(entries, "info", text), "who",
                        ms_json_text(ms_who_text(figures, &process, 1)));
    add_sites(entries, part(figures, "peaks", 0));
    add_owners(entries, part(figures, "owners", 0));
    add_other_pools(figures, entries);
}

/* ---- Which rank differs? ---- */

static void add_difference(json_t *entries, const json_t *comparison)
{
    const json_t *odd = json_object_get(comparison, "differs");
    uint64_t median = ms_count_at(comparison, "median_bytes");
    uint64_t peak = ms_count_at(odd, "peak_bytes");
    const char *site = ms_text_at(odd, "site");
    char *text = ms_format(
        "In %s, %s peaks %s %s the median of %s: it holds %s %s %s %s.",
        ms_text_at(comparison, "pool"), ms_text_at(odd, "name"),
        MS_BYTES(peak > median ? peak - median : median - peak), peak > median ? "above" : "below",
        MS_BYTES(median), MS_BYTES(ms_count_at(odd, "site_bytes")), peak > median ? "more" : "less",
        strncmp(site, "blocks ", strlen("blocks ")) ? "at" : "in", site);
    json_object_set_new(ms_entry_add(entries, "advice", text), "lead", json_string(site));
}

static void answer_ranks(struct ms_figures *figures, json_t *entries)
{
    const json_t *comparison;
    for (size_t at = 0; (comparison = part(figures, "ranks", at)); at++)
        if (json_is_object(json_object_get(comparison, "differs")))
            add_difference(entries, comparison);
    if (json_array_size(entries) || !figures->traced)
        return;
    if ((comparison = part(figures, "ranks", 0)))
        ms_entry_add(entries, "good",
                     ms_format("None of the %s %ss differs: %s peaks at about %s in each.",
                               ms_count_text(ms_count_at(comparison, "count")).text,
                               ms_text_at(comparison, "unit"), ms_text_at(comparison, "pool"),
                               MS_BYTES(ms_count_at(comparison, "median_bytes"))));
    else
        ms_entry_add(entries, "unknown", ms_format("There is no second rank to compare with."));
}

/* ---- Which fixes take the most off the peak? ---- */

static bool is_saving(const ms_finding *finding)
{
    return finding->severity > MS_INFO && ms_detail_count(finding, "peak_saving_bytes");
}

static bool is_worth_fixing(const ms_finding *finding)
{
    uint64_t peak = finding->pool ? finding->pool->peak_bytes : 0;
    return is_saving(finding) && ms_detail_count(finding, "peak_saving_bytes") >= peak / 100;
}

/* No more can come off the peak than the leak's line held then. */
static void add_leak_fix(struct ms_figures *figures, json_t *entries, size_t at)
{
    const ms_finding *leak = figures->groups[at].worst;
    struct ms_line line = line_of(figures, leak->stack);
    ms_tally_peak(&figures->tally, leak->pool);
    uint64_t held = ms_tally_bytes(&figures->tally, line.key);
    uint64_t saving = held < leak->bytes ? held : leak->bytes;
    for (size_t other = 0; other < json_array_size(entries); other++) {
        const ms_finding *fix = finding_of(figures, json_array_get(entries, other));
        if (fix->stack == leak->stack && ms_detail_count(fix, "peak_saving_bytes") >= saving)
            return;
    }
    if (!saving)
        return;
    char *place = ms_frame_text(line.lead);
    char *text = ms_format("Ending the leak at %s would lower the peak by up to %s.", place,
                           MS_BYTES(saving));
    ms_json_with(
        add_about_group(figures, entries, at, text),
        json_pack("{ss so}", "tone", "advice", "peak_saving_bytes", ms_json_count(saving)));
    free(text);
    free(place);
}

static void sort_by_saving(json_t *entries)
{
    for (size_t next = 1; next < json_array_size(entries); next++) {
        json_t *entry = json_array_get(entries, next);
        size_t at = next;
        while (at && ms_count_at(json_array_get(entries, at - 1), "peak_saving_bytes") <
                         ms_count_at(entry, "peak_saving_bytes"))
            at--;
        json_array_insert(entries, at, entry);
        json_array_remove(entries, next + 1);
    }
}

static void answer_fixes(struct ms_figures *figures, json_t *entries)
{
    add_groups(figures, entries, is_worth_fixing, MAX_FINDINGS);
    for (size_t at = 0; at < json_array_size(entries); at++) {
        json_t *entry = json_array_get(entries, at);
        const ms_finding *finding = finding_of(figures, entry);
        json_object_set_new(entry, "peak_saving_bytes",
                            ms_json_count(ms_detail_count(finding, "peak_saving_bytes")));
    }
    for (size_t at = 0, leaks = 0; at < figures->group_count && leaks < MAX_LISTED; at++) {
        const ms_finding *finding = figures->groups[at].worst;
        if (ms_is_kind(finding, "leak") && finding->stack && finding->pool) {
            add_leak_fix(figures, entries, at);
            leaks++;
        }
    }
    sort_by_saving(entries);
    if (figures->traced && !ms_notices_add(figures, entries, "inefficiency") &&
        !json_array_size(entries))
        ms_entry_add(entries, "unknown",
                     ms_format("No analyzer found a fix worth 1%% of the peak."));
}

/* ---- The whole ---- */

static bool is_unanswered(const ms_finding *finding)
{
    return !is_failure(finding) && !ms_is_growing(finding) && !is_left_over(finding) &&
           !ms_is_kind(finding, "owner") && !is_saving(finding) &&
           (finding->severity > MS_INFO || !ms_detail_of(finding, "peak_saving_bytes"));
}

static void answer_other(struct ms_figures *figures, json_t *entries)
{
    add_groups(figures, entries, is_unanswered, MAX_FINDINGS);
}

json_t *ms_answers_json(struct ms_figures *figures)
{
    static const struct {
        const char *topic;
        const char *label;
        const char *question;
        void (*answer)(struct ms_figures *figures, json_t *entries);
    } questions[] = {
        {"untraced", "No data", "Why is there nothing to show?", ms_answer_untraced},
        {"failure", "Failure", "Why did it fail?", answer_failure},
        {"growth", "Growth", "What is growing?", answer_growth},
        {"peak", "Peak", "What holds the peak?", answer_peak},
        {"ranks", "Ranks", "Which rank differs?", answer_ranks},
        {"fixes", "Fixes", "What lowers the peak?", answer_fixes},
        {"other", "Also", "What else was found?", answer_other},
        {"unseen", "Not seen", "What was not seen?", ms_answer_unseen},
    };
    json_t *answers = json_array();
    for (size_t at = 0; at < MS_COUNT(questions); at++) {
        json_t *entries = json_array();
        questions[at].answer(figures, entries);
        json_array_append_new(answers, json_pack("{ss ss ss so}", "topic", questions[at].topic,
                                                 "label", questions[at].label, "question",
                                                 questions[at].question, "entries", entries));
    }
    return answers;
}

json_t *ms_title_json(const struct ms_figures *figures)
{
    const ms_process *program = figures->host->first_process;
    uint32_t steps = 0;
    for (const ms_process *process = program; process; process = process->next) {
        /* A launcher that only called exec is not the program. */
        if (program->ending == MS_ENDING_EXEC && !program->pools && process->pid == program->pid)
            program = process;
        steps = process->steps > steps ? process->steps : steps;
    }
    char *facts = NULL;
    if (figures->rank_count > 1)
        ms_append(&facts, ", ", "%s ranks", ms_count_text(figures->rank_count).text);
    if (figures->process_count > 1 && figures->process_count > figures->rank_count)
        ms_append(&facts, ", ", "%s processes", ms_count_text(figures->process_count).text);
    if (steps)
        ms_append(&facts, ", ", "%s step%s", ms_count_text(steps).text, ms_plural(steps));
    uint64_t events = figures->host->event_count;
    ms_append(&facts, ", ", "%s event%s", ms_count_text(events).text, ms_plural(events));
    const char *command = program ? program->command->text : "";
    ms_list inputs = figures->host->inputs;
    if (!*command && inputs.count)
        command = ms_intern(&figures->host->core, inputs.items[0])->text;
    return json_pack("{ss so}", "command", command, "facts", ms_json_text(facts));
}
