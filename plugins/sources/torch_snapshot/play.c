/* SPDX-License-Identifier: Apache-2.0 */
/* Publishes a snapshot: the state before its trace, the trace, and what only the dump shows. */
#include "../../common/sources/labels.h"
#include "snapshot.h"

#include <stdlib.h>
#include <sys/param.h>

#define PIECES_PER_ENTRY 16   /* bounds the work that a bad file can cause */
#define UNTIMED_EVENT_NS 1000 /* between two events of a file without times */

static ms_event event_of(const struct snapshot *snapshot, const struct device *device, ms_kind kind,
                         uint32_t stack, uint32_t context)
{
    return (ms_event){.kind = kind,
                      .device = device->id,
                      .allocator = snapshot->pool_allocator,
                      .stack = snapshot->stacks.items[stack].frames,
                      .labels = kind == MS_FREE ? NULL : snapshot->contexts.items[context].labels,
                      .stream = kind == MS_FREE ? 0 : snapshot->contexts.items[context].stream};
}

/* The id of the private pool whose segment holds the address, or NULL. */
static const ms_name *private_pool_at(const struct snapshot *snapshot, const struct device *device,
                                      uint64_t address)
{
    const struct range *segment =
        snapshot->private_pool_key ? ranges_find(&device->segments, address, address + 1) : NULL;
    if (!segment)
        return NULL;
    const ms_label *labels = snapshot->contexts.items[segment_entry(segment)->context].labels;
    return ms_label_find(labels, snapshot->private_pool_key);
}

static void allocate(struct snapshot *snapshot, struct device *device, const struct block *block,
                     uint16_t flags)
{
    ms_event event = event_of(snapshot, device, MS_ALLOC, block->stack, block->context);
    event.flags = flags;
    event.address = block->address;
    event.size = block->size ?: block_size(snapshot, device, block->address, block->requested_size);
    event.requested_size = snapshot->rounding.none ? 0 : block->requested_size;
    ms_instance *self = snapshot->self;
    const ms_name *pool = private_pool_at(snapshot, device, block->address);
    if (pool)
        event.labels = ms_label_with(self, event.labels, snapshot->private_pool_key, pool);
    const struct stack *stack = &snapshot->stacks.items[block->stack];
    if (stack->makes_weight)
        event.labels = with_label(self, event.labels, "role", "weight");
    steps_enter_phase(snapshot, stack->phase, device->id);
    snapshot_publish(snapshot, &event);
    device->pool = event.pool;
}

/* `gained` tells the host whose segment that is, since no block may ever lie in it. */
static void publish_reserved(struct snapshot *snapshot, const struct device *device,
                             struct range gained, uint16_t flags)
{
    ms_event event = event_of(snapshot, device, MS_POOL_SIZE, 0, segment_entry(&gained)->context);
    event.flags = flags;
    event.size = device->segments.bytes;
    event.address = gained.begin;
    event.value = gained.end - gained.begin;
    snapshot_publish(snapshot, &event);
}

/* Mapped pages are published in the pieces in which they will be unmapped. */
static void publish_segment(struct snapshot *snapshot, struct device *device, struct range segment,
                            uint16_t flags)
{
    const struct entry *entry = segment_entry(&segment);
    /* A segment from before the trace is known only from its release. */
    uint32_t stack = adds_segment(entry->action) ? entry->stack : 0;
    for (uint64_t begin = segment.begin, end; begin < segment.end; begin = end) {
        const struct range *edge =
            snapshot->pieces_left ? ranges_next(&device->unmap_edges, begin + 1) : NULL;
        end = edge ? MIN(edge->begin, segment.end) : segment.end;
        snapshot->pieces_left -= end < segment.end;
        ms_event event = event_of(snapshot, device, MS_ALLOC, stack, entry->context);
        event.flags = flags;
        event.allocator = snapshot->segment_allocator;
        event.address = begin;
        event.size = end - begin;
        snapshot_publish(snapshot, &event);
    }
    publish_reserved(snapshot, device, segment, flags);
}

