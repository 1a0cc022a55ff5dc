/* SPDX-License-Identifier: Apache-2.0 */
/* Devices that several processes use, and processes on a device that is not theirs. */
#include "report/builder.h"

#include <stdlib.h>

/* Each gives 1/N of what a process holds on its fullest device. */
#define WORKING_DIVISOR 2    /* it works on each device where it holds more */
#define OWN_DEVICE_DIVISOR 8 /* a device that it has to itself counts from here on */

/* The highest peak among the process's pools on the device: of all, or of its tensors alone. */
static uint64_t peak_on(const ms_process *process, ms_device device, bool tensors)
{
    uint64_t peak = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (ms_device_is_accelerator(pool->device) && (!device || pool->device == device) &&
            pool->allocator->level <= MS_LEVEL_POOL && (!tensors || ms_pool_holds_tensors(pool)))
            peak = pool->peak_bytes > peak ? pool->peak_bytes : peak;
    return peak;
}

static bool works_on(const ms_process *process, ms_device device)
{
    bool tensors = peak_on(process, 0, true);
    return peak_on(process, device, tensors) > peak_on(process, 0, tensors) / WORKING_DIVISOR;
}

static bool works_beside(const ms_process *other, const ms_process *process, ms_device device)
{
    return other != process && other->host == process->host && works_on(other, device) &&
           other->begin_time <= (process->end_time ?: UINT64_MAX) &&
           process->begin_time <= (other->end_time ?: UINT64_MAX);
}

/* Whether it keeps tensors on some device but `shared`, on which no other process works. */
static bool has_own_device(const struct ms_builder *builder, const ms_process *process,
                           ms_device shared)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        bool alone = ms_device_is_accelerator(pool->device) && pool->device != shared &&
                     ms_pool_holds_tensors(pool) &&
                     pool->peak_bytes > peak_on(process, 0, true) / OWN_DEVICE_DIVISOR;
        for (const ms_process *other = ms_processes(builder->core); other && alone;
             other = other->next)
            alone = !works_beside(other, process, pool->device);
        if (alone)
            return true;
    }
    return false;
}

/* A checkpoint that each rank loads onto device 0 is as large as what it keeps on its own. */
static bool is_on_other_ranks_device(const struct ms_builder *builder, const ms_process *process,
                                     const ms_process *other, ms_device device)
{
    return process->rank >= 0 && other->rank >= 0 && process->rank != other->rank &&
           has_own_device(builder, process, device) && !has_own_device(builder, other, device);
}

bool ms_is_foreign_use(const struct ms_builder *builder, const ms_process *process,
                       ms_device device)
{
    if (!ms_device_is_accelerator(device))
        return false;
    bool works = works_on(process, device);
    for (const ms_process *other = ms_processes(builder->core); other; other = other->next)
        if (works_beside(other, process, device) &&
            (!works || is_on_other_ranks_device(builder, process, other, device)))
            return true;
    return false;
}

static void add_foreign_use(const struct ms_builder *builder, json_t *entries,
                            const ms_device_totals *device, ms_map *listed)
{
    MS_ARRAY(const ms_process *) others = {0};
    uint64_t most = 0;
    uint64_t least = UINT64_MAX;
    const ms_process *largest = NULL;
    for (const ms_process *process = ms_processes(builder->core); process;
         process = process->next) {
        uint64_t bytes = peak_on(process, device->device, false);
        if (!bytes || !ms_is_foreign_use(builder, process, device->device))
            continue;
        *MS_ARRAY_PUSH(others) = process;
        largest = bytes > most ? process : largest;
        most = bytes > most ? bytes : most;
        least = bytes < least ? bytes : least;
    }
    ms_map_put(listed, device->device, device);
    if (!largest)
        return;
    const struct ms_peak_lines *peak =
        ms_peak_lines(ms_main_pool(builder->core, largest, device->device));
    char *line =
        peak->lines.count && peak->lines.items->lead ? ms_line_name(peak->lines.items) : NULL;
    char *who = ms_who_text(builder, others.items, others.count);
    char *text = ms_format("On %s, %s %s %s%s, though that is not %s device%s%s.",
                           ms_device_text(device->device).text, who ?: "a process",
                           others.count > 1 ? "each hold" : "holds", least < most ? "up to " : "",
                           MS_BYTES(most), others.count > 1 ? "their" : "its",
                           line ? ": most of it from " : "", line ?: "");
    json_object_set_new(ms_entry_add(entries, "advice", text), "lead", ms_json_text(line));
    free(who);
    free(others.items);
}

/* The devices of one number on all hosts make one entry. */
void ms_add_foreign_uses(const struct ms_builder *builder, json_t *entries)
{
    ms_map listed = {0};
    for (const ms_device_totals *device = builder->core->ledger->devices; device;
         device = device->next)
        if (ms_device_is_accelerator(device->device) && !ms_map_get(&listed, device->device))
            add_foreign_use(builder, entries, device, &listed);
    ms_map_free(&listed, NULL);
}

void ms_add_shared_device(const struct ms_builder *builder, json_t *entries)
{
    const ms_device_totals *fullest = NULL;
    for (const ms_device_totals *device = builder->core->ledger->devices; device;
         device = device->next)
        if (ms_device_is_accelerator(device->device) && device->processes_at_peak > 1 &&
            (!fullest || device->peak_bytes > fullest->peak_bytes))
            fullest = device;
    if (fullest)
        ms_entry_add(entries, "info",
                     ms_format("%s holds up to %s for %u processes together.",
                               ms_device_text(fullest->device).text, MS_BYTES(fullest->peak_bytes),
                               fullest->processes_at_peak));
}
