/* SPDX-License-Identifier: Apache-2.0 */
/* Publishes a snapshot: the state before its trace, the trace, and what only the dump shows. */
#include "snapshot.h"

#include <stdlib.h>
#include <sys/param.h>

#define PIECES_PER_ENTRY 16   /* bounds the work that a bad file can cause */
#define MADE_UP_EVENT_NS 1000 /* in a file without times */

static const struct entry *maker_of(const struct range *segment)
{
    return segment->data;
}

static uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static uint64_t rounded_request(const struct rounding *rounding, uint64_t request)
{
    uint64_t size = MAX(request + rounding->padding, 1);
    int power = 63 - __builtin_clzll(size), octave = power - __builtin_ctzll(MAX_SMALL);
    uint64_t divisions =
        rounding->divisions[MIN((size_t)MAX(octave, 0), MS_COUNT(rounding->divisions) - 1)];
    bool divided = divisions > 1 && divisions < size / MIN_BLOCK;
    return round_up(size, divided ? (UINT64_C(1) << power) / divisions : MIN_BLOCK);
}

/*
 * An event has only the request. A large block also keeps the free space after it, if that is too
 * small to be a large block itself. The next block is then larger than that, so one look finds it.
 */
static uint64_t block_size(const struct snapshot *snapshot, const struct device *device,
                           uint64_t address, uint64_t request)
{
    if (snapshot->rounding.none)
        return request;
    uint64_t size = rounded_request(&snapshot->rounding, request), end = address + size;
    const struct range *segment =
        size > MAX_SMALL ? ranges_find(&device->segments, address, address + 1) : NULL;
    if (!segment || maker_of(segment)->action >= ACTION_SEGMENT_MAP || end >= segment->end)
        return size;
    uint64_t max_split = snapshot->rounding.max_split_size;
    if (segment->end - end <= MAX_SMALL || (max_split && size >= max_split))
        return segment->end - address;
    const ms_block *next =
        ms_block_in(snapshot->thread->process, snapshot->pool_allocator, end + MAX_SMALL);
    return next && next->address > end ? next->address - address : size;
}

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
    const ms_label *labels = snapshot->contexts.items[maker_of(segment)->context].labels;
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
        event.labels =
            ms_label_with(self, event.labels, ms_intern(self, "role"), ms_intern(self, "weight"));
    steps_enter_phase(snapshot, stack->phase, device->id);
    snapshot_publish(snapshot, &event);
    device->pool = event.pool;
}

/* `gained` tells the host whose segment that is, since no block may ever lie in it. */
static void publish_reserved(struct snapshot *snapshot, const struct device *device,
                             struct range gained, uint16_t flags)
{
    ms_event event = event_of(snapshot, device, MS_POOL_SIZE, 0, maker_of(&gained)->context);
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
    const struct entry *maker = segment.data;
    /* A segment from before the trace is known only from its release. */
    bool made = maker->action == ACTION_SEGMENT_ALLOC || maker->action == ACTION_SEGMENT_MAP;
    for (uint64_t begin = segment.begin, end; begin < segment.end; begin = end) {
        const struct range *edge =
            snapshot->pieces_left ? ranges_next(&device->unmap_edges, begin + 1) : NULL;
        end = edge ? MIN(edge->begin, segment.end) : segment.end;
        snapshot->pieces_left -= end < segment.end;
        ms_event event =
            event_of(snapshot, device, MS_ALLOC, made ? maker->stack : 0, maker->context);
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
        ms_event event = event_of(snapshot, device, MS_FREE, maker_of(&segment)->stack, 0);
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

/* The device's size is not in the file. What the pool could have had at most stands for it. */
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
    ms_instance *self = snapshot->self;
    ms_event event = event_of(snapshot, device, MS_OOM, entry->stack, entry->context);
    event.size = event.requested_size = entry->size;
    event.labels =
        ms_label_with(self, event.labels, ms_intern(self, MS_FINAL), ms_intern(self, "1"));
    snapshot_publish(snapshot, &event);
}

static void play_entry(struct snapshot *snapshot, struct device *device, const struct entry *entry)
{
    if (entry->action == ACTION_ALLOC) {
        const struct block *last = last_block_over(device, entry->address, 1);
        bool survives = last && last->traced && last->last_use == device->played;
        /* With no frees in the trace, any other block would seem to live for ever. */
        if (survives || device->free_action)
            allocate(snapshot, device,
                     &(struct block){entry->address, survives ? last->size : 0, entry->size,
                                     entry->stack
                                         ?: survives ? last->stack
                                                     : 0,
                                     entry->context},
                     0);
        else
            snapshot->has_unseen_frees = true;
    } else if (entry->action && entry->action == device->free_action) {
        ms_event event = event_of(snapshot, device, MS_FREE, entry->stack, 0);
        event.address = entry->address;
        snapshot_publish(snapshot, &event);
    } else if (entry->action >= ACTION_SEGMENT_ALLOC && entry->action <= ACTION_SEGMENT_UNMAP) {
        change_segment(snapshot, device, entry_range(entry),
                       entry->action == ACTION_SEGMENT_ALLOC ||
                           entry->action == ACTION_SEGMENT_MAP);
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

/* Makes the state that of the dump. Returns the changes: none, unless events are missing. */
static size_t publish_end(struct snapshot *snapshot, struct device *device)
{
    struct stale_search stale = {device};
    if (device->pool)
        ms_pool_each_block(device->pool, note_if_stale, &stale);
    size_t changes = stale.found.count;
    for (size_t i = 0; i < stale.found.count; i++)
        snapshot_publish(snapshot, &(ms_event){.kind = MS_FREE,
                                               .allocator = snapshot->pool_allocator,
                                               .address = stale.found.items[i].address});
    free(stale.found.items);

    uint64_t address = 0;
    for (const struct range *last;; address = last->end) {
        last = ranges_next(&device->last_segments, address);
        struct range gap = {address, last ? last->begin : UINT64_MAX, &(struct entry){.stack = 0}};
        if (ranges_find(&device->segments, gap.begin, gap.end)) {
            change_segment(snapshot, device, gap, false);
            changes++;
        }
        if (!last)
            break;
    }
    for (const struct range *last = ranges_next(&device->last_segments, 0); last;
         last = ranges_next(&device->last_segments, last->end)) {
        const struct range *part;
        for (address = last->begin; (part = ranges_find(&device->segments, address, address + 1));)
            if ((address = part->end) >= last->end)
                break;
        if (address < last->end) {
            change_segment(snapshot, device, *last, true);
            changes++;
        }
    }
    for (size_t i = 0; i < device->last_blocks.count; i++) {
        const struct block *last = &device->last_blocks.items[i];
        if (last->last_use && !last->traced) {
            allocate(snapshot, device, last, MS_EVENT_RESTATED);
            changes++;
        }
    }
    return changes;
}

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

static void end(struct snapshot *snapshot)
{
    steps_follow_annotations(snapshot, UINT64_MAX);
    steps_enter_phase(snapshot, PHASE_OTHER, 0);
    snapshot->steps.last_phase = PHASE_OTHER;
    size_t changes = 0;
    for (size_t number = 0; number < snapshot->devices.count; number++)
        changes += publish_end(snapshot, &snapshot->devices.items[number]);
    snapshot_tell_limits(snapshot, changes);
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
                      MADE_UP_EVENT_NS;
        if (!first || next < *time)
            first = device, *time = next;
    }
    return first;
}

uint64_t snapshot_play(struct snapshot *snapshot, uint64_t until)
{
    for (;;) {
        uint64_t time = MADE_UP_EVENT_NS;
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
