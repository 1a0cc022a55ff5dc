/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the top level of a snapshot: its segments, traces, annotations and settings. */
#include "convert.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NPU_PADDING 32

struct entry *trace_entry(const struct snapshot *snapshot, const struct device *device, size_t at)
{
    return &snapshot->entries.items[index_of(device->trace[at])];
}

struct walk {
    struct loader loader;
    bool has_stream, has_null_stream;
    uint64_t items_left; /* an item takes a byte or more, unless a bad file repeats a list */
};

static value get(struct walk *walk, value dict, const char *key)
{
    struct items items = items_of(&walk->loader.values, dict, VALUE_DICT);
    value wanted = value_at(VALUE_TEXT, ms_intern(walk->loader.snapshot->self, key)->index);
    for (size_t i = 0; i + 1 < items.count; i += 2)
        if (items.at[i] == wanted)
            return items.at[i + 1];
    return VALUE_NONE;
}

static uint64_t get_integer(struct walk *walk, value dict, const char *key)
{
    return integer_of(&walk->loader.values, get(walk, dict, key));
}

static const ms_name *get_name(struct walk *walk, value dict, const char *key)
{
    return name_of(&walk->loader.values, get(walk, dict, key));
}

/* No items after a fault. An empty list was converted to the empty stack. */
static struct items list_of(struct walk *walk, value list, const char *key)
{
    struct values *values = &walk->loader.values;
    struct items items = items_of(values, list, VALUE_LIST);
    if (list && !items.count && list != value_at(VALUE_STACK, 0))
        values_fail(values, "is damaged: \"%s\" is not a list of its usual items", key);
    if (items.count > walk->items_left)
        values_fail(values, "repeats its lists until it has more items than bytes");
    walk->items_left -= items.count;
    return values->fault ? (struct items){0} : items;
}

/* NULL, and a fault, unless the item is an entry with an action from `first` to `last`. */
static struct entry *entry_of(struct walk *walk, value item, enum action first, enum action last,
                              const char *key)
{
    struct entry *entry =
        type_of(item) == VALUE_ENTRY ? &walk->loader.snapshot->entries.items[index_of(item)] : NULL;
    if (entry && entry->action >= first && entry->action <= last)
        return entry;
    values_fail(&walk->loader.values, "is damaged: an item of \"%s\" lacks its usual keys", key);
    return NULL;
}

static struct device *device_at(struct snapshot *snapshot, size_t number)
{
    while (snapshot->devices.count <= number)
        *MS_ARRAY_PUSH(snapshot->devices) = (struct device){0};
    return &snapshot->devices.items[number];
}

static void read_segment(struct walk *walk, value dict)
{
    struct loader *loader = &walk->loader;
    struct snapshot *snapshot = loader->snapshot;
    union fields fields = fields_of(loader, dict);
    uint64_t size = number_field(loader, fields.total_size, "total_size", MAX_SIZE);
    uint64_t address = number_field(loader, fields.address, "address", MAX_ADDRESS);
    struct device *device = device_at(
        snapshot,
        fields.device ? number_field(loader, fields.device, "device", MAX_DEVICES - 1) : 0);
    struct entry *made =
        MS_TABLE_AT(&snapshot->dumped_segments, snapshot->dumped_segment_count++, struct entry);
    bool expandable = integer_of(&loader->values, fields.is_expandable);
    *made = (struct entry){.address = address,
                           .size = size,
                           .action = expandable ? ACTION_SEGMENT_MAP : ACTION_SEGMENT_ALLOC,
                           .stack = stack_index(fields.frames),
                           .context = context_index(loader, &fields)};
    struct range segment = entry_range(made);
    ranges_add(&device->last_segments, segment);
    uint64_t stream = snapshot->contexts.items[made->context].stream;
    walk->has_stream |= stream != 0;
    walk->has_null_stream |= stream == 0;
    struct items blocks = list_of(walk, fields.blocks, "blocks");
    for (size_t i = 0; i < blocks.count; i++) {
        const struct entry *block =
            entry_of(walk, blocks.at[i], ACTION_ACTIVE_BLOCK, ACTION_INACTIVE_BLOCK, "blocks");
        if (!block)
            return;
        address = block->address ?: address;
        if (address < segment.begin || address + block->size > segment.end)
            values_fail(&loader->values, "is damaged: a block lies outside its segment");
        if (block->action == ACTION_ACTIVE_BLOCK && block->size)
            *MS_ARRAY_PUSH(device->last_blocks) = (struct block){
                address, block->size, block->requested_size, block->stack, made->context};
        address += block->size;
    }
}

