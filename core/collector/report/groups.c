/* SPDX-License-Identifier: Apache-2.0 */
/* Merges the findings that say the same of different processes. */
#include "report/figures.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const ms_detail *ms_detail_of(const ms_finding *finding, const char *key)
{
    for (size_t at = 0; at < finding->detail_count; at++)
        if (strcmp(finding->details[at].key, key) == 0)
            return &finding->details[at];
    return NULL;
}

uint64_t ms_detail_count(const ms_finding *finding, const char *key)
{
    const ms_detail *detail = ms_detail_of(finding, key);
    bool counts = detail && detail->type == MS_DETAIL_INTEGER && detail->integer > 0;
    return counts ? (uint64_t)detail->integer : 0;
}

const char *ms_detail_text(const ms_finding *finding, const char *key)
{
    const ms_detail *detail = ms_detail_of(finding, key);
    return detail && detail->type == MS_DETAIL_TEXT ? detail->text : NULL;
}

bool ms_is_kind(const ms_finding *finding, const char *kind)
{
    return strcmp(finding->kind, kind) == 0;
}

bool ms_is_growing(const ms_finding *finding)
{
    return ms_is_kind(finding, "leak") || ms_is_kind(finding, "growth");
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return ms_scatter(hash ^ hash >> 29) + value;
}

static uint64_t mix_text(uint64_t hash, const char *text, bool with_digits)
{
    for (; text && *text; text++)
        if (with_digits || !(isdigit((unsigned char)*text) || *text == '.'))
            hash = mix(hash, (unsigned char)*text);
    return mix(hash, 0);
}

/* What a finding is about, less the figures and the device's number, which differ by rank. */
static uint64_t subject_of(struct ms_host *host, const ms_finding *finding)
{
    uint64_t hash = mix(mix(0, (uintptr_t)finding->analyzer), (uintptr_t)finding->kind);
    hash = mix(mix(hash, finding->severity), MS_DEVICE_TYPE(finding->device));
    hash = mix(hash, finding->pool ? finding->pool->allocator->index : 0);
    hash = mix_text(hash, ms_detail_text(finding, "cause"), true);
    if (finding->stack)
        return mix(hash, ms_stack_of_site(&host->interned, finding->stack)->index);
    const char *name = ms_detail_text(finding, "owner") ?: ms_detail_text(finding, "site");
    return mix_text(hash, name ? name : finding->message, name != NULL);
}

static uint64_t weight_of(const ms_finding *finding)
{
    return ms_detail_of(finding, "peak_saving_bytes")
               ? ms_detail_count(finding, "peak_saving_bytes")
               : finding->bytes;
}

static void join(struct ms_group *group, const ms_finding *finding, size_t position)
{
    group->uneven |= group->worst && weight_of(finding) != weight_of(group->worst);
    if (!group->worst || weight_of(finding) > weight_of(group->worst)) {
        group->worst = finding;
        group->position = position;
    }
    group->processes =
        ms_grow(group->processes, &group->capacity, group->count + 1, sizeof(void *));
    group->processes[group->count++] = finding->process;
}

/* The last request to fail is the fatal one: a program may have caught the others. */
static uint64_t failed_at(const ms_finding *finding)
{
    return ms_is_kind(finding, "oom") ? (finding->bytes ? finding->time : 1) : 0;
}

static int gravest_first(const void *left, const void *right)
{
    const struct ms_group *a = left;
    const struct ms_group *b = right;
    return MS_ORDER(b->worst->severity, a->worst->severity)
               ?: MS_ORDER(failed_at(b->worst), failed_at(a->worst))
               ?: MS_ORDER(weight_of(b->worst), weight_of(a->worst))
                  ?: MS_ORDER(a->position, b->position);
}

static void merge(struct ms_figures *figures)
{
    struct ms_host *host = figures->host;
    figures->groups = ms_alloc(host->finding_count + 1, sizeof *figures->groups);
    ms_map groups = {0};
    ms_map repeats = {0};
    for (size_t at = 0; at < host->finding_count; at++) {
        const ms_finding *finding = figures->findings[at];
        /* Two findings of one process never merge: its second joins the second of the others. */
        uint64_t subject = subject_of(host, finding);
        uint64_t own = mix(subject, (uintptr_t)finding->process);
        uintptr_t repeat = (uintptr_t)ms_map_get(&repeats, own) + 1;
        ms_map_put(&repeats, own, (void *)repeat);
        struct ms_group *group = ms_map_get(&groups, mix(subject, repeat));
        if (!group) {
            group = &figures->groups[figures->group_count++];
            ms_map_put(&groups, mix(subject, repeat), group);
        }
        join(group, finding, at);
    }
    ms_map_free(&groups, NULL);
    ms_map_free(&repeats, NULL);
    qsort(figures->groups, figures->group_count, sizeof *figures->groups, gravest_first);
}

json_t *ms_groups_json(struct ms_figures *figures)
{
    merge(figures);
    json_t *list = json_array();
    for (size_t at = 0; at < figures->group_count; at++) {
        const struct ms_group *group = &figures->groups[at];
        char *who = ms_who_text(figures, group->processes, group->count);
        if (who && group->uneven && group->worst->process)
            ms_append(&who, ", ", "most in %s", ms_process_text(group->worst->process).text);
        json_array_append_new(
            list, json_pack("{so so so}", "finding", ms_json_count(group->position), "processes",
                            ms_json_count(group->count), "who", ms_json_text(who)));
    }
    return list;
}

json_t *ms_leaks_json(struct ms_figures *figures)
{
    struct ms_tally *tally = &figures->tally;
    ms_tally_clear(tally);
    for (size_t at = 0; at < figures->group_count; at++) {
        const ms_finding *finding = figures->groups[at].worst;
        const ms_stack *stack = finding->stack;
        if (ms_is_growing(finding))
            ms_tally_add(tally, stack ? ms_stack_of_site(&figures->host->interned, stack) : NULL,
                         finding->bytes);
    }
    return json_pack("{so so}", "bytes", ms_json_count(tally->bytes), "calls",
                     ms_tally_calls_json(tally));
}
