/* SPDX-License-Identifier: Apache-2.0 */
#include "convert.h"

#include "../../common/sources/labels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_KEYS 256 /* looked at in a dictionary that many others may share */
#define NS_PER_US 1000
#define MAX_TIME_US (INT64_MAX / NS_PER_US)

struct meaning {
    uint8_t key;
    uint8_t action;
};

static const struct {
    const char *name;
    enum action action;
} actions[] = {
    {"alloc", ACTION_ALLOC},
    {"free_requested", ACTION_FREE_REQUESTED},
    {"free_completed", ACTION_FREE_COMPLETED},
    {"free", ACTION_FREE_COMPLETED},
    {"segment_alloc", ACTION_SEGMENT_ALLOC},
    {"segment_free", ACTION_SEGMENT_FREE},
    {"segment_map", ACTION_SEGMENT_MAP},
    {"segment_unmap", ACTION_SEGMENT_UNMAP},
    {"oom", ACTION_OOM},
    {"snapshot", ACTION_SNAPSHOT},
    {"annotate", ACTION_ANNOTATE},
    {"workspace_snapshot", ACTION_WORKSPACE},
    {"START", ACTION_RANGE_BEGIN},
    {"END", ACTION_RANGE_END},
    {"active_allocated", ACTION_ACTIVE_BLOCK},
    {"active_pending_free", ACTION_ACTIVE_BLOCK},
    {"active_awaiting_free", ACTION_ACTIVE_BLOCK},
    {"inactive", ACTION_INACTIVE_BLOCK},
};

static struct meaning *meaning_of(struct loader *loader, value text)
{
    uint32_t index = type_of(text) == VALUE_TEXT ? (uint32_t)index_of(text) : 0;
    return MS_TABLE_AT(&loader->meanings, index, struct meaning);
}

static struct meaning *define(struct loader *loader, const char *text)
{
    return meaning_of(loader, value_at(VALUE_TEXT, ms_intern(loader->snapshot->self, text)->index));
}

void loader_open(struct loader *loader, struct snapshot *snapshot)
{
    *loader = (struct loader){snapshot};
#define DEFINE_KEY(name) define(loader, #name)->key = offsetof(union fields, name) / sizeof(value);
    SNAPSHOT_KEYS(DEFINE_KEY)
    for (size_t i = 0; i < MS_COUNT(actions); i++)
        define(loader, actions[i].name)->action = actions[i].action;
    *MS_ARRAY_PUSH(snapshot->stacks) = (struct stack){0};
    *MS_ARRAY_PUSH(snapshot->contexts) = (struct context){0};
}

void loader_close(struct loader *loader)
{
    values_free(&loader->values);
    ms_table_free(&loader->meanings);
    ms_table_free(&loader->frames);
    ms_table_free(&loader->frame_flags);
    ms_map_free(&loader->stacks, NULL);
    ms_map_free(&loader->contexts, NULL);
}

union fields fields_of(struct loader *loader, value dict)
{
    union fields fields = {.by_number = {0}};
    struct items items = items_of(&loader->values, dict, VALUE_DICT);
    for (size_t i = 0; i + 1 < items.count && i / 2 < MAX_KEYS; i += 2)
        fields.by_number[meaning_of(loader, items.at[i])->key] = items.at[i + 1];
    return fields;
}

uint32_t stack_index(value frames)
{
    return type_of(frames) == VALUE_STACK ? (uint32_t)index_of(frames) : 0;
}

uint64_t number_field(struct loader *loader, value field, const char *key, uint64_t most)
{
    uint64_t number = integer_of(&loader->values, field);
    if (is_integer(field) && number <= most)
        return number;
    values_fail(&loader->values, "is damaged: a value of \"%s\" is %s", key,
                !field              ? "missing"
                : is_integer(field) ? "negative or too large"
                                    : "no integer");
    return 0;
}

static const ms_label *with_label_if_set(struct loader *loader, const ms_label *labels,
                                         const char *key, const ms_name *text)
{
    ms_instance *self = loader->snapshot->self;
    return text && text->length && strcmp(text->text, "N/A") != 0
               ? ms_label_with(self, labels, ms_intern(self, key), text)
               : labels;
}