static void change_segment(struct snapshot *snapshot, struct device *device, struct range segment,
                           bool added)
{
    if (ranges_remove(&device->segments, segment.begin, segment.end)) {
        ms_event event = event_of(snapshot, device, MS_FREE, segment_entry(&segment)->stack, 0);
        event.flags = MS_EVENT_SPAN;
        event.allocator = snapshot->segment_allocator;
        event.address = segment.begin;
        event.size = segment.end - segment.begin;
        snapshot_publish(snapshot, &event);
    }
    if (added) {
        ranges_add(&device->segments, segment);
        publish_segment(snapshot, device, segment, 0);
    } else {
        publish_reserved(snapshot, device, (struct range){.data = segment.data}, 0);
    }
}

/* The device's size is not in the file. The most that the pool could have had stands for it. */
static void publish_failure(struct snapshot *snapshot, struct device *device,
                            const struct entry *entry)
{
    if (entry->device_free != UINT64_MAX) {
        uint64_t held = device->segments.bytes + device->workspace_bytes;
        snapshot_publish(snapshot, &(ms_event){.kind = MS_DEVICE_MEMORY,
                                               .device = device->id,
                                               .size = held + entry->device_free,
                                               .free_bytes = entry->device_free});
    }
    ms_event event = event_of(snapshot, device, MS_OOM, entry->stack, entry->context);
    event.size = event.requested_size = entry->size;
    event.labels = with_label(snapshot->self, event.labels, MS_FINAL, "1");
    snapshot_publish(snapshot, &event);
}

static void play_alloc(struct snapshot *snapshot, struct device *device, const struct entry *entry)
{
    struct block block = {entry->address, 0, entry->size, entry->stack, entry->context};
    const struct block *last = last_block_over(device, entry->address, 1);
    bool is_in_dump = last && last->traced && last->last_use == device->played;
    if (is_in_dump) {
        block.size = last->size;
        block.stack = block.stack ?: last->stack;
    }
    /* With no frees in the trace, any other block would seem to live for ever. */
    if (is_in_dump || device->free_action)
        allocate(snapshot, device, &block, 0);
    else
        snapshot->has_unseen_frees = true;
}

static void play_entry(struct snapshot *snapshot, struct device *device, const struct entry *entry)
{
    if (entry->action == ACTION_ALLOC) {
        play_alloc(snapshot, device, entry);
    } else if (entry->action && entry->action == device->free_action) {
        ms_event event = event_of(snapshot, device, MS_FREE, entry->stack, 0);
        event.address = entry->address;
        snapshot_publish(snapshot, &event);
    } else if (adds_segment(entry->action) || removes_segment(entry->action)) {
        change_segment(snapshot, device, entry_range(entry), adds_segment(entry->action));
    } else if (entry->action == ACTION_OOM) {
        publish_failure(snapshot, device, entry);
    } else if (entry->action == ACTION_SNAPSHOT) {
        snapshot_publish(snapshot, &(ms_event){.kind = MS_MARK, .text = "snapshot"});
    } else if (entry->action == ACTION_ANNOTATE) {
        ms_event event = event_of(snapshot, device, MS_LABEL, 0, entry->context);
        event.address = entry->address;
        snapshot_publish(snapshot, &event);
    }
}

static void publish_start(struct snapshot *snapshot, struct device *device)
{
    for (const struct range *segment = ranges_next(&device->segments, 0); segment;
         segment = ranges_next(&device->segments, segment->end))
        publish_segment(snapshot, device, *segment, MS_EVENT_RESTATED);
    /* From the top down, since a block's size depends on the block above it. */
    for (size_t i = device->first_blocks.count; i-- > 0;)
        allocate(snapshot, device, &device->first_blocks.items[i], MS_EVENT_RESTATED);
    snapshot->early_bytes += device->pool ? device->pool->live_bytes : 0;
    for (size_t i = 0; i < device->workspaces.count; i++) {
        const struct block *block = &device->workspaces.items[i];
        ms_event event = event_of(snapshot, device, MS_ALLOC, block->stack, block->context);
        event.flags = MS_EVENT_RESTATED;
        event.allocator = ms_allocator_get(snapshot->self, "PTA_WORKSPACE", NULL, MS_LEVEL_SYSTEM);
        event.address = block->address;
        event.size = block->size;
        snapshot_publish(snapshot, &event);
    }
}

