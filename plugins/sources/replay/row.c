/* SPDX-License-Identifier: Apache-2.0 */
/* Makes a row of a dump's cells. */
#include "dump.h"

#include <ctype.h>
#include <stdlib.h>

/* Old dumps hold microseconds under any header. As nanoseconds, this is a day in 1973. */
#define MICROSECONDS_BELOW UINT64_C(100000000000000000)
#define MAX_SHOWN 60

/* The row that is being made. */
struct draft {
    struct dump *dump;
    struct cell cells[COLUMN_COUNT];
    struct row row;
    bool has_address;
    bool has_size;
    bool shadow;
    bool damaged;
};

static void complain(struct draft *draft, const char *what, struct cell text, const char *why)
{
    if (!draft->damaged)
        dump_damage(draft->dump, "%s \"%.*s\" %s", what,
                    text.length < MAX_SHOWN ? (int)text.length : MAX_SHOWN, text.text, why);
    draft->damaged = true;
}

static uint64_t number(struct draft *draft, const char *what, struct cell text, uint64_t most)
{
    uint64_t value;
    enum number quality = cell_number(text, &value);
    if (quality == NUMBER_ROUNDED)
        complain(draft, what, text, "has lost digits, as in a spreadsheet: use the original file");
    else if (quality == NUMBER_BAD || value > most)
        complain(draft, what, text, "is not a valid number");
    return value;
}

static const ms_name *name_of(const struct draft *draft, struct cell text)
{
    return cell_absent(text) ? NULL : ms_intern_bytes(draft->dump->self, text.text, text.length);
}

static struct row_extra *extra(struct draft *draft)
{
    if (!draft->row.extra)
        draft->row.extra = ms_alloc(1, sizeof *draft->row.extra);
    return draft->row.extra;
}

static void set_text(struct draft *draft, struct cell text)
{
    free(extra(draft)->text);
    extra(draft)->text = ms_utf8_copy(text.text, text.length);
}

static void add_label(struct draft *draft, struct cell key, struct cell value)
{
    if (!cell_absent(key) && !cell_absent(value))
        draft->row.labels = ms_label_with(draft->dump->self, draft->row.labels, name_of(draft, key),
                                          name_of(draft, value));
}

/* ---- The Event and Event Type columns ---- */

static const struct meaning {
    const char *event;
    const char *type; /* NULL for any */
    uint16_t kind;
    uint16_t flags;
    const char *category;
} meanings[] = {
    {"MALLOC", NULL, MS_ALLOC},
    {"FREE", NULL, MS_FREE},
    {"OP_LAUNCH", "ATEN_START", MS_OP_BEGIN, 0, "ATEN"},
    {"OP_LAUNCH", "ATEN_END", MS_OP_END, 0, "ATEN"},
    {"OP_LAUNCH", "ATB_START", MS_OP_BEGIN, 0, "ATB"},
    {"OP_LAUNCH", "ATB_END", MS_OP_END, 0, "ATB"},
    {"ACCESS", "READ", MS_ACCESS, MS_EVENT_READ},
    {"ACCESS", "WRITE", MS_ACCESS, MS_EVENT_WRITE},
    {"ACCESS", NULL, MS_ACCESS},
    {"KERNEL_LAUNCH", "KERNEL_LAUNCH", MS_LAUNCH},
    {"KERNEL_LAUNCH", "KERNEL_EXECUTE_START", ROW_TASK_START},
    {"KERNEL_LAUNCH", "KERNEL_EXECUTE_END", ROW_TASK_END},
    {"KERNEL_LAUNCH", "KERNEL_START", MS_KERNEL_BEGIN, 0, "ATB"},
    {"KERNEL_LAUNCH", "KERNEL_END", MS_KERNEL_END, 0, "ATB"},
    {"MSTX", "Mark", MS_MARK},
    {"MSTX", "Range_start", MS_RANGE_BEGIN},
    {"MSTX", "Range_end", MS_RANGE_END},
    {"SYSTEM", "START_TRACE", MS_CAPTURE_START},
    {"SYSTEM", "STOP_TRACE", MS_CAPTURE_STOP},
    {"SYSTEM", "STEP", ROW_STEP_DONE},
    {"SYSTEM", NULL, MS_SYSTEM},
    {"SNAPSHOT", NULL, MS_SNAPSHOT},
    {"OOM_DETAIL", "OOM_TRIGGER", MS_OOM},
    /* Lists of live blocks, which the other rows already imply. */
    {"OOM_DETAIL", NULL, ROW_IGNORED},
    {"LIVE", NULL, ROW_IGNORED},
};

