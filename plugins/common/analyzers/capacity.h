/* SPDX-License-Identifier: Apache-2.0 */
/* How large each device is, and how much of it no block of a process explains. */
#ifndef MS_COMMON_CAPACITY_H
#define MS_COMMON_CAPACITY_H

#include <memscope/plugin.h>

struct capacity {
    uint64_t total; /* 0 if unknown */
    uint64_t untraced;
};

/* Takes note of an MS_DEVICE_MEMORY event. Release the map with free(). */
void capacity_note(ms_map *capacities, const ms_event *event);
/* As of the latest such event. */
struct capacity capacity_of(const ms_map *capacities, const ms_process *process, ms_device device);

/* What a pool takes from the device: its blocks, and its cache if it reports one. */
static inline uint64_t pool_footprint(const ms_pool *pool)
{
    return pool->reserved_bytes > pool->live_bytes ? pool->reserved_bytes : pool->live_bytes;
}

/* What the traced pools of a process take from a device now, each byte once. */
uint64_t device_footprint(const ms_process *process, ms_device device);

#endif