static void read_traces(struct walk *walk, value lists)
{
    struct snapshot *snapshot = walk->loader.snapshot;
    struct items traces = list_of(walk, lists, "device_traces");
    if (traces.count > MAX_DEVICES)
        values_fail(&walk->loader.values, "has more than %d devices, the limit", MAX_DEVICES);
    for (size_t number = 0; number < traces.count && !walk->loader.values.fault; number++) {
        struct items trace = list_of(walk, traces.at[number], "device_traces");
        struct device *device = device_at(snapshot, number);
        device->trace = trace.at;
        device->trace_length = trace.count;
        if (trace.count > snapshot->longest_trace)
            snapshot->longest_trace = trace.count;
        for (size_t i = 0; i < trace.count; i++) {
            const struct entry *event =
                entry_of(walk, trace.at[i], ACTION_NONE, ACTION_WORKSPACE, "device_traces");
            snapshot->has_times |= event && event->time;
            walk->loader.has_npu_frames |= event && event->action == ACTION_WORKSPACE;
        }
    }
}

/* Equal times keep their order, which `size` holds. */
static int by_time(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return MS_ORDER(a->time, b->time) ?: MS_ORDER(a->size, b->size);
}

static void read_annotations(struct walk *walk, value list)
{
    struct snapshot *snapshot = walk->loader.snapshot;
    struct items items = list_of(walk, list, "external_annotations");
    for (size_t i = 0; i < items.count && snapshot->has_times; i++) {
        if (type_of(items.at[i]) != VALUE_ENTRY)
            continue;
        struct entry annotation = snapshot->entries.items[index_of(items.at[i])];
        annotation.size = i;
        if (annotation.action == ACTION_RANGE_BEGIN || annotation.action == ACTION_RANGE_END)
            *MS_ARRAY_PUSH(snapshot->annotations) = annotation;
    }
    MS_ARRAY_SORT(snapshot->annotations, by_time);
}

/* Frees `setting`. */
static void add_setting(struct snapshot *snapshot, const char *key, char *setting)
{
    if (!strstr(snapshot->settings, key))
        ms_append(&snapshot->settings, *snapshot->settings ? "," : "", "%s:%s", key, setting);
    free(setting);
}

/* The text is only what the program set last, so the values beside it complete it. */
static void read_settings(struct walk *walk, value dict)
{
    struct snapshot *snapshot = walk->loader.snapshot;
    const ms_name *npu_text = get_name(walk, dict, "PYTORCH_NPU_ALLOC_CONF");
    const ms_name *text = npu_text ?: get_name(walk, dict, "PYTORCH_CUDA_ALLOC_CONF");
    if (text && !snapshot->device_type)
        snapshot->device_type = npu_text ? MS_DEVICE_NPU : MS_DEVICE_CUDA;
    snapshot->settings = ms_format("%s", text ? text->text : "");
    if (get_integer(walk, dict, "expandable_segments"))
        add_setting(snapshot, "expandable_segments", ms_format("True"));
    uint64_t max_split = get_integer(walk, dict, "max_split_size");
    if (max_split && max_split <= MAX_SIZE) {
        snapshot->rounding.max_split_size = max_split;
        add_setting(snapshot, "max_split_size_mb", ms_format("%" PRIu64, max_split >> 20));
    }
    double threshold =
        real_of(&walk->loader.values, get(walk, dict, "garbage_collection_threshold"));
    if (threshold > 0)
        add_setting(snapshot, "garbage_collection_threshold", ms_format("%g", threshold));
    value divisions = get(walk, dict, "roundup_power2_divisions");
    for (unsigned i = 0; i < MS_COUNT(snapshot->rounding.divisions); i++) {
        char mebibytes[16];
        snprintf(mebibytes, sizeof mebibytes, "%u", 1U << i);
        snapshot->rounding.divisions[i] = get_integer(walk, divisions, mebibytes);
    }
}