static const struct meaning *meaning_of(struct cell event, struct cell type)
{
    for (const struct meaning *at = meanings; at < meanings + MS_COUNT(meanings); at++)
        if (cell_is(event, at->event) && (!at->type || cell_is(type, at->type)))
            return at;
    return NULL;
}

static const ms_allocator *allocator_of(struct draft *draft, struct cell name)
{
    static const struct {
        const char *name;
        const char *family;
        uint32_t level;
    } pools[] = {
        {"PTA", NULL, MS_LEVEL_POOL},
        {"HAL", "HAL", MS_LEVEL_SYSTEM},
        {"HOST_PINNED", "HAL", MS_LEVEL_SYSTEM},
        {"PTA_WORKSPACE", NULL, MS_LEVEL_POOL},
        {"MINDSPORE", NULL, MS_LEVEL_POOL},
        {"ATB", NULL, MS_LEVEL_NESTED},
        {"TORCH", NULL, MS_LEVEL_SYSTEM},
        {"HEAP", NULL, MS_LEVEL_SYSTEM},
        {"MMAP", NULL, MS_LEVEL_SYSTEM},
    };
    ms_instance *self = draft->dump->self;
    if (cell_is(name, "HOST"))
        name = cell_of("HEAP");
    for (size_t i = 0; i < MS_COUNT(pools); i++)
        if (cell_is(name, pools[i].name))
            return ms_allocator_get(self, pools[i].name, pools[i].family, pools[i].level);
    if (!cell_absent(name))
        return ms_allocator_get(self, name_of(draft, name)->text, NULL, MS_LEVEL_POOL);
    complain(draft, "the Event Type", name, "names no pool");
    return NULL;
}

/* ---- The columns that all rows have ---- */

static void read_time(struct draft *draft)
{
    struct cell text = draft->cells[COLUMN_TIME];
    uint64_t time;
    enum number quality = cell_number(text, &time);
    if (quality == NUMBER_BAD || !time || time > INT64_MAX)
        complain(draft, "the Timestamp", text, "is not a valid number");
    draft->dump->rounded_times += quality == NUMBER_ROUNDED;
    draft->dump->whole_times += quality == NUMBER_EXACT && time % 10000 == 0;
    bool microseconds = time >= MICROSECONDS_BELOW / 1000 && time < INT64_MAX / 1000;
    draft->row.time = microseconds ? time * 1000 : time;
}

static uint32_t read_id(struct draft *draft, const char *what, enum column column)
{
    struct cell text = draft->cells[column];
    return cell_is(text, "N/A") || cell_is(text, "-1")
               ? 0
               : (uint32_t)number(draft, what, text, UINT32_MAX);
}

static ms_device read_device(struct draft *draft)
{
    struct cell text = draft->cells[COLUMN_DEVICE];
    if (cell_absent(text))
        return 0;
    if (cell_is(text, "cpu") || cell_is(text, "host"))
        return MS_CPU;
    bool cuda = cell_skip(&text, "cuda:");
    cell_skip(&text, "npu:");
    return MS_DEVICE(cuda ? MS_DEVICE_CUDA : MS_DEVICE_NPU,
                     number(draft, "the Device Id", text, UINT16_MAX));
}

/* ---- The Attr column ---- */

/* torch.Size([2, 3]) or [2,3,] */
static void read_shape(struct draft *draft, struct cell text)
{
    int64_t shape[MS_MAX_RANK];
    uint32_t rank = 0;
    cell_take(&text, '[');
    for (text = cell_take(&text, ']'); text.length && rank < MS_MAX_RANK;) {
        struct cell item = cell_trim(cell_take(&text, ','));
        bool negative = cell_skip(&item, "-");
        uint64_t length;
        if (cell_number(item, &length))
            shape[rank++] = (int64_t)(negative ? -length : length);
    }
    struct row_extra *wider = ms_alloc(1, sizeof *wider + rank * sizeof *shape);
    *wider = *extra(draft);
    wider->tensor.shape = memcpy(wider->shape, shape, rank * sizeof *shape);
    wider->tensor.rank = rank;
    free(draft->row.extra);
    draft->row.extra = wider;
}

