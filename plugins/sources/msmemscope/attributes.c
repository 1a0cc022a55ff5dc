/* SPDX-License-Identifier: Apache-2.0 */
/* What the keys in the Attr column mean, in msMemScope's dumps and in those of our own sinks. */
#include "../../common/sources/cann_names.h"
#include "attr_list.h"
#include "draft.h"

#include <stdlib.h>

static uint64_t signed_number(struct cell text)
{
    bool negative = cell_skip(&text, "-");
    uint64_t value;
    return !cell_number(text, &value) ? 0 : negative ? -value : value;
}

static void read_size(struct draft *draft, struct cell text)
{
    cell_skip(&text, "-"); /* the frees of old dumps */
    draft->row.size = draft_number(draft, "the size", text, INT64_MAX);
    draft->has_size = true;
}

/* The keys that any row may have. A label's text could repeat one, so the first counts. */
static bool common_attribute(struct draft *draft, struct cell key, struct cell value)
{
    struct row *row = &draft->row;
    if (cell_is(key, "addr")) {
        if (!draft->has_address)
            row->address = draft_number(draft, "the address", value, UINT64_MAX);
        draft->has_address = true;
    } else if (cell_is(key, "size")) {
        if (!draft->has_size)
            read_size(draft, value);
    } else if (cell_is(key, "total")) {
        if (row->total == UNKNOWN_SIZE && cell_number(value, &row->total) != NUMBER_EXACT)
            row->total = UNKNOWN_SIZE;
    } else if (cell_is(key, "host")) {
        row->host = draft_name(draft, value);
    } else {
        return false;
    }
    return true;
}

static void block_attribute(struct draft *draft, struct cell key, struct cell value)
{
    /* A replay works these out again. */
    static const char *const derived[] = {"allocation_id", "pinned", "inefficient_type"};
    struct row *row = &draft->row;
    if (cell_is(key, "shadow")) {
        draft->shadow = cell_is(value, "true");
        return;
    }
    if (cell_is(key, "used")) {
        if (cell_number(value, &row->used) != NUMBER_EXACT)
            row->used = 0;
        return;
    }
    for (size_t i = 0; i < MS_COUNT(derived); i++)
        if (cell_is(key, derived[i]))
            return;
    if (row->kind == MS_FREE || cell_absent(key) || cell_absent(value) ||
        count_labels(row->labels) >= MAX_LABELS)
        return;
    if (cell_is(key, "MID")) {
        key = cell_of("module");
        value = cell_of(module_name((uint32_t)signed_number(value)));
    }
    row->labels = ms_label_with(draft->dump->self, row->labels, draft_name(draft, key),
                                draft_name(draft, value));
}

/* torch.Size([2, 3]) or [2,3,] */
static void read_shape(struct draft *draft, struct cell text)
{
    int64_t shape[MS_MAX_RANK];
    uint32_t rank = 0;
    cell_take(&text, '[');
    for (text = cell_take(&text, ']'); text.length && rank < MS_MAX_RANK;)
        shape[rank++] = (int64_t)signed_number(cell_trim(cell_take(&text, ',')));
    struct row_extra *wider = ms_alloc(1, sizeof *wider + rank * sizeof *shape);
    *wider = *draft_extra(draft);
    wider->tensor.shape = memcpy(wider->shape, shape, rank * sizeof *shape);
    wider->tensor.rank = rank;
    free(draft->row.extra);
    draft->row.extra = wider;
}

static uint64_t ending_of(struct cell text)
{
    static const char *const endings[] = {[MS_ENDING_EXIT] = "exit",
                                          [MS_ENDING_SIGNAL] = "signal",
                                          [MS_ENDING_EXEC] = "exec",
                                          [MS_ENDING_RUNNING] = "running"};
    for (size_t i = MS_ENDING_EXIT; i < MS_COUNT(endings); i++)
        if (cell_is(text, endings[i]))
            return i;
    return MS_ENDING_UNKNOWN;
}

enum target {
    TO_ADDRESS,
    TO_SIZE,
    TO_VALUE,
    TO_ID,
    TO_STREAM,
    TO_NAME,
    TO_CATEGORY,
    TO_TEXT,
    TO_POOL,
    TO_ACCESSED_POOL,
    TO_DTYPE,
    TO_FORMAT,
    TO_SHAPE,
    TO_ENDING,
    TO_FLAG,
};

