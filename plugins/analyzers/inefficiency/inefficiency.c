/* SPDX-License-Identifier: Apache-2.0 */
/* The inefficiency analyzer: its options and its findings. */
#include "inefficiency.h"

#include <memscope/shards.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const pattern_names[PATTERN_COUNT + 1] = {
    [EARLY] = "early_allocation",
    [LATE] = "late_deallocation",
    [IDLE] = "temporary_idleness",
    [UNUSED] = "unused_allocation",
};

static const struct {
    const char *fault;
    const char *fix;
} wording[PATTERN_COUNT] = {
    [EARLY] = {"are allocated before they are needed", "allocating them at their first use"},
    [LATE] = {"are kept after their last use", "freeing them right after it"},
    [IDLE] = {"are idle for a long time between uses", "offloading or recomputing them"},
    [UNUSED] = {"are never accessed", "not allocating them"},
};

static char *place_of(const struct group *group, const ms_pool *pool)
{
    if (!group->site)
        return ms_format("at other sites");
    if (!group->site->hidden || !group->stack)
        return ms_site_text(group->site);
    char *line = ms_line_text(pool, group->stack), *place = ms_format("at %s", line);
    free(line);
    return place;
}

static char *fault_of(const struct group *group, const char *last_use)
{
    if (group->scratch_blocks == group->blocks)
        return ms_format("live within one operator, probably as its scratch space");
    char *text = ms_format("%s", wording[group->pattern].fault);
    if (last_use)
        ms_append(&text, group->last_uses_differ ? ", the largest " : " ", "%s %s",
                  group->pattern == LATE ? "at" : "after", last_use);
    return text;
}

static void report_group(ms_instance *self, const struct group *group, const ms_pool *pool,
                         uint64_t peak)
{
    char *place = place_of(group, pool);
    char *last_use = group->last_use ? ms_line_text(pool, group->last_use) : NULL;
    char *fault = fault_of(group, last_use);
    const ms_stack *stack = group->stack ?: group->last_use;
    struct tensor_words words = tensor_words_of(self, &group->tensor);
    words.made_by = words.made_by ?: operator_in(self, group->stack);
    char *tensor = tensor_phrase(words);
    bool scratch = group->scratch_blocks == group->blocks;
    char *effect = group->saving ? ms_format("lower the peak by %s%s", group->site ? "" : "up to ",
                                             BYTES(group->saving))
                                 : ms_format("not lower the peak");
    char *message =
        ms_format("%s blocks %s %s (%s in %" PRIu64 " block%s", pool->allocator->name->text, place,
                  fault, BYTES(group->bytes), group->blocks, plural(group->blocks));
    if (tensor)
        ms_append(&message, group->blocks > 1 ? ", such as " : ", ", "%s", tensor);
    ms_append(&message, "", "): %s would %s.",
              scratch ? "doing without them" : wording[group->pattern].fix, effect);
    struct details details = {0};
    detail_integer(&details, "peak_saving_bytes", group->saving);
    detail_integer(&details, "peak_bytes", peak);
    detail_text(&details, "site", place);
    if (last_use)
        detail_text(&details, "last_use", last_use);
    tensor_add_details(words, &details);
    if (scratch)
        detail_integer(&details, "inside_operator", 1);
    report_with(self,
                (ms_finding){.kind = pattern_names[group->pattern],
                             .severity = group->saving && !scratch ? MS_ADVICE : MS_INFO,
                             .message = message,
                             .pool = pool,
                             .blocks = group->blocks,
                             .bytes = group->bytes,
                             .stack = stack,
                             .subject = stack ? NULL : place,
                             .peak_saving_bytes = scratch ? 0 : group->saving},
                &details);
    free(message);
    free(effect);
    free(tensor);
    free(fault);
    free(last_use);
    free(place);
}

static int by_saving(const void *left, const void *right)
{
    const struct group *a = left;
    const struct group *b = right;
    return MS_ORDER(b->saving, a->saving) ?: MS_ORDER(b->bytes, a->bytes) ?:
        MS_ORDER(a->site->index, b->site->index) ?: MS_ORDER(a->pattern, b->pattern);
}

static void report_ranking(struct inefficiency *state, const ms_pool *pool, struct flagged *now,
                           const uint64_t *peaks)
{
    for (size_t at = 0; at < now->groups.count; at++)
        now->groups.items[at].saving = peaks[0] - peaks[at + 1];
    MS_ARRAY_SORT(now->groups, by_saving);
    struct group rests[PATTERN_COUNT] = {0};
    for (size_t at = 0; at < now->groups.count; at++) {
        const struct group *group = &now->groups.items[at];
        if (at < (size_t)state->top) {
            report_group(state->self, group, pool, peaks[0]);
            continue;
        }
        struct group *rest = &rests[group->pattern];
        rest->pattern = group->pattern;
        rest->saving = most(rest->saving, group->saving);
        rest->blocks += group->blocks;
        rest->bytes += group->bytes;
        rest->scratch_blocks += group->scratch_blocks;
    }
    for (size_t pattern = 0; pattern < PATTERN_COUNT; pattern++)
        if (rests[pattern].blocks)
            report_group(state->self, &rests[pattern], pool, peaks[0]);
}