static void read_size(struct draft *draft, struct cell text)
{
    cell_skip(&text, "-"); /* the frees of old dumps */
    draft->row.size = number(draft, "the size", text, INT64_MAX);
    draft->has_size = true;
}

static void block_attribute(struct draft *draft, struct cell key, struct cell value)
{
    /* Replaying works these out again. */
    static const char *const derived[] = {"allocation_id", "used", "pinned", "inefficient_type"};
    if (cell_is(key, "shadow")) {
        draft->shadow = cell_is(value, "true");
        return;
    }
    for (size_t i = 0; i < MS_COUNT(derived); i++)
        if (cell_is(key, derived[i]))
            return;
    if (draft->row.kind == MS_ALLOC)
        add_label(draft, key, value);
}

static void other_attribute(struct draft *draft, struct cell key, struct cell value)
{
    if (cell_is(key, "type"))
        extra(draft)->category =
            ms_intern(draft->dump->self, cell_is(value, "ATB") ? "ATB" : "ATEN");
    else if (cell_is(key, "dtype"))
        extra(draft)->tensor.dtype = name_of(draft, value);
    else if (cell_is(key, "format"))
        extra(draft)->tensor.format = name_of(draft, value);
    else if (cell_is(key, "shape"))
        read_shape(draft, value);
    else if (cell_is(key, "path"))
        set_text(draft, value);
    else if (cell_is(key, "streamId") || cell_is(key, "steamId"))
        cell_number(value, &extra(draft)->stream);
    else if (cell_is(key, "taskId") || cell_is(key, "workspace_ptr"))
        cell_number(value, &draft->row.address);
    else if (cell_is(key, "workspace_size") || cell_is(key, "req_size"))
        read_size(draft, value);
    else if (cell_is(key, "free"))
        cell_number(value, &extra(draft)->value);
    else if (cell_is(key, "func"))
        draft->row.name = name_of(draft, value);
}

static void add_snapshot_line(struct draft *draft, struct cell key, struct cell value)
{
    const char *before = extra(draft)->text ? extra(draft)->text : "";
    if (strlen(before) + key.length + value.length >= MS_MAX_TEXT)
        return;
    char *text = ms_format("%s%.*s=%.*s\n", before, (int)key.length, key.text, (int)value.length,
                           value.text);
    set_text(draft, cell_of(text));
    free(text);
}

static void read_attributes(struct draft *draft)
{
    struct row *row = &draft->row;
    struct cell cell = draft->cells[COLUMN_ATTR], key, value;
    if (cell.length && cell.text[0] == '{' && cell_end(cell)[-1] != '}')
        complain(draft, "the Attr", cell, "has no closing brace");
    for (struct attributes walk = attributes_of(cell); attributes_next(&walk, &key, &value);) {
        if (row->kind == MS_SNAPSHOT)
            add_snapshot_line(draft, key, value);
        if (cell_is(key, "addr")) {
            row->address = number(draft, "the address", value, UINT64_MAX);
            draft->has_address = true;
        } else if (cell_is(key, "size")) {
            read_size(draft, value);
        } else if (cell_is(key, "total")) {
            if (cell_number(value, &row->total) != NUMBER_EXACT)
                row->total = UNKNOWN_SIZE;
        } else if (row->kind == MS_ALLOC || row->kind == MS_FREE) {
            block_attribute(draft, key, value);
        } else {
            other_attribute(draft, key, value);
        }
    }
}

/* ---- What each kind needs besides ---- */

static void read_stack(struct draft *draft)
{
    draft->row.stack = dump_stack(draft->dump, draft->cells[COLUMN_PYTHON_STACK],
                                  draft->cells[COLUMN_NATIVE_STACK]);
}