uint32_t context_index(struct loader *loader, const union fields *fields)
{
    struct values *values = &loader->values;
    struct snapshot *snapshot = loader->snapshot;
    struct items pool = items_of(values, fields->pool_id ?: fields->segment_pool_id, VALUE_LIST);
    struct {
        uint64_t stream, user, region, pool[2];
    } key = {integer_of(values, fields->stream), fields->user_metadata, fields->compile_context};
    for (size_t i = 0; i < MS_COUNT(key.pool) && i < pool.count; i++)
        key.pool[i] = integer_of(values, pool.at[i]);
    uint64_t hash = XXH3_64bits(&key, sizeof key);
    uintptr_t known = (uintptr_t)ms_map_get(&loader->contexts, hash);
    if (known)
        return (uint32_t)(known - 1);

    const ms_label *labels = with_label_if_set(loader, NULL, "user", name_of(values, key.user));
    labels = with_label_if_set(loader, labels, "compile_context", name_of(values, key.region));
    if (key.pool[0] || key.pool[1]) {
        char *id = ms_format("%" PRIu64 "-%" PRIu64, key.pool[0], key.pool[1]);
        labels = with_label(snapshot->self, labels, MS_PRIVATE_POOL, id);
        snapshot->private_pool_key = labels->key;
        free(id);
    }
    *MS_ARRAY_PUSH(snapshot->contexts) = (struct context){key.stream, labels};
    ms_map_put(&loader->contexts, hash, (void *)snapshot->contexts.count);
    return (uint32_t)(snapshot->contexts.count - 1);
}

/* A block from before the recording, or a clock that was not read, has no valid time. */
static uint64_t time_of(struct loader *loader, value time_us)
{
    uint64_t time = integer_of(&loader->values, time_us);
    return time <= MAX_TIME_US ? time * NS_PER_US : 0;
}

static struct entry event_of(struct loader *loader, const union fields *fields)
{
    enum action action = meaning_of(loader, fields->action)->action;
    struct entry entry = {.action = action <= ACTION_WORKSPACE ? action : ACTION_NONE,
                          .time = time_of(loader, fields->time_us),
                          .stack = stack_index(fields->frames),
                          .context = context_index(loader, fields)};
    if (entry.action == ACTION_NONE || action == ACTION_SNAPSHOT)
        return entry;
    if (action == ACTION_OOM) {
        /* A program can ask for any size. */
        uint64_t size = number_field(loader, fields->size, "size", UINT64_MAX);
        entry.size = size < MAX_SIZE ? size : MAX_SIZE;
        entry.device_free = fields->device_free
                                ? number_field(loader, fields->device_free, "device_free", MAX_SIZE)
                                : UINT64_MAX;
        return entry;
    }
    entry.address = number_field(loader, fields->addr, "addr", MAX_ADDRESS);
    if (action != ACTION_ANNOTATE)
        entry.size = number_field(loader, fields->size, "size", MAX_SIZE);
    return entry;
}

/* The oldest files keep the request and the stack in a history, and give no address. */
static struct entry block_of(struct loader *loader, const union fields *fields)
{
    struct items history = items_of(&loader->values, fields->history, VALUE_LIST);
    union fields old = fields_of(loader, history.count ? history.at[0] : VALUE_NONE);
    value requested = fields->requested_size ?: old.real_size;
    enum action state = meaning_of(loader, fields->state)->action;
    if (state < ACTION_ACTIVE_BLOCK)
        values_fail(&loader->values, "is damaged: a block has an unknown state");
    return (struct entry){
        .address =
            fields->address ? number_field(loader, fields->address, "address", MAX_ADDRESS) : 0,
        .size = number_field(loader, fields->size, "size", MAX_SIZE),
        .action = state == ACTION_ACTIVE_BLOCK ? state : ACTION_INACTIVE_BLOCK,
        .requested_size = requested && state == ACTION_ACTIVE_BLOCK
                              ? number_field(loader, requested, "requested_size", MAX_SIZE)
                              : 0,
        .stack = stack_index(fields->frames ?: old.frames)};
}

/* A dictionary is known by its keys, because its place in the file is not yet known. */
value loader_convert(void *context, unsigned type, const value *items, size_t count)
{
    struct loader *loader = context;
    struct snapshot *snapshot = loader->snapshot;
    if (type == VALUE_LIST)
        return convert_stack(loader, items, count);
    union fields fields = {.by_number = {0}};
    for (size_t i = 0; i + 1 < count; i += 2)
        fields.by_number[meaning_of(loader, items[i])->key] = items[i + 1];

    const ms_name *name = name_of(&loader->values, fields.name);
    enum action stage = meaning_of(loader, fields.stage)->action;
    if (fields.action)
        *MS_ARRAY_PUSH(snapshot->entries) = event_of(loader, &fields);
    else if (fields.state && fields.size)
        *MS_ARRAY_PUSH(snapshot->entries) = block_of(loader, &fields);
    else if (name && (stage == ACTION_RANGE_BEGIN || stage == ACTION_RANGE_END))
        *MS_ARRAY_PUSH(snapshot->entries) =
            (struct entry){.name = name, .action = stage, .time = time_of(loader, fields.time_us)};
    else
        return fields.filename ? convert_frame(loader, &fields) : VALUE_UNSET;
    return value_checked(&loader->values, VALUE_ENTRY, snapshot->entries.count - 1);
}
