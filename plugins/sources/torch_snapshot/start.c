/* SPDX-License-Identifier: Apache-2.0 */
/* Most traces start late. This works back from the dump to the state before the first event. */
#include "snapshot.h"

#include <stdlib.h>

static int by_address(const void *left, const void *right)
{
    const struct block *a = left, *b = right;
    return MS_ORDER(a->address, b->address);
}

struct block *last_block_over(const struct device *device, uint64_t address, uint64_t size)
{
    struct block *blocks = device->last_blocks.items;
    size_t low = 0;
    for (size_t count = device->last_blocks.count; count;) {
        const struct block *middle = &blocks[low + count / 2];
        bool before = middle->address + middle->size <= address;
        low += before ? count / 2 + 1 : 0;
        count = (count - before) / 2;
    }
    return low < device->last_blocks.count && blocks[low].address < address + size ? &blocks[low]
                                                                                   : NULL;
}

struct range entry_range(const struct entry *entry)
{
    return (struct range){entry->address, entry->address + entry->size, entry};
}

/* For each workspace, torch_npu invents three events at the start, and a segment with no block. */
static void separate_workspaces(const struct snapshot *snapshot, struct device *device)
{
    while (device->trace_length && trace_entry(snapshot, device, 0)->action == ACTION_WORKSPACE) {
        const struct entry *first = trace_entry(snapshot, device, 0);
        *MS_ARRAY_PUSH(device->workspaces) =
            (struct block){first->address, first->size, 0, first->stack, first->context};
        device->workspace_bytes += first->size;
        do
            device->trace++;
        while (--device->trace_length &&
               trace_entry(snapshot, device, 0)->action != ACTION_WORKSPACE &&
               trace_entry(snapshot, device, 0)->address == first->address &&
               trace_entry(snapshot, device, 0)->size == first->size);
        ranges_remove(&device->last_segments, first->address, first->address + first->size);
    }
}

static void rewind_segments(const struct snapshot *snapshot, struct device *device)
{
    for (const struct range *segment = ranges_next(&device->last_segments, 0); segment;
         segment = ranges_next(&device->last_segments, segment->end))
        ranges_add(&device->segments, *segment);
    for (size_t at = device->trace_length; at-- > 0;) {
        struct entry *event = trace_entry(snapshot, device, at);
        if (adds_segment(event->action)) {
            /* Only the dump says which private pool a segment belongs to. */
            const struct range *later =
                ranges_find(&device->segments, event->address, event->address + event->size);
            if (later && snapshot->private_pool_key)
                event->context = segment_entry(later)->context;
            ranges_remove(&device->segments, event->address, event->address + event->size);
        } else if (removes_segment(event->action)) {
            ranges_add(&device->segments, entry_range(event));
        }
        for (int edge = 0; edge < 2 && event->action == ACTION_SEGMENT_UNMAP; edge++) {
            uint64_t address = event->address + (edge ? event->size : 0);
            ranges_add(&device->unmap_edges, (struct range){address, address + 1});
        }
    }
}

/* A program can have either of the two frees left out. */
static enum action free_action_of(const struct snapshot *snapshot, const struct device *device)
{
    enum action found = ACTION_NONE;
    for (size_t at = 0; at < device->trace_length; at++) {
        enum action action = trace_entry(snapshot, device, at)->action;
        if (action == ACTION_FREE_COMPLETED)
            return action;
        found = action == ACTION_FREE_REQUESTED ? action : found;
    }
    return found;
}

static void note_use(struct device *device, const struct entry *event, size_t at)
{
    struct block *last = last_block_over(device, event->address, event->size ?: 1);
    if (!last)
        return;
    last->last_use = at + 1;
    last->traced = event->action == ACTION_ALLOC && last->address == event->address &&
                   event->size <= last->size;
    const struct block *end = device->last_blocks.items + device->last_blocks.count;
    while (++last < end && last->address < event->address + event->size && !last->last_use)
        last->last_use = at + 1;
}

/* A block was there before the trace if the trace frees it, or the dump has it, unallocated. */
static void rewind_blocks(const struct snapshot *snapshot, struct device *device)
{
    ms_map live = {0};
    for (size_t at = 0; at < device->trace_length; at++) {
        const struct entry *event = trace_entry(snapshot, device, at);
        if (event->action == ACTION_ALLOC)
            ms_map_put(&live, event->address, event);
        else if (!device->free_action || event->action != device->free_action)
            continue;
        else if (!ms_map_remove(&live, event->address))
            *MS_ARRAY_PUSH(device->first_blocks) =
                (struct block){event->address, 0, event->size, 0, event->context, at + 1};
        note_use(device, event, at);
    }
    ms_map_free(&live, NULL);
    for (size_t i = 0; i < device->last_blocks.count; i++)
        if (!device->last_blocks.items[i].last_use)
            *MS_ARRAY_PUSH(device->first_blocks) = device->last_blocks.items[i];
    MS_ARRAY_SORT(device->first_blocks, by_address);
}

void device_rewind(const struct snapshot *snapshot, struct device *device)
{
    MS_ARRAY_SORT(device->last_blocks, by_address);
    separate_workspaces(snapshot, device);
    device->free_action = free_action_of(snapshot, device);
    rewind_segments(snapshot, device);
    rewind_blocks(snapshot, device);
}