/* Attr is asked first: a spreadsheet leaves it alone, but rounds a decimal Ptr. */
static void need_address(struct draft *draft)
{
    if (!draft->has_address)
        draft->row.address = number(draft, "the Ptr", draft->cells[COLUMN_POINTER], UINT64_MAX);
}

static void finish_block(struct draft *draft)
{
    struct row *row = &draft->row;
    row->allocator = allocator_of(draft, draft->cells[COLUMN_TYPE]);
    need_address(draft);
    if (row->kind == MS_ALLOC && !draft->has_size)
        complain(draft, "the Attr", draft->cells[COLUMN_ATTR], "holds no size");
    if (row->kind == MS_ALLOC)
        read_stack(draft);
    if (draft->shadow)
        row->flags |= MS_EVENT_HIDDEN;
    if (draft->shadow && row->kind == MS_FREE)
        row->kind = ROW_SHADOW_FREE;
}

static const ms_name *milestone(const struct draft *draft)
{
    struct cell type = draft->cells[COLUMN_TYPE];
    return name_of(draft, cell_is(type, "acl init")       ? cell_of("ACL_INIT")
                          : cell_is(type, "acl finalize") ? cell_of("ACL_FINI")
                                                          : type);
}

/* The csv sink puts a quote before what a spreadsheet would take for a formula. */
static struct cell unguarded(struct cell text)
{
    if (text.length > 1 && text.text[0] == '\'' && text.text[1] && strchr("=+-@\t\r", text.text[1]))
        cell_skip(&text, "'");
    return text;
}

static void finish(struct draft *draft)
{
    struct row *row = &draft->row;
    struct cell name = draft->cells[COLUMN_NAME];
    switch (row->kind) {
    case MS_ALLOC:
    case MS_FREE:
        finish_block(draft);
        break;
    case MS_OOM:
        if (!row->allocator)
            row->allocator = allocator_of(draft, cell_of("HAL"));
        read_stack(draft);
        break;
    case MS_MARK:
    case MS_RANGE_BEGIN:
        set_text(draft, name);
        break;
    case MS_RANGE_END:
        if (cell_skip(&name, "Range end from id "))
            cell_number(name, &extra(draft)->id);
        break;
    case ROW_STEP_DONE:
        extra(draft)->id = number(draft, "the step", cell_trim(name), UINT32_MAX - 1);
        break;
    case MS_SYSTEM:
        row->name = milestone(draft);
        break;
    case MS_ACCESS:
        need_address(draft);
        /* fall through */
    default:
        row->name = name_of(draft, name);
    }
}

void dump_add(struct dump *dump, const struct layout *layout, const struct cell *cells,
              size_t count)
{
    struct draft draft = {.dump = dump, .row.total = UNKNOWN_SIZE};
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        size_t position = (size_t)layout->position[column];
        struct cell cell = position < count ? unguarded(cells[position]) : cell_of("");
        draft.cells[column] = column == COLUMN_NAME ? cell : cell_trim(cell);
    }
    const struct meaning *meaning = meaning_of(draft.cells[COLUMN_EVENT], draft.cells[COLUMN_TYPE]);
    if (!meaning)
        complain(&draft, "the Event", draft.cells[COLUMN_EVENT], "or its Event Type is unknown");
    if (!meaning || meaning->kind == ROW_IGNORED)
        return;

    struct row *row = &draft.row;
    row->kind = meaning->kind;
    row->flags = meaning->flags;
    if (meaning->category)
        extra(&draft)->category = ms_intern(dump->self, meaning->category);
    row->order = layout->position[COLUMN_ID] < 0
                     ? dump->count
                     : number(&draft, "the ID", draft.cells[COLUMN_ID], UINT64_MAX);
    read_time(&draft);
    row->pid = read_id(&draft, "the Process Id", COLUMN_PID);
    row->tid = read_id(&draft, "the Thread Id", COLUMN_TID);
    row->device = read_device(&draft);
    read_attributes(&draft);
    finish(&draft);
    if (draft.damaged) {
        row_free(row);
        return;
    }
    dump->rows = ms_grow(dump->rows, &dump->capacity, dump->count + 1, sizeof *dump->rows);
    dump->rows[dump->count++] = *row;
}

void row_free(struct row *row)
{
    if (row->extra)
        free(row->extra->text);
    free(row->extra);
}
