/* SPDX-License-Identifier: Apache-2.0 */
/* Which pools matter, and what each held at its peak. */
#include "report/builder.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PEAKS 256
#define MAX_PEAK_BYTES (1 << 20) /* of JSON */
#define MAX_CALL_TREES 16
#define MAX_LINES 12
#define MAX_DEVICES 64
#define MAX_OWNERS 100

bool ms_traced_any_memory(ms_instance *core)
{
    for (const ms_process *process = ms_processes(core); process; process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            for (const ms_site *site = pool->sites; site; site = site->next)
                if (!site->hidden)
                    return true;
    return false;
}

void ms_pools_survey(struct ms_builder *builder)
{
    builder->traced = ms_traced_any_memory(builder->core);
    builder->pools = ms_alloc(builder->core->ledger->counts.pools, sizeof(void *));
    builder->process_count = ms_folded_sum(&builder->core->ledger->folds).allocating;
    ms_map ranks = {0};
    for (const ms_process *process = ms_processes(builder->core); process;
         process = process->next) {
        size_t before = builder->pool_count;
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            if (pool->allocations)
                builder->pools[builder->pool_count++] = pool;
        builder->process_count += builder->pool_count > before;
        if (builder->pool_count > before && process->rank >= 0)
            ms_map_put(&ranks, (uint64_t)process->rank, process);
    }
    builder->rank_count = ranks.count;
    ms_map_free(&ranks, NULL);
    qsort(builder->pools, builder->pool_count, sizeof(void *), ms_pools_highest_first);
}

bool ms_pools_alike(const ms_pool *a, const ms_pool *b)
{
    return a->allocator == b->allocator && MS_DEVICE_TYPE(a->device) == MS_DEVICE_TYPE(b->device);
}

const ms_pool *ms_reported_pool(const struct ms_builder *builder)
{
    for (size_t at = 0; at < builder->group_count; at++) {
        const ms_finding *finding = builder->groups[at].worst->finding;
        if (ms_answers_topic(builder->groups[at].worst, MS_TOPIC_FAILURE) && finding->bytes &&
            finding->pool && finding->pool->allocations)
            return finding->pool;
    }
    return ms_main_pool(builder->core, NULL, 0);
}

static json_t *calls_json(const struct ms_builder *builder, const ms_pool *pool)
{
    struct ms_call_tree tree = {0};
    for (const ms_site *site = pool->sites; site; site = site->next) {
        ms_heartbeat_tick(ms_host_heartbeat(builder->core->host));
        ms_call_tree_add(&tree, site->stack, ms_site_peak_bytes(site));
    }
    return ms_call_tree_json(&tree);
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

json_t *ms_lines_json(const struct ms_peak_lines *all, uint64_t bytes)
{
    json_t *sites = json_array();
    uint64_t other = bytes;
    uint64_t stackless = 0;
    for (size_t at = 0; at < all->lines.count; at++) {
        const struct ms_line *line = &all->lines.items[at];
        stackless += line->lead || line->site->hidden ? 0 : line->bytes;
        if (at >= MAX_LINES)
            continue;
        other -= line->bytes;
        json_array_append_new(sites, json_pack("{so so}", "site", ms_json_text(ms_line_name(line)),
                                               "bytes", ms_json_count(line->bytes)));
    }
    return json_pack("{so so so so so}", "bytes", ms_json_count(bytes), "stackless_bytes",
                     ms_json_count(stackless), "other_bytes", ms_json_count(other), "other_sites",
                     ms_json_count(all->lines.count - json_array_size(sites)), "sites", sites);
}

static json_t *peak_json(const struct ms_builder *builder, const ms_pool *pool, bool with_calls)
{
    json_t *peak = ms_json_with(ms_about_pool(pool),
                                json_pack("{so so so}", "program", program_json(pool->process),
                                          "step", ms_json_count(pool->peak_step), "reserved_bytes",
                                          ms_json_count(pool->peak_reserved_bytes)));
    ms_json_with(peak, ms_lines_json(ms_peak_lines(pool), pool->peak_bytes));
    if (with_calls)
        json_object_set_new(peak, "calls", calls_json(builder, pool));
    return peak;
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

json_t *ms_peaks_json(const struct ms_builder *builder)
{
    struct choice choice = {0};
    choose(&choice, builder->main_pool, false);
    choose(&choice, builder->outlier_pool, false);
    for (size_t at = 0; at < builder->pool_count; at++)
        choose(&choice, builder->pools[at], true);
    for (size_t at = 0; at < builder->pool_count; at++)
        choose(&choice, builder->pools[at], false);
    json_t *list = json_array();
    for (size_t at = 0, size = 0; at < choice.count && size < MAX_PEAK_BYTES; at++) {
        bool with_calls = at < MAX_CALL_TREES && size < MAX_PEAK_BYTES / 2;
        json_t *peak = peak_json(builder, choice.pools[at], with_calls);
        size += json_dumpb(peak, NULL, 0, JSON_COMPACT);
        json_array_append_new(list, peak);
    }
    return list;
}

static uint64_t device_key(const ms_process *process, ms_device device)
{
    return (uint64_t)process->index << 32 | device;
}

static void add_device(ms_map *devices, json_t *list, const ms_pool *pool)
{
    uint64_t key = device_key(pool->process, pool->device);
    if (devices->count == MAX_DEVICES || ms_map_get(devices, key))
        return;
    json_t *breakdown =
        json_pack("{sI ss si s[]}", "process", (json_int_t)pool->process->position, "device",
                  ms_device_text(pool->device).text, "bytes", 0, "owners");
    json_array_append_new(list, breakdown);
    ms_map_put(devices, key, breakdown);
}

static void add_bytes(json_t *object, uint64_t bytes)
{
    json_object_set_new(object, "bytes", ms_json_count(ms_count_at(object, "bytes") + bytes));
}

static void add_owner(json_t *breakdown, const char *owner, uint64_t bytes)
{
    json_t *rows = json_object_get(breakdown, "owners");
    size_t count = json_array_size(rows);
    if (count <= MAX_OWNERS)
        json_array_append_new(rows,
                              json_pack("{ss}", "owner", count < MAX_OWNERS ? owner : "other"));
    add_bytes(json_array_get(rows, json_array_size(rows) - 1), bytes);
    add_bytes(breakdown, bytes);
}

json_t *ms_owners_json(const struct ms_builder *builder)
{
    json_t *list = json_array();
    ms_map devices = {0};
    if (builder->main_pool)
        add_device(&devices, list, builder->main_pool);
    for (size_t at = 0; at < builder->pool_count; at++)
        add_device(&devices, list, builder->pools[at]);
    for (size_t at = 0; at < builder->findings.count; at++) {
        const ms_finding *finding = builder->findings.items[at].finding;
        if (!ms_answers_topic(&builder->findings.items[at], MS_TOPIC_OWNERS) || !finding->process)
            continue;
        json_t *breakdown = ms_map_get(&devices, device_key(finding->process, finding->device));
        if (breakdown && finding->subject && finding->bytes)
            add_owner(breakdown, finding->subject, finding->bytes);
    }
    ms_map_free(&devices, NULL);
    return list;
}
