/* SPDX-License-Identifier: Apache-2.0 */
/* Makes a row of a dump's cells. */
#include "../../common/sources/builtin_pools.h"
#include "draft.h"

#include <stdlib.h>

/*
 * Old dumps hold microseconds under any header. A time counts as those if it is then after 1973,
 * and still fits as nanoseconds.
 */
#define MIN_MICROSECONDS UINT64_C(100000000000000)
#define MAX_MICROSECONDS (INT64_MAX / 1000)
/* A spreadsheet keeps 15 of a time's 19 digits. */
#define ROUNDED_TIME_UNIT 10000
#define MAX_SHOWN 60

void draft_reject(struct draft *draft, const char *what, struct cell text, const char *why)
{
    if (!draft->damaged)
        dump_damage(draft->dump, "%s \"%.*s\" %s", what,
                    text.length < MAX_SHOWN ? (int)text.length : MAX_SHOWN, text.text, why);
    draft->damaged = true;
}

uint64_t draft_number(struct draft *draft, const char *what, struct cell text, uint64_t most)
{
    uint64_t value;
    enum number quality = cell_number(text, &value);
    if (quality == NUMBER_ROUNDED)
        draft_reject(draft, what, text,
                     "has lost digits, as in a spreadsheet: use the original file");
    else if (quality == NUMBER_BAD || value > most)
        draft_reject(draft, what, text, "is not a valid number");
    return value;
}

const ms_name *draft_name(const struct draft *draft, struct cell text)
{
    return cell_absent(text) ? NULL : ms_intern_bytes(draft->dump->self, text.text, text.length);
}

struct row_extra *draft_extra(struct draft *draft)
{
    if (!draft->row.extra)
        draft->row.extra = ms_alloc(1, sizeof *draft->row.extra);
    return draft->row.extra;
}

void draft_text(struct draft *draft, struct cell text)
{
    free(draft_extra(draft)->text);
    draft_extra(draft)->text = ms_utf8_copy(text.text, text.length);
}

/* ---- The Event and Event Type columns ---- */

static const struct meaning {
    const char *event;
    const char *type; /* NULL for any; a leading _ follows a category */
    uint16_t kind;
    uint16_t flags;
} meanings[] = {
    {"MALLOC", NULL, MS_ALLOC},
    {"FREE", NULL, MS_FREE},
    {"OP_LAUNCH", "_START", MS_OP_BEGIN},
    {"OP_LAUNCH", "_END", MS_OP_END},
    {"ACCESS", "READ", MS_ACCESS, MS_EVENT_READ},
    {"ACCESS", "WRITE", MS_ACCESS, MS_EVENT_WRITE},
    {"ACCESS", NULL, MS_ACCESS},
    {"KERNEL_LAUNCH", "KERNEL_LAUNCH", MS_LAUNCH},
    {"KERNEL_LAUNCH", "KERNEL_EXECUTE_START", ROW_TASK_START},
    {"KERNEL_LAUNCH", "KERNEL_EXECUTE_END", ROW_TASK_END},
    {"KERNEL_LAUNCH", "KERNEL_START", MS_KERNEL_BEGIN},
    {"KERNEL_LAUNCH", "KERNEL_END", MS_KERNEL_END},
    {"MSTX", "Mark", MS_MARK},
    {"MSTX", "Range_start", MS_RANGE_BEGIN},
    {"MSTX", "Range_end", MS_RANGE_END},
    {"SYSTEM", "START_TRACE", MS_CAPTURE_START},
    {"SYSTEM", "STOP_TRACE", MS_CAPTURE_STOP},
    {"SYSTEM", "STEP", ROW_STEP_DONE},
    {"SYSTEM", "STEP_START", MS_STEP_BEGIN},
    {"SYSTEM", NULL, MS_SYSTEM},
    {"SNAPSHOT", NULL, MS_SNAPSHOT},
    {"OOM_DETAIL", "OOM_TRIGGER", MS_OOM},
    /* Lists of live blocks, which the other rows already imply. */
    {"OOM_DETAIL", NULL, ROW_IGNORED},
    {"LIVE", NULL, ROW_IGNORED},
    /* Only our own sinks write the rest. */
    {"MOVE", NULL, MS_MOVE},
    {"SAMPLE", "POOL_SIZE", MS_POOL_SIZE},
    {"SAMPLE", "DEVICE_MEMORY", MS_DEVICE_MEMORY},
    {"SAMPLE", "RESIDENT", MS_RESIDENT},
    {"SCOPE", "SCOPE_START", MS_SCOPE_BEGIN},
    {"SCOPE", "SCOPE_END", MS_SCOPE_END},
    {"LABEL", NULL, MS_LABEL},
    {"WATCH", "CONTENT", MS_CONTENT},
    {"PROCESS", "PROCESS_START", MS_PROCESS_BEGIN},
    {"PROCESS", "PROCESS_END", MS_PROCESS_END},
    {"PROCESS", "THREAD_NAME", MS_THREAD_NAME},
    {"PROCESS", "RANK", MS_RANK},
    {"NOTICE", NULL, MS_NOTICE},
    {"LOSS", NULL, MS_LOSS},
};

