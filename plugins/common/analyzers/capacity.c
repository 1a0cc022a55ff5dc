/* SPDX-License-Identifier: Apache-2.0 */
#include "capacity.h"

#include "analysis.h"

static uint64_t key_of(const ms_process *process, ms_device device)
{
    return (uint64_t)process->index << 32 | device;
}

uint64_t device_footprint(const ms_process *process, ms_device device)
{
    uint64_t levels[MS_LEVEL_POOL + 1] = {0};
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (pool->device == device && pool->allocator->level <= MS_LEVEL_POOL)
            levels[pool->allocator->level] += pool_footprint(pool);
    /* A dump may lack the driver's blocks. */
    return most(levels[MS_LEVEL_SYSTEM], levels[MS_LEVEL_POOL]);
}

void capacity_note(ms_map *capacities, const ms_event *event)
{
    uint64_t key = key_of(event->process, event->device);
    struct capacity *capacity = ms_map_get(capacities, key);
    if (!capacity)
        ms_map_put(capacities, key, capacity = ms_alloc(1, sizeof *capacity));
    uint64_t used = excess(event->size, event->free_bytes);
    capacity->total = event->size;
    capacity->untraced = excess(used, device_footprint(event->process, event->device));
}

struct capacity capacity_of(const ms_map *capacities, const ms_process *process, ms_device device)
{
    const struct capacity *capacity = ms_map_get(capacities, key_of(process, device));
    return capacity ? *capacity : (struct capacity){0};
}