static void report_pool(struct inefficiency *state, const ms_pool *pool)
{
    struct flagged now = flagged_now(state, pool);
    uint64_t *peaks = ms_alloc(now.groups.count + 1, sizeof *peaks);
    int error = journal_peaks(state->self, &POOL_STATE(state, pool)->flagged.journal, &now.journal,
                              peaks, now.groups.count + 1);
    if (error)
        ms_fail(state->self, "cannot use a temporary file (set TMPDIR): %s", strerror(error));
    else
        report_ranking(state, pool, &now, peaks);
    free(peaks);
    flagged_free(&now);
}

/* A job with no tensors and no device needs no word about their accesses. */
static bool traced_only_samples(ms_instance *self)
{
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (!ms_pool_is_approximate(pool))
                return false;
    return true;
}

static bool traced_only_the_heap(ms_instance *self)
{
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (!pool->sampled && pool->allocator->name != ms_intern(self, "HEAP") &&
                pool->allocator->name != ms_intern(self, "MMAP"))
                return false;
    return true;
}

static void report(ms_instance *self, void *context, ms_process *process)
{
    struct inefficiency *state = context;
    if (process) {
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (POOL_STATE(state, pool)->accessed)
                report_pool(state, pool);
    } else if (state->met_kernels) {
        /* The other blocks were judged, so this is no notice about the whole run. */
        ms_notice(self, ms_processes(self), "inefficiency",
                  "Blocks that plain or compiled kernels may have used were not judged: the "
                  "arguments of those are not decoded.");
    } else if (!state->accessed && state->events_before_access && !traced_only_samples(self)) {
        ms_notice(
            self, NULL, "inefficiency", "%s",
            traced_only_the_heap(self)
                ? "No accesses were captured: --events=alloc,free,launch,access shows those to "
                  "tensors and device blocks, but not to the heap."
                : "To find blocks that are unused or kept too long, run the job "
                  "under memscope --events=alloc,free,launch,access.");
    }
}

static void forget(ms_instance *self, void *context, ms_process *process)
{
    (void)self;
    struct inefficiency *state = context;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        flagged_free(&POOL_STATE(state, pool)->flagged);
}

static void transfer(ms_instance *self, void *context, ms_archive *archive)
{
    (void)self;
    struct inefficiency *state = context;
    bool seen[] = {state->met_kernels, state->accessed, state->events_before_access};
    MS_TRANSFER(archive, seen);
    state->met_kernels |= seen[0];
    state->accessed |= seen[1];
    state->events_before_access |= seen[2];
}

static void open_inefficiency(ms_instance *self, void *context)
{
    struct inefficiency *state = context;
    state->self = self;
    state->module_key = ms_intern(self, "module");
    state->own_module = ms_intern(self, "APP");
    for (size_t i = 0; i < state->patterns.count; i++)
        for (size_t pattern = 0; pattern < PATTERN_COUNT; pattern++)
            state->wanted |= (unsigned)!strcmp(state->patterns.items[i], pattern_names[pattern])
                             << pattern;
    ms_table_bind(self, &state->pools, MS_PER_POOL, sizeof(struct pool_state));
    ms_table_bind(self, &state->processes, MS_PER_PROCESS, sizeof(struct process_state));
    ms_table_bind(self, &state->sites, MS_PER_SITE, sizeof(uint8_t));
    ms_table_bind(self, &state->blocks, MS_PER_BLOCK, sizeof(struct block_state));
    ms_table_bind(self, &state->uses, MS_PER_BLOCK, sizeof(struct block_use));
    ms_allow_shards(self, transfer, NULL);
    accesses_open(state);
}

static void close_inefficiency(ms_instance *self, void *context)
{
    struct inefficiency *state = context;
    for (ms_process *process = ms_processes(self); process; process = process->next)
        forget(self, state, process);
    accesses_close(state);
    ms_table_free(&state->pools);
}

static const ms_option options[] = {
    {"idle_ops", MS_OPTION_INTEGER, offsetof(struct inefficiency, idle_ops), "3000",
     "a block is idle if more operators than this lie between two of its accesses", 0, INT64_MAX},
    {"min_bytes", MS_OPTION_BYTES, offsetof(struct inefficiency, min_bytes), "0",
     "smaller blocks are not flagged"},
    {"patterns", MS_OPTION_LIST, offsetof(struct inefficiency, patterns),
     "early_allocation, late_deallocation, temporary_idleness, unused_allocation",
     "the patterns to look for", .choices = pattern_names},
    {"top", MS_OPTION_INTEGER, offsetof(struct inefficiency, top), "100",
     "findings for each pool; one more for each pattern sums up the rest", 1, 1000000},
    {0},
};

MS_PLUGIN(.name = "inefficiency",
          .help = "finds blocks that live longer than needed, and what a fix takes off the peak",
          .role = MS_ANALYZER, .flags = MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct inefficiency), .options = options, .findings = pattern_names,
          .open = open_inefficiency, .close = close_inefficiency, .report = report,
          .forget = forget,
          .questions = (const ms_question[]){{MS_TOPIC_FIXES, pattern_names}, {0}});
