/* SPDX-License-Identifier: Apache-2.0 */
/* Which pools matter, and what each held at its peak. */
#include "report/figures.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PEAKS 256
#define MAX_PEAK_BYTES (1 << 20) /* of JSON */
#define MAX_CALL_TREES 16
#define MAX_LINES 12
#define MAX_DEVICES 64
#define MAX_OWNERS 100

static int highest_first(const void *left, const void *right)
{
    const ms_pool *a = *(const ms_pool *const *)left;
    const ms_pool *b = *(const ms_pool *const *)right;
    return MS_ORDER(b->peak_bytes, a->peak_bytes)
               ?: MS_ORDER(a->process->rank, b->process->rank) ?: MS_ORDER(a->index, b->index);
}

void ms_pools_survey(struct ms_figures *figures)
{
    figures->pools = ms_alloc(figures->host->pool_count + 1, sizeof(void *));
    ms_map ranks = {0};
    for (const ms_process *process = figures->host->first_process; process;
         process = process->next) {
        size_t before = figures->pool_count;
        for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
            if (pool->allocations)
                figures->pools[figures->pool_count++] = pool;
            for (const ms_site *site = pool->sites; site && !figures->traced; site = site->next)
                figures->traced = !site->hidden;
        }
        figures->process_count += figures->pool_count > before;
        if (figures->pool_count > before && process->rank >= 0)
            ms_map_put(&ranks, (uint64_t)process->rank, process);
    }
    figures->rank_count = ranks.count;
    ms_map_free(&ranks, NULL);
    qsort(figures->pools, figures->pool_count, sizeof(void *), highest_first);
}

bool ms_pools_alike(const ms_pool *a, const ms_pool *b)
{
    return a->allocator == b->allocator && MS_DEVICE_TYPE(a->device) == MS_DEVICE_TYPE(b->device);
}

/* Tensors say more than the segments that they lie in, unless most bytes are elsewhere. */
const ms_pool *ms_leading_pool(const struct ms_figures *figures, uint32_t device_type)
{
    const ms_pool *highest[MS_LEVEL_FOREIGN + 1] = {0};
    for (size_t at = figures->pool_count; at--;)
        if (MS_DEVICE_TYPE(figures->pools[at]->device) == device_type)
            highest[figures->pools[at]->allocator->level] = figures->pools[at];
    const ms_pool *system = highest[MS_LEVEL_SYSTEM];
    const ms_pool *carved = highest[MS_LEVEL_POOL];
    if (carved && (!system || carved->peak_bytes >= system->peak_bytes / 4 ||
                   carved->peak_reserved_bytes >= system->peak_bytes / 2))
        return carved;
    return system ?: highest[MS_LEVEL_NESTED] ?: highest[MS_LEVEL_FOREIGN];
}

const ms_pool *ms_main_pool(const struct ms_figures *figures)
{
    for (size_t at = 0; at < figures->group_count; at++) {
        const ms_finding *finding = figures->groups[at].worst;
        if (ms_is_kind(finding, "oom") && finding->pool && finding->pool->allocations)
            return finding->pool;
    }
    for (size_t at = 0; at < figures->pool_count; at++)
        if (MS_DEVICE_TYPE(figures->pools[at]->device) > MS_DEVICE_CPU)
            return ms_leading_pool(figures, MS_DEVICE_TYPE(figures->pools[at]->device));
    return ms_leading_pool(figures, MS_DEVICE_CPU) ?: ms_leading_pool(figures, MS_DEVICE_NONE);
}

/* The first word of its command, less the folder. */
static json_t *program_json(const ms_process *process)
{
    const char *command = process->command->text;
    size_t length = strcspn(command, " ");
    const char *slash = memrchr(command, '/', length);
    const char *name = slash ? slash + 1 : command;
    return json_stringn(name, length - (size_t)(name - command));
}

