/* SPDX-License-Identifier: Apache-2.0 */
/* Runs on one host share at least its memory. Their use of a device is the sum of their curves. */
#include "host/shards/shards.h"

#include <sys/param.h>

typedef MS_ARRAY(struct ms_device_state *) device_list;

struct change {
    uint64_t time;
    int64_t bytes;
    int32_t processes;
    int16_t runs;
    int16_t thinned_runs;
};

typedef MS_ARRAY(struct change) change_list;

static bool is_same(const struct ms_device_state *a, const struct ms_device_state *b)
{
    return a->public.host == b->public.host && a->public.device == b->public.device;
}

bool ms_failed_on_shared_device(const struct ms_shard *a, const struct ms_shard *b)
{
    for (size_t i = 0; i < a->catalog.devices.count; i++)
        for (size_t j = 0; j < b->catalog.devices.count; j++) {
            const struct ms_device_state *x = &a->catalog.devices.items[i],
                                         *y = &b->catalog.devices.items[j];
            if (x->has_failed_request && ms_device_is_accelerator(x->public.device) &&
                is_same(x, y) && x->begin_time <= y->end_time && y->begin_time <= x->end_time)
                return true;
        }
    return false;
}

static uint64_t add_change(change_list *changes, const struct ms_device_state *run, uint64_t time,
                           uint64_t from, uint64_t to)
{
    int16_t joins = (int16_t)((to != 0) - (from != 0));
    if (to != from)
        *MS_ARRAY_PUSH(*changes) = (struct change){
            time, (int64_t)(to - from), joins * (int32_t)run->public.processes_at_peak, joins,
            run->use.shift > MS_FINEST_SHIFT ? joins : 0};
    return to;
}

/* A point's highest value stands for all of its interval, so the sum is never too low. */
static void add_changes(change_list *changes, struct ms_device_state *run)
{
    ms_curve_thin(&run->use, SIZE_MAX);
    uint64_t bytes = 0;
    for (size_t at = 0; at < run->use.points.count; at++) {
        const ms_point *point = &run->use.points.items[at];
        uint64_t end =
            MIN(ms_interval_end(point->time, run->use.shift), MAX(run->end_time, point->time + 1));
        /* After a thinning, two points may lie in one interval. */
        end = at + 1 < run->use.points.count ? MIN(end, point[1].time) : end;
        bytes = add_change(changes, run, point->time, bytes, point->high);
        bytes = add_change(changes, run, end, bytes, point->last);
    }
}

static int change_order(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return MS_ORDER(a->time, b->time) ?: MS_ORDER(a->bytes, b->bytes);
}

static void add_up(struct ms_device_state *total, struct ms_device_state *const *runs, size_t count)
{
    change_list changes = {0};
    for (size_t at = 0; at < count; at++) {
        add_changes(&changes, runs[at]);
        total->public.total_bytes = runs[at]->public.total_bytes ?: total->public.total_bytes;
    }
    MS_ARRAY_SORT(changes, change_order);
    uint64_t bytes = 0;
    int64_t processes = 0, active_runs = 0, thinned = 0;
    for (size_t at = 0; at < changes.count; at++) {
        const struct change *change = &changes.items[at];
        bytes += (uint64_t)change->bytes;
        processes += change->processes;
        active_runs += change->runs;
        thinned += change->thinned_runs;
        if (at + 1 < changes.count && change[1].time == change->time)
            continue;
        ms_curve_add(&total->use, change->time, bytes, MS_DEVICE_POINTS);
        if (bytes > total->public.peak_bytes) {
            total->public.peak_bytes = bytes;
            total->public.peak_time = change->time;
            total->public.processes_at_peak = (uint32_t)processes;
            total->peak_is_bound = active_runs > 1 && thinned;
        }
    }
    free(changes.items);
}

static void move_device(struct ms_device_state *total, struct ms_device_state *run)
{
    run->public.next = total->public.next;
    run->public.use = &total->use;
    *total = *run;
    run->use = (ms_curve){0};
}

static int begins_first(const void *left, const void *right)
{
    const struct ms_device_state *a = *(struct ms_device_state *const *)left;
    const struct ms_device_state *b = *(struct ms_device_state *const *)right;
    int order = MS_ORDER(a->begin_time, b->begin_time);
    order = order ?: strcmp(a->public.host->text, b->public.host->text);
    return order ?: MS_ORDER(a->public.device, b->public.device);
}

void ms_devices_merge(struct ms_ledger *ledger, struct ms_shard *shards, size_t count)
{
    device_list all = {0}, runs = {0};
    for (struct ms_shard *shard = shards; shard < shards + count; shard++)
        for (size_t at = 0; shard->leader == shard && at < shard->catalog.devices.count; at++)
            *MS_ARRAY_PUSH(all) = &shard->catalog.devices.items[at];
    MS_ARRAY_SORT(all, begins_first);
    for (size_t first = 0; first < all.count; first++) {
        const struct ms_device_state *device = all.items[first];
        if (!device)
            continue;
        runs.count = 0;
        for (size_t at = first; at < all.count; at++)
            if (all.items[at] && is_same(all.items[at], device)) {
                *MS_ARRAY_PUSH(runs) = all.items[at];
                all.items[at] = NULL;
            }
        struct ms_device_state *total = ms_device_state(
            ms_device_totals_get(ledger, device->public.host, device->public.device));
        if (runs.count == 1)
            move_device(total, runs.items[0]);
        else
            add_up(total, runs.items, runs.count);
    }
    free(runs.items);
    free(all.items);
}
