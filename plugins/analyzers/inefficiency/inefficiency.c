/* SPDX-License-Identifier: Apache-2.0 */
/* The inefficiency analyzer: its options and its findings. */
#include "inefficiency.h"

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
    [IDLE] = {"lie idle for long between uses", "offloading or recomputing them"},
    [UNUSED] = {"are never accessed", "not allocating them"},
};

static void report_group(ms_instance *self, const struct group *group, const ms_pool *pool)
{
    char *place = group->site ? ms_site_text(group->site) : ms_format("at other sites");
    bool scratch = group->scratch_blocks == group->blocks;
    char *effect = group->saving ? ms_format("lower the peak by %s%s", group->site ? "" : "up to ",
                                             ms_bytes_text(group->saving).text)
                                 : ms_format("not lower the peak");
    char *message =
        ms_format("%s blocks %s %s (%s in %" PRIu64 " block%s): %s would %s.",
                  pool->allocator->name->text, place,
                  scratch ? "live within one operator, probably as its scratch space"
                          : wording[group->pattern].fault,
                  ms_bytes_text(group->bytes).text, group->blocks, plural(group->blocks),
                  scratch ? "doing without them" : wording[group->pattern].fix, effect);
    struct details details = {0};
    detail_integer(&details, "peak_saving_bytes", group->saving);
    detail_integer(&details, "peak_bytes", curve_peak(group->fix.curve));
    detail_text(&details, "site", place);
    if (scratch)
        detail_integer(&details, "inside_operator", 1);
    report_with(self,
                (ms_finding){.kind = pattern_names[group->pattern],
                             .severity = group->saving && !scratch ? MS_ADVICE : MS_INFO,
                             .message = message,
                             .pool = pool,
                             .blocks = group->blocks,
                             .bytes = group->bytes,
                             .stack = group->stack},
                &details);
    free(message);
    free(effect);
    free(place);
}

static int by_saving(const void *left, const void *right)
{
    const struct group *a = left;
    const struct group *b = right;
    if (a->saving != b->saving)
        return ORDER(b->saving, a->saving);
    if (a->bytes != b->bytes)
        return ORDER(b->bytes, a->bytes);
    return a->site != b->site ? ORDER(a->site->index, b->site->index)
                              : ORDER(a->pattern, b->pattern);
}

/* What a pool has past its top findings. */
struct remainder {
    int64_t shown;
    struct group groups[PATTERN_COUNT];
};

static void report_ranking(ms_instance *self, const struct inefficiency *state,
                           const struct group *groups, size_t count)
{
    ms_table remainders = {0};
    for (const struct group *group = groups; group < groups + count; group++) {
        const ms_pool *pool = group->site->pool;
        struct remainder *remainder = MS_TABLE_AT(&remainders, pool->index, struct remainder);
        struct group *rest = &remainder->groups[group->pattern];
        if (remainder->shown++ < state->top) {
            report_group(self, group, pool);
            continue;
        }
        if (!rest->blocks)
            *rest = (struct group){group->fix, .pattern = group->pattern, .saving = group->saving};
        rest->blocks += group->blocks;
        rest->bytes += group->bytes;
        rest->scratch_blocks += group->scratch_blocks;
    }
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
            const struct group *rest =
                MS_TABLE_AT(&remainders, pool->index, struct remainder)->groups;
            for (size_t pattern = 0; pattern < PATTERN_COUNT; pattern++)
                if (rest[pattern].blocks)
                    report_group(self, &rest[pattern], pool);
        }
    ms_table_free(&remainders);
}

static bool traced_only_the_heap(ms_instance *self)
{
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (pool->allocator->name != ms_intern(self, "HEAP") &&
                pool->allocator->name != ms_intern(self, "MMAP"))
                return false;
    return true;
}

static void finish_inefficiency(ms_instance *self, void *context)
{
    struct inefficiency *state = context;
    if (!state->accessed) {
        if (state->unasked && traced_only_the_heap(self))
            ms_notice(self, NULL, "inefficiency",
                      "No accesses were captured: --events=alloc,free,launch,access shows those to "
                      "tensors and device blocks, but not to the heap.");
        else if (state->unasked)
            ms_notice(self, NULL, "inefficiency",
                      "No accesses were captured; to see which fixes lower the peak, run with "
                      "--events=alloc,free,launch,access.");
        return;
    }
    if (state->met_kernels)
        ms_notice(self, NULL, "inefficiency",
                  "Blocks that plain or compiled kernels may have used were not judged: the "
                  "arguments of those are not decoded.");
    int error = journal_read(&state->journal, self);
    if (error) {
        ms_fail(self, "cannot use a temporary file (set TMPDIR): %s", strerror(error));
        return;
    }
    ARRAY(struct group) groups = {0};
    size_t cursor = 0;
    for (struct group *group; (group = ms_map_next(&state->groups, &cursor));) {
        group->saving = fix_saving(&group->fix);
        if (watch_of(state, group->site->pool)->accessed)
            *ARRAY_PUSH(groups) = *group;
    }
    ARRAY_SORT(groups, by_saving);
    if (groups.count)
        report_ranking(self, state, groups.items, groups.count);
    free(groups.items);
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
    watch_start(state);
}

static void close_inefficiency(ms_instance *self, void *context)
{
    struct inefficiency *state = context;
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            curve_free(&watch_of(state, pool)->curve);
    watch_close(state);
    journal_free(&state->journal);
    ms_map_free(&state->groups, free);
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
          .role = MS_ANALYZER, .state_size = sizeof(struct inefficiency), .options = options,
          .findings = pattern_names, .open = open_inefficiency, .finish = finish_inefficiency,
          .close = close_inefficiency,
          .questions = (const ms_question[]){{MS_TOPIC_FIXES, pattern_names}, {0}});