/* What the snapshot sink adds, since a snapshot itself names no device type or process. */
static void read_origin(struct walk *walk, value dict)
{
    struct snapshot *snapshot = walk->loader.snapshot;
    uint64_t type = get_integer(walk, dict, "device_type");
    if (!snapshot->device_type && type <= MS_DEVICE_CUDA)
        snapshot->device_type = (uint32_t)type;
    snapshot->rounding.none = get_integer(walk, dict, "block_sizes");
    snapshot->facts.pid = (uint32_t)get_integer(walk, dict, "pid");
    snapshot->facts.rank = (int32_t)get_integer(walk, dict, "rank");
    snapshot->facts.host = get_name(walk, dict, "host");
    snapshot->pool_name = get_name(walk, dict, "pool");
}

/* torch_npu pads its requests, and its default stream is a pointer where CUDA's is 0. */
static void infer_device_type(struct walk *walk)
{
    struct loader *loader = &walk->loader;
    struct snapshot *snapshot = loader->snapshot;
    bool padded = false, unpadded = false;
    for (size_t number = 0; number < snapshot->devices.count; number++) {
        const struct device *device = &snapshot->devices.items[number];
        for (size_t i = 0; i < device->last_blocks.count; i++) {
            const struct block *block = &device->last_blocks.items[i];
            if (!block->requested_size || block->requested_size % MIN_BLOCK)
                continue;
            unpadded |= block->size == block->requested_size;
            padded |= block->size == block->requested_size + MIN_BLOCK && block->size <= MAX_SMALL;
        }
    }
    bool like_cuda =
        loader->has_cuda_frames || snapshot->has_times || walk->has_null_stream || unpadded;
    bool is_npu =
        loader->has_npu_frames || (padded && !unpadded) || (walk->has_stream && !like_cuda);
    if (!snapshot->device_type)
        snapshot->device_type = is_npu ? MS_DEVICE_NPU : MS_DEVICE_CUDA;
    snapshot->rounding.padding =
        snapshot->device_type == MS_DEVICE_NPU && !unpadded ? NPU_PADDING : 0;
}

static void read_top(struct walk *walk, value top)
{
    /* torch.cuda.memory_snapshot() returns the segments alone. */
    struct items bare = items_of(&walk->loader.values, top, VALUE_LIST);
    value list =
        bare.count && get(walk, bare.at[0], "total_size") ? top : get(walk, top, "segments");
    if (!list)
        values_fail(&walk->loader.values,
                    "is a pickle, but not a snapshot: it has no \"segments\"");
    struct items segments = list_of(walk, list, "segments");
    for (size_t i = 0; i < segments.count && !walk->loader.values.fault; i++)
        read_segment(walk, segments.at[i]);
    read_traces(walk, get(walk, top, "device_traces"));
    read_annotations(walk, get(walk, top, "external_annotations"));
    if (get(walk, top, "memscope"))
        read_origin(walk, get(walk, top, "memscope"));
    if (get(walk, top, "allocator_settings"))
        read_settings(walk, get(walk, top, "allocator_settings"));
    infer_device_type(walk);
}

void snapshot_load(struct snapshot *snapshot, int fd)
{
    struct walk walk = {0};
    loader_open(&walk.loader, snapshot);
    struct values *values = &walk.loader.values;
    struct pickle pickle = {snapshot->self, snapshot->path, fd,
                            values,         loader_convert, &walk.loader};
    value top = unpickle(&pickle);
    walk.items_left = pickle.bytes_read;
    if (!values->fault)
        read_top(&walk, top);
    if (values->fault)
        ms_fail(snapshot->self, "%s %s", snapshot->path, values->fault);
    snapshot->trace_storage = values->items;
    values->items = NULL;
    loader_close(&walk.loader);
}