/* ---- What only the dump shows. Each step returns how many changes it made. ---- */

struct stale_search {
    const struct device *device;
    block_list found;
};

static void note_if_stale(ms_block *block, void *context)
{
    struct stale_search *search = context;
    const struct block *last = last_block_over(search->device, block->address, 1);
    if (!last || last->address != block->address || (last->last_use && !last->traced))
        *MS_ARRAY_PUSH(search->found) = (struct block){block->address};
}

static size_t free_stale_blocks(struct snapshot *snapshot, struct device *device)
{
    struct stale_search stale = {device};
    if (device->pool)
        ms_pool_each_block(device->pool, note_if_stale, &stale);
    for (size_t i = 0; i < stale.found.count; i++)
        snapshot_publish(snapshot, &(ms_event){.kind = MS_FREE,
                                               .allocator = snapshot->pool_allocator,
                                               .address = stale.found.items[i].address});
    free(stale.found.items);
    return stale.found.count;
}

static size_t free_stale_segments(struct snapshot *snapshot, struct device *device)
{
    size_t changes = 0;
    uint64_t address = 0;
    for (const struct range *last;; address = last->end) {
        last = ranges_next(&device->last_segments, address);
        struct range gap = {address, last ? last->begin : UINT64_MAX, &(struct entry){.stack = 0}};
        if (ranges_find(&device->segments, gap.begin, gap.end)) {
            change_segment(snapshot, device, gap, false);
            changes++;
        }
        if (!last)
            return changes;
    }
}

static bool covers(const struct ranges *ranges, struct range range)
{
    while (range.begin < range.end) {
        const struct range *part = ranges_find(ranges, range.begin, range.begin + 1);
        if (!part)
            return false;
        range.begin = part->end;
    }
    return true;
}

static size_t add_missing_segments(struct snapshot *snapshot, struct device *device)
{
    size_t changes = 0;
    for (const struct range *last = ranges_next(&device->last_segments, 0); last;
         last = ranges_next(&device->last_segments, last->end)) {
        if (!covers(&device->segments, *last)) {
            change_segment(snapshot, device, *last, true);
            changes++;
        }
    }
    return changes;
}

static size_t add_missing_blocks(struct snapshot *snapshot, struct device *device)
{
    size_t changes = 0;
    for (size_t i = 0; i < device->last_blocks.count; i++) {
        const struct block *last = &device->last_blocks.items[i];
        if (last->last_use && !last->traced) {
            allocate(snapshot, device, last, MS_EVENT_RESTATED);
            changes++;
        }
    }
    return changes;
}

static size_t publish_end(struct snapshot *snapshot, struct device *device)
{
    size_t changes = free_stale_blocks(snapshot, device);
    changes += free_stale_segments(snapshot, device);
    changes += add_missing_segments(snapshot, device);
    return changes + add_missing_blocks(snapshot, device);
}

/* ---- The whole file ---- */

static void begin(struct snapshot *snapshot)
{
    ms_instance *self = snapshot->self;
    const char *pool = snapshot->device_type == MS_DEVICE_NPU ? "PTA" : "TORCH";
    snapshot->pool_allocator = ms_allocator_get(
        self, snapshot->pool_name ? snapshot->pool_name->text : pool, NULL, MS_LEVEL_POOL);
    snapshot->segment_allocator = ms_allocator_get(self, "SEGMENTS", NULL, MS_LEVEL_SYSTEM);
    snapshot->pieces_left = snapshot->entries.count * PIECES_PER_ENTRY;
    snapshot->facts.begin_time = snapshot->now;
    snapshot->thread =
        ms_thread_get(self, ms_process_begin(self, &snapshot->facts), snapshot->facts.pid);
    /* Before any event, since a failure is explained when it happens. */
    if (snapshot->longest_trace > 1 && !snapshot->has_times)
        ms_notice(self, snapshot->thread->process, MS_NOTICE_NO_TIMES,
                  "The snapshot has no times. Each event counts as a microsecond, so durations "
                  "are not real");
    if (snapshot->settings)
        snapshot_publish(snapshot, &(ms_event){.kind = MS_SYSTEM,
                                               .text = snapshot->settings,
                                               .name = ms_intern(self, MS_ALLOC_CONF)});
    for (size_t number = 0; number < snapshot->devices.count; number++) {
        struct device *device = &snapshot->devices.items[number];
        device->id = MS_DEVICE(snapshot->device_type, number);
        device_rewind(snapshot, device);
        publish_start(snapshot, device);
    }
    steps_enter_phase(snapshot, PHASE_OTHER, 0);
    snapshot->steps.has_work = false;
    steps_begin(snapshot);
}