static json_t *peak_json(struct ms_tally *tally, const ms_pool *pool, bool with_calls)
{
    ms_tally_peak(tally, pool);
    json_t *sites = json_array();
    uint64_t other = pool->peak_bytes;
    uint64_t stackless = 0;
    for (size_t at = 0; at < tally->line_count; at++) {
        const struct ms_line *line = &tally->lines[at];
        stackless += line->lead || line->site->hidden ? 0 : line->bytes;
        if (at >= MAX_LINES)
            continue;
        other -= line->bytes;
        json_array_append_new(sites, json_pack("{so so}", "site", ms_json_text(ms_line_text(line)),
                                               "bytes", ms_json_count(line->bytes)));
    }
    return ms_json_with(
        ms_json_with(ms_about_pool(pool),
                     json_pack("{so}", "program", program_json(pool->process))),
        json_pack("{so so so so so so so so*}", "bytes", ms_json_count(pool->peak_bytes), "step",
                  ms_json_count(pool->peak_step), "reserved_bytes",
                  ms_json_count(pool->peak_reserved_bytes), "stackless_bytes",
                  ms_json_count(stackless), "other_bytes", ms_json_count(other), "other_sites",
                  ms_json_count(tally->line_count - json_array_size(sites)), "sites", sites,
                  "calls", with_calls ? ms_tally_calls_json(tally) : NULL));
}

struct choice {
    const ms_pool *pools[MAX_PEAKS];
    size_t count;
};

static void choose(struct choice *choice, const ms_pool *pool, bool unless_alike)
{
    if (!pool || choice->count == MAX_PEAKS)
        return;
    for (size_t at = 0; at < choice->count; at++)
        if (choice->pools[at] == pool || (unless_alike && ms_pools_alike(choice->pools[at], pool)))
            return;
    choice->pools[choice->count++] = pool;
}

json_t *ms_peaks_json(struct ms_figures *figures)
{
    struct choice choice = {0};
    choose(&choice, figures->main_pool, false);
    choose(&choice, figures->odd_pool, false);
    for (size_t at = 0; at < figures->pool_count; at++)
        choose(&choice, figures->pools[at], true);
    for (size_t at = 0; at < figures->pool_count; at++)
        choose(&choice, figures->pools[at], false);
    json_t *list = json_array();
    for (size_t at = 0, size = 0; at < choice.count && size < MAX_PEAK_BYTES; at++) {
        bool with_calls = at < MAX_CALL_TREES && size < MAX_PEAK_BYTES / 2;
        json_t *peak = peak_json(&figures->tally, choice.pools[at], with_calls);
        size += json_dumpb(peak, NULL, 0, JSON_COMPACT);
        json_array_append_new(list, peak);
    }
    return list;
}

static uint64_t device_key(const ms_process *process, ms_device device)
{
    return (uint64_t)process->index << 32 | device;
}

static void open_sheet(ms_map *sheets, json_t *list, const ms_pool *pool)
{
    uint64_t key = device_key(pool->process, pool->device);
    if (sheets->count == MAX_DEVICES || ms_map_get(sheets, key))
        return;
    json_t *sheet = json_pack("{sI ss si s[]}", "process", (json_int_t)pool->process->index,
                              "device", ms_device_text(pool->device).text, "bytes", 0, "owners");
    json_array_append_new(list, sheet);
    ms_map_put(sheets, key, sheet);
}

static void add_bytes(json_t *object, uint64_t bytes)
{
    json_object_set_new(object, "bytes", ms_json_count(ms_count_at(object, "bytes") + bytes));
}

static void add_owner(json_t *sheet, const char *owner, uint64_t bytes)
{
    json_t *rows = json_object_get(sheet, "owners");
    size_t count = json_array_size(rows);
    if (count <= MAX_OWNERS)
        json_array_append_new(rows,
                              json_pack("{ss}", "owner", count < MAX_OWNERS ? owner : "other"));
    add_bytes(json_array_get(rows, json_array_size(rows) - 1), bytes);
    add_bytes(sheet, bytes);
}

json_t *ms_owners_json(const struct ms_figures *figures)
{
    json_t *list = json_array();
    ms_map sheets = {0};
    if (figures->main_pool)
        open_sheet(&sheets, list, figures->main_pool);
    for (size_t at = 0; at < figures->pool_count; at++)
        open_sheet(&sheets, list, figures->pools[at]);
    for (size_t at = 0; at < figures->host->finding_count; at++) {
        const ms_finding *finding = figures->findings[at];
        if (!ms_is_kind(finding, "owner") || !finding->process || !finding->bytes)
            continue;
        json_t *sheet = ms_map_get(&sheets, device_key(finding->process, finding->device));
        const char *owner = ms_detail_text(finding, "owner");
        if (sheet && owner)
            add_owner(sheet, owner, finding->bytes);
    }
    ms_map_free(&sheets, NULL);
    return list;
}
