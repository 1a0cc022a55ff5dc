/* SPDX-License-Identifier: Apache-2.0 */
/* The processes of which only totals are left. */
#include "report/builder.h"

static json_t *pools_json(const struct ms_folded_program *program)
{
    json_t *list = json_array();
    for (size_t at = 0; at < program->pools.count; at++) {
        const struct ms_folded_pool *pool = &program->pools.items[at];
        json_array_append_new(list,
                              json_pack("{ss so so so so so}", "pool", pool->allocator->name->text,
                                        "allocations", ms_json_count(pool->allocations), "frees",
                                        ms_json_count(pool->frees), "unmatched_frees",
                                        ms_json_count(pool->unmatched_frees), "live_bytes",
                                        ms_json_count(pool->live_bytes), "peak_bytes",
                                        ms_json_count(pool->peak_bytes)));
    }
    return list;
}

json_t *ms_folded_json(const struct ms_folds *folds)
{
    json_t *list = json_array();
    for (size_t at = 0; at < folds->programs.count; at++) {
        const struct ms_folded_program *program = &folds->programs.items[at];
        json_array_append_new(list, json_pack("{ss so so so so}", "program", program->name->text,
                                              "processes", ms_json_count(program->processes),
                                              "failed", ms_json_count(program->failed), "findings",
                                              ms_json_count(program->findings), "pools",
                                              pools_json(program)));
    }
    return list;
}

struct ms_folded_sum ms_folded_sum(const struct ms_folds *folds)
{
    struct ms_folded_sum sum = {0};
    for (size_t at = 0; at < folds->programs.count; at++) {
        const struct ms_folded_program *program = &folds->programs.items[at];
        sum.processes += program->processes;
        sum.allocating += program->allocating;
        if (!sum.commonest || program->processes > sum.commonest->processes)
            sum.commonest = program;
        for (size_t pool = 0; pool < program->pools.count; pool++)
            sum.unmatched_frees += program->pools.items[pool].unmatched_frees;
    }
    return sum;
}

void ms_answer_folded(const struct ms_builder *builder, json_t *entries)
{
    struct ms_folded_sum sum = ms_folded_sum(&builder->core->ledger->folds);
    if (sum.commonest)
        ms_entry_add(entries, "unknown",
                     ms_format("Only totals are kept of %s ended process%s (%s of '%s'); see "
                               "`folded` in summary.json.",
                               ms_count_text(sum.processes).text, sum.processes > 1 ? "es" : "",
                               ms_count_text(sum.commonest->processes).text,
                               sum.commonest->name->text));
}