/* Says what this file cannot show. `changes` is how many blocks and segments no event explains. */
static void notice_limits(const struct snapshot *snapshot, size_t changes)
{
    ms_instance *self = snapshot->self;
    ms_process *process = snapshot->thread->process;
    /* Recording only the state leaves one event. */
    if (snapshot->longest_trace <= 1) {
        ms_notice(self, process, "state_only",
                  "The snapshot has no trace, so the peak is only what was live at the dump. Call "
                  "_record_memory_history() early in the job to see more");
        if (!process->failed_requests) /* the topic replaces that analyzer's all-clear */
            ms_notice(self, process, "oom",
                      "A snapshot with no trace cannot show a failed request");
    } else if (snapshot->early_bytes) {
        ms_notice(self, process, MS_NOTICE_LATE_START,
                  "The snapshot's trace starts late: %s was allocated before it, and an earlier "
                  "peak would not show. Call _record_memory_history() earlier, or with more "
                  "max_entries",
                  ms_bytes_text(snapshot->early_bytes).text);
    }
    if (snapshot->has_unseen_frees)
        ms_notice(self, process, "missing_events",
                  "The snapshot's trace has no frees, so only the blocks that were live at the "
                  "dump are counted, and the true peak may be higher");
    if (changes)
        ms_notice(self, process, "missing_events",
                  "The snapshot's trace does not lead to its final state, as when recording stops "
                  "before the dump: %zu blocks and segments differ. The figures at the end are "
                  "exact, and the peak may not be",
                  changes);
}

static void end(struct snapshot *snapshot)
{
    steps_follow_annotations(snapshot, UINT64_MAX);
    steps_enter_phase(snapshot, PHASE_OTHER, 0);
    snapshot->steps.last_phase = PHASE_OTHER;
    size_t changes = 0;
    for (size_t number = 0; number < snapshot->devices.count; number++)
        changes += publish_end(snapshot, &snapshot->devices.items[number]);
    notice_limits(snapshot, changes);
    snapshot_publish(snapshot, &(ms_event){.kind = MS_PROCESS_END, .id = MS_ENDING_RUNNING});
}

/* The device whose event comes next, or NULL. */
static struct device *earliest(const struct snapshot *snapshot, uint64_t *time)
{
    struct device *first = NULL;
    for (size_t number = 0; number < snapshot->devices.count; number++) {
        struct device *device = &snapshot->devices.items[number];
        if (device->played == device->trace_length)
            continue;
        /* Without times, the devices are taken to run side by side from start to end. */
        uint64_t next =
            snapshot->has_times
                ? trace_entry(snapshot, device, device->played)->time
                : (device->played * snapshot->longest_trace / device->trace_length + 1) *
                      UNTIMED_EVENT_NS;
        if (!first || next < *time)
            first = device, *time = next;
    }
    return first;
}

uint64_t snapshot_play(struct snapshot *snapshot, uint64_t until)
{
    for (;;) {
        uint64_t time = UNTIMED_EVENT_NS;
        struct device *device = earliest(snapshot, &time);
        time = MAX(time, MAX(snapshot->now, 1));
        if (time > until)
            return time;
        snapshot->now = time;
        if (!snapshot->thread) {
            begin(snapshot);
        } else if (device) {
            steps_follow_annotations(snapshot, time - 1);
            play_entry(snapshot, device, trace_entry(snapshot, device, device->played++));
        } else {
            end(snapshot);
            return MS_END_OF_FILE;
        }
    }
}