static bool is_type(struct cell type, const char *word)
{
    if (word[0] == '_' && type.length > strlen(word))
        type = cell_between(cell_end(type) - strlen(word), cell_end(type));
    return cell_is(type, word);
}

static const struct meaning *meaning_of(struct cell event, struct cell type)
{
    for (const struct meaning *at = meanings; at < meanings + MS_COUNT(meanings); at++)
        if (cell_is(event, at->event) && (!at->type || is_type(type, at->type)))
            return at;
    return NULL;
}

const ms_allocator *draft_allocator(struct draft *draft, struct cell name)
{
    struct dump *dump = draft->dump;
    ms_instance *self = dump->self;
    if (cell_is(name, "HOST"))
        name = cell_of("HEAP");
    for (size_t i = 0; i < MS_COUNT(builtin_pools); i++) {
        const struct builtin_pool *pool = &builtin_pools[i];
        if (cell_is(name, pool->name))
            return ms_allocator_get(self, pool->name, pool->family, pool->level);
    }
    if (cell_absent(name)) {
        draft_reject(draft, "the Event Type", name, "names no pool");
        return NULL;
    }
    const char *custom = draft_name(draft, name)->text;
    if (!dump->host && !dump->unknown_pool)
        dump->unknown_pool =
            ms_format("%s, %s %zu: msMemScope has no pool \"%.*s\", so it counts as one of its own",
                      dump->path, dump->unit, dump->place, MAX_SHOWN, custom);
    return ms_allocator_get(self, custom, NULL, MS_LEVEL_POOL);
}

/* ---- The columns that all rows have ---- */

static void read_time(struct draft *draft)
{
    struct cell text = draft->cells[COLUMN_TIME];
    uint64_t time;
    enum number quality = cell_number(text, &time);
    if (quality == NUMBER_BAD || !time || time > INT64_MAX)
        draft_reject(draft, "the Timestamp", text, "is not a valid number");
    draft->dump->rounded_times += quality == NUMBER_ROUNDED;
    draft->dump->whole_times += quality == NUMBER_EXACT && time % ROUNDED_TIME_UNIT == 0;
    bool microseconds = time >= MIN_MICROSECONDS && time < MAX_MICROSECONDS;
    draft->row.time = microseconds ? time * 1000 : time;
}

static uint32_t read_id(struct draft *draft, const char *what, enum column column)
{
    struct cell text = draft->cells[column];
    return cell_is(text, "N/A") || cell_is(text, "-1")
               ? 0
               : (uint32_t)draft_number(draft, what, text, UINT32_MAX);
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
                     draft_number(draft, "the Device Id", text, UINT16_MAX));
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
        draft->row.address =
            draft_number(draft, "the Ptr", draft->cells[COLUMN_POINTER], UINT64_MAX);
}

static void finish_block(struct draft *draft)
{
    struct row *row = &draft->row;
    /* msMemScope also invents a free for memory of which it saw nothing but accesses. */
    if (draft->shadow && row->kind == MS_FREE && cell_absent(draft->cells[COLUMN_TYPE])) {
        row->kind = ROW_IGNORED;
        return;
    }
    row->allocator = draft_allocator(draft, draft->cells[COLUMN_TYPE]);
    need_address(draft);
    if (row->kind == MS_ALLOC && !draft->has_size)
        draft_reject(draft, "the Attr", draft->cells[COLUMN_ATTR], "holds no size");
    if (row->kind == MS_ALLOC)
        read_stack(draft);
    if (draft->shadow)
        row->flags |= MS_EVENT_HIDDEN;
    if (draft->shadow && row->kind == MS_FREE)
        row->kind = ROW_SHADOW_FREE;
}

static const ms_name *system_event_name(const struct draft *draft)
{
    struct cell type = draft->cells[COLUMN_TYPE];
    return draft_name(draft, cell_is(type, "acl init")       ? cell_of("ACL_INIT")
                             : cell_is(type, "acl finalize") ? cell_of("ACL_FINI")
                                                             : type);
}

