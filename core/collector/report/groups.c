/* SPDX-License-Identifier: Apache-2.0 */
/* Sorts the findings under their questions, and merges those that say the same of several
 * processes. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

static bool lists(const char *const *kinds, const char *kind)
{
    while (kinds && *kinds && strcmp(*kinds, kind) != 0)
        kinds++;
    return kinds && *kinds;
}

const ms_question *ms_question_of_kind(const ms_instance *core, const char *kind)
{
    for (const ms_instance *at = core->next; at; at = at->next)
        for (const ms_question *question = at->stage->plugin->questions;
             question && question->topic; question++)
            if (lists(question->kinds, kind) || lists(question->minor_kinds, kind))
                return question;
    return NULL;
}

static struct ms_placed place(const struct ms_builder *builder, const struct ms_result *result)
{
    const char *kind = result->finding.kind;
    const ms_question *question =
        result->intended ? NULL : ms_question_of_kind(builder->core, kind);
    return (struct ms_placed){result, &result->finding, question ? question->topic : NULL,
                              question && !lists(question->kinds, kind)};
}

/* Within a severity, analyzers rank their own findings. */
void ms_findings_place(struct ms_builder *builder)
{
    for (int severity = MS_PROBLEM; severity >= MS_INFO; severity--)
        for (size_t at = 0; at < builder->results.findings.count; at++)
            if ((int)builder->results.findings.items[at]->finding.severity == severity)
                *MS_ARRAY_PUSH(builder->findings) =
                    place(builder, builder->results.findings.items[at]);
}

bool ms_answers_topic(const struct ms_placed *placed, const char *topic)
{
    return placed->topic && !placed->minor && strcmp(placed->topic, topic) == 0;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return ms_scatter(hash ^ hash >> 29) + value;
}

static const ms_stack *site_stack(const struct ms_builder *builder, const ms_finding *finding)
{
    return finding->stack ? ms_stack_of_site(&builder->core->ledger->interned, finding->stack)
                          : NULL;
}

/* What a finding is about, less the figures and the device's number, which differ by rank. */
static uint64_t group_key(const struct ms_builder *builder, const ms_finding *finding)
{
    uint64_t hash = mix(mix(0, (uintptr_t)finding->analyzer), (uintptr_t)finding->kind);
    hash = mix(mix(hash, finding->severity), MS_DEVICE_TYPE(finding->device));
    hash = mix(hash, finding->pool ? finding->pool->allocator->index : 0);
    const char *message = finding->stack ? "" : finding->message;
    hash = ms_hash_text(finding->subject ?: message, hash);
    return mix(hash, (uintptr_t)site_stack(builder, finding));
}

static uint64_t weight_of(const struct ms_placed *placed)
{
    uint64_t saving = placed->finding->peak_saving_bytes;
    return ms_answers_topic(placed, MS_TOPIC_FIXES) || (saving && !placed->topic)
               ? saving
               : placed->finding->bytes;
}

/* The last request to fail is the fatal one: a program may have caught the others. */
static uint64_t failed_at(const struct ms_placed *placed)
{
    if (!ms_answers_topic(placed, MS_TOPIC_FAILURE))
        return 0;
    return placed->finding->bytes ? placed->finding->time : 1;
}

static int most_severe_first(const void *left, const void *right)
{
    const struct ms_placed *a = ((const struct ms_group *)left)->worst;
    const struct ms_placed *b = ((const struct ms_group *)right)->worst;
    return MS_ORDER(b->finding->severity, a->finding->severity)
               ?: MS_ORDER(failed_at(b), failed_at(a))
               ?: MS_ORDER(weight_of(b), weight_of(a)) ?: MS_ORDER(a, b);
}

static void merge(struct ms_builder *builder)
{
    builder->groups = ms_alloc(builder->findings.count, sizeof *builder->groups);
    ms_map groups = {0};
    ms_map repeats = {0};
    for (size_t at = 0; at < builder->findings.count; at++) {
        const struct ms_placed *placed = &builder->findings.items[at];
        /* Two findings of one process never merge: its second joins the second of the others. */
        uint64_t key = group_key(builder, placed->finding);
        uint64_t own = mix(key, (uintptr_t)placed->finding->process);
        uintptr_t repeat = (uintptr_t)ms_map_get(&repeats, own) + 1;
        ms_map_put(&repeats, own, (void *)repeat);
        struct ms_group *group = ms_map_get(&groups, mix(key, repeat));
        if (!group) {
            group = &builder->groups[builder->group_count++];
            group->worst = placed;
            ms_map_put(&groups, mix(key, repeat), group);
        }
        group->uneven |= weight_of(placed) != weight_of(group->worst);
        group->worst = weight_of(placed) > weight_of(group->worst) ? placed : group->worst;
        *MS_ARRAY_PUSH(group->processes) = placed->finding->process;
    }
    ms_map_free(&groups, NULL);
    ms_map_free(&repeats, NULL);
    qsort(builder->groups, builder->group_count, sizeof *builder->groups, most_severe_first);
}

/* As runs of neighbours, each its first and last rank. */
static json_t *ranks_json(const struct ms_group *group)
{
    ms_map left = {0};
    for (size_t at = 0; at < group->processes.count; at++) {
        const ms_process *process = group->processes.items[at];
        if (process && process->rank >= 0)
            ms_map_put(&left, (uint64_t)process->rank, process);
    }
    json_t *runs = json_array();
    for (size_t at = 0; left.count; at++) {
        const ms_process *process = group->processes.items[at];
        if (!process || !ms_map_remove(&left, (uint64_t)process->rank))
            continue;
        json_int_t first = process->rank, last = process->rank;
        while (ms_map_remove(&left, (uint64_t)(first - 1)))
            first--;
        while (ms_map_remove(&left, (uint64_t)(last + 1)))
            last++;
        json_array_append_new(runs, json_pack("[II]", first, last));
    }
    ms_map_free(&left, NULL);
    return runs;
}

json_t *ms_groups_json(struct ms_builder *builder)
{
    merge(builder);
    json_t *list = json_array();
    for (size_t at = 0; at < builder->group_count; at++) {
        const struct ms_group *group = &builder->groups[at];
        const ms_process *worst = group->worst->finding->process;
        char *who = ms_who_text(builder, group->processes.items, group->processes.count);
        if (who && group->uneven && worst)
            ms_append(&who, ", ", "most in %s", ms_process_text(worst).text);
        json_array_append_new(
            list, json_pack("{so so so so}", "finding",
                            ms_json_count((size_t)(group->worst - builder->findings.items)),
                            "processes", ms_json_count(group->processes.count), "who",
                            ms_json_text(who), "ranks", ranks_json(group)));
    }
    return list;
}

json_t *ms_leaks_json(const struct ms_builder *builder)
{
    struct ms_call_tree tree = {0};
    for (size_t at = 0; at < builder->group_count; at++) {
        const ms_finding *finding = builder->groups[at].worst->finding;
        if (ms_answers_topic(builder->groups[at].worst, MS_TOPIC_GROWTH))
            ms_call_tree_add(&tree, site_stack(builder, finding), finding->bytes);
    }
    return json_pack("{so so}", "bytes", ms_json_count(tree.bytes), "calls",
                     ms_call_tree_json(&tree));
}