static const struct key {
    const char *name;
    enum target target;
    uint16_t flag;
} keys[] = {
    {"type", TO_ACCESSED_POOL},
    {"dtype", TO_DTYPE},
    {"format", TO_FORMAT},
    {"shape", TO_SHAPE},
    {"path", TO_TEXT},
    {"workspace_ptr", TO_ADDRESS},
    {"workspace_size", TO_SIZE},
    {"streamId", TO_STREAM},
    {"steamId", TO_STREAM},
    {"taskId", TO_ADDRESS},
    {"func", TO_NAME},
    {"req_size", TO_SIZE},
    {"free", TO_VALUE},
    /* Only our own sinks write the rest. */
    {"category", TO_CATEGORY},
    {"read", TO_FLAG, MS_EVENT_READ},
    {"kernel", TO_FLAG, MS_EVENT_KERNEL},
    {"status", TO_VALUE},
    {"launch_id", TO_ID},
    {"device_time", TO_VALUE},
    {"range_id", TO_ID},
    {"implied", TO_FLAG, MS_EVENT_IMPLIED},
    {"sampled", TO_FLAG, MS_EVENT_SAMPLED},
    {"level", TO_CATEGORY},
    {"new_addr", TO_VALUE},
    {"pool", TO_POOL},
    {"checksum", TO_VALUE},
    {"when", TO_FLAG, MS_EVENT_AFTER},
    {"output", TO_FLAG, MS_EVENT_WRITE},
    {"tensor", TO_TEXT},
    {"ending", TO_ENDING},
    {"events", TO_SIZE},
};

static void store(struct draft *draft, const struct key *key, struct cell value)
{
    struct row *row = &draft->row;
    struct row_extra *extra = draft_extra(draft);
    switch (key->target) {
    case TO_ADDRESS:
        row->address = signed_number(value);
        break;
    case TO_SIZE:
        read_size(draft, value);
        break;
    case TO_VALUE:
        extra->value = signed_number(value);
        break;
    case TO_ID:
        extra->id = signed_number(value);
        break;
    case TO_STREAM:
        extra->stream = signed_number(value);
        break;
    case TO_NAME:
        row->name = draft_name(draft, value);
        break;
    case TO_CATEGORY:
        extra->category = draft_name(draft, value);
        break;
    case TO_TEXT:
        draft_text(draft, value);
        break;
    case TO_POOL:
        row->allocator = draft_allocator(draft, value);
        break;
    case TO_ACCESSED_POOL:
        if (!draft->dump->host)
            extra->category = ms_intern(draft->dump->self, cell_is(value, "ATB") ? "ATB" : "ATEN");
        break;
    case TO_DTYPE:
        extra->tensor.dtype = draft_name(draft, value);
        break;
    case TO_FORMAT:
        extra->tensor.format = draft_name(draft, value);
        break;
    case TO_SHAPE:
        read_shape(draft, value);
        break;
    case TO_ENDING:
        extra->id = ending_of(value);
        break;
    case TO_FLAG:
        row->flags |= cell_is(value, "true") || cell_is(value, "after") ? key->flag : 0;
        break;
    }
}

static void other_attribute(struct draft *draft, struct cell key, struct cell value)
{
    for (const struct key *known = keys; known < keys + MS_COUNT(keys); known++) {
        if (cell_is(key, known->name)) {
            store(draft, known, value);
            return;
        }
    }
}

static void process_attribute(struct draft *draft, struct cell key, struct cell value)
{
    struct row_extra *extra = draft_extra(draft);
    if (cell_is(key, "parent"))
        extra->process.parent_pid = (uint32_t)signed_number(value);
    else if (cell_is(key, "rank"))
        extra->process.rank_plus_one = (uint32_t)signed_number(value) + 1;
    else if (cell_is(key, "forked"))
        extra->process.forked = cell_is(value, "true");
}

static void snapshot_attribute(struct draft *draft, struct cell key, struct cell value)
{
    struct row_extra *extra = draft_extra(draft);
    if (cell_is(key, "free"))
        extra->value = signed_number(value);
    else if (cell_is(key, "total") || cell_is(key, "host"))
        common_attribute(draft, key, value);
    const char *before = extra->text ? extra->text : "";
    if (strlen(before) + key.length + value.length >= MS_MAX_TEXT)
        return;
    char *text = ms_format("%s%.*s=%.*s\n", before, (int)key.length, key.text, (int)value.length,
                           value.text);
    draft_text(draft, cell_of(text));
    free(text);
}

static bool is_failure_label(struct cell key)
{
    return cell_is(key, MS_FINAL) || cell_is(key, MS_LIMIT_BYTES) ||
           cell_is(key, MS_DRIVER_BYTES) || cell_is(key, MS_UNMAPPED_BYTES) ||
           cell_is(key, "module");
}

static bool describes_block(uint16_t kind, struct cell key)
{
    if (kind == MS_OOM)
        return is_failure_label(key);
    return (kind == MS_ALLOC || kind == MS_FREE || kind == MS_LABEL) && !cell_is(key, "sampled");
}

void draft_attributes(struct draft *draft)
{
    uint16_t kind = draft->row.kind;
    struct cell cell = draft->cells[COLUMN_ATTR], key, value;
    if (cell.length && cell.text[0] == '{' && cell_end(cell)[-1] != '}')
        draft_reject(draft, "the Attr", cell, "has no closing brace");
    for (struct attributes walk = attributes_of(cell); attributes_next(&walk, &key, &value);) {
        if (kind == MS_SNAPSHOT)
            snapshot_attribute(draft, key, value);
        else if (common_attribute(draft, key, value))
            continue;
        else if (describes_block(kind, key))
            block_attribute(draft, key, value);
        else if (kind == MS_PROCESS_BEGIN)
            process_attribute(draft, key, value);
        else
            other_attribute(draft, key, value);
    }
}