/* ATEN of ATEN_START. OP stands for none. */
static const ms_name *operator_category(const struct draft *draft)
{
    static const char *const usual[] = {"ATEN", "ATB"};
    struct cell type = draft->cells[COLUMN_TYPE];
    type = cell_between(type.text, memrchr(type.text, '_', type.length));
    for (size_t i = 0; i < MS_COUNT(usual); i++)
        if (cell_is(type, usual[i]))
            type = cell_of(usual[i]);
    return cell_is(type, "OP") ? NULL : draft_name(draft, type);
}

static void finish(struct draft *draft)
{
    struct row *row = &draft->row;
    struct cell name = draft->cells[COLUMN_NAME];
    switch (row->kind) {
    case MS_ALLOC:
    case MS_FREE:
    case MS_MOVE:
        finish_block(draft);
        break;
    case MS_OOM:
        if (!row->allocator)
            row->allocator = draft_allocator(draft, cell_of("HAL"));
        read_stack(draft);
        break;
    case MS_POOL_SIZE:
        row->allocator = draft_allocator(draft, cell_trim(name)); /* as on a block's row */
        /* fall through */
    case MS_DEVICE_MEMORY:
    case MS_RESIDENT:
        row->size = row->total == UNKNOWN_SIZE ? 0 : row->total;
        break;
    case MS_OP_BEGIN:
    case MS_OP_END:
        draft_extra(draft)->category = operator_category(draft);
        row->name = draft_name(draft, name);
        break;
    case MS_KERNEL_BEGIN:
    case MS_KERNEL_END:
        draft_extra(draft)->category = ms_intern(draft->dump->self, "ATB");
        row->name = draft_name(draft, name);
        break;
    case MS_NOTICE:
        row->name = draft_name(draft, draft->cells[COLUMN_TYPE]);
        /* fall through */
    case MS_LOSS:
    case MS_THREAD_NAME:
    case MS_MARK:
    case MS_RANGE_BEGIN:
        draft_text(draft, name);
        break;
    case MS_RANGE_END:
        if (cell_skip(&name, "Range end from id "))
            cell_number(name, &draft_extra(draft)->id);
        break;
    case MS_STEP_BEGIN:
    case ROW_STEP_DONE:
        draft_extra(draft)->id = draft_number(draft, "the step", cell_trim(name), UINT32_MAX - 1);
        break;
    case MS_RANK:
        draft_extra(draft)->id = draft_number(draft, "the rank", cell_trim(name), INT32_MAX);
        break;
    case MS_SYSTEM:
        row->name = system_event_name(draft);
        break;
    case MS_ACCESS:
        need_address(draft);
        read_stack(draft);
        /* fall through */
    default:
        row->name = draft_name(draft, name);
    }
}

void dump_add(struct dump *dump, const struct layout *layout, const struct cell *cells,
              size_t count)
{
    struct draft draft = {.dump = dump, .row.total = UNKNOWN_SIZE};
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        size_t position = (size_t)layout->position[column];
        struct cell cell = position < count ? cells[position] : cell_of("");
        draft.cells[column] = column == COLUMN_NAME ? cell : cell_trim(cell);
    }
    const struct meaning *meaning = meaning_of(draft.cells[COLUMN_EVENT], draft.cells[COLUMN_TYPE]);
    if (!meaning)
        draft_reject(&draft, "the Event", draft.cells[COLUMN_EVENT],
                     "or its Event Type is unknown");
    if (!meaning || meaning->kind == ROW_IGNORED)
        return;

    struct row *row = &draft.row;
    row->kind = meaning->kind;
    row->flags = meaning->flags;
    row->order = layout->position[COLUMN_ID] < 0
                     ? dump->rows.count
                     : draft_number(&draft, "the ID", draft.cells[COLUMN_ID], UINT64_MAX);
    read_time(&draft);
    row->pid = read_id(&draft, "the Process Id", COLUMN_PID);
    row->tid = read_id(&draft, "the Thread Id", COLUMN_TID);
    row->device = read_device(&draft);
    draft_attributes(&draft);
    finish(&draft);
    if (draft.damaged || row->kind == ROW_IGNORED) {
        row_free(row);
        return;
    }
    if (row->kind == MS_PROCESS_BEGIN && !dump->host)
        dump->host = row->host;
    *MS_ARRAY_PUSH(dump->rows) = *row;
}

void row_free(struct row *row)
{
    if (row->extra)
        free(row->extra->text);
    free(row->extra);
}
