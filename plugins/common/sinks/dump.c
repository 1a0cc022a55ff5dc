/* SPDX-License-Identifier: Apache-2.0 */
/* Which row each kind of event becomes. doc/outputs.md has the same as a table. */
#include "dump_row.h"

#include <stdlib.h>
#include <time.h>

const dump_column dump_columns[DUMP_COLUMNS] = {
    {"ID", true},           {"Event"},           {"Event Type"}, {"Name"}, {"Timestamp(ns)", true},
    {"Process Id", true},   {"Thread Id", true}, {"Device Id"},  {"Ptr"},  {"Attr"},
    {"Call Stack(Python)"}, {"Call Stack(C)"},
};

typedef char *event_writer(dump *d, char *at, const ms_event *event);

typedef struct row_form {
    const char *event;
    const char *type; /* NULL for the event's name. A leading _ follows its category. */
    event_writer *name;
    event_writer *attributes;
} row_form;

static char *named(dump *d, char *at, const ms_event *event)
{
    return cell_name(d, at, event->name);
}

static char *named_by_text(dump *d, char *at, const ms_event *event)
{
    return cell_text(d, &d->out.text, at, event->text);
}

static char *named_by_id(dump *d, char *at, const ms_event *event)
{
    return cell_number(d, at, event->id);
}

static char *named_by_pool(dump *d, char *at, const ms_event *event)
{
    return cell_name(d, at, event->allocator ? event->allocator->name : NULL);
}

static char *named_by_command(dump *d, char *at, const ms_event *event)
{
    return cell_name(d, at, event->process->command);
}

static char *named_range_end(dump *d, char *at, const ms_event *event)
{
    return cell_number(d, put_text(at, "Range end from id "), event->id);
}

static char *named_oom(dump *d, char *at, const ms_event *event)
{
    (void)event;
    return cell_word(d, at, "OOM_Trigger");
}

static char *oom_attributes(dump *d, char *at, const ms_event *event)
{
    at = attr_number(d, attr_name(d, at, "func", event->name), "req_size", event->size);
    at = attr_name(d, at, "pool", event->allocator ? event->allocator->name : NULL);
    return attr_labels(d, at, event->labels);
}

static char *size_attributes(dump *d, char *at, const ms_event *event)
{
    at = attr_number(d, at, "total", event->size);
    return attr_flag(d, at, "sampled", event->flags & MS_EVENT_SAMPLED);
}

static char *device_memory_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_number(d, size_attributes(d, at, event), "free", event->free_bytes);
}

static char *snapshot_attributes(dump *d, char *at, const ms_event *event)
{
    for (const char *line = event->text; line && *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n"), key = strcspn(line, "=\n");
        if (key < length)
            at = attr_bytes(d, at, line, key, line + key + 1, length - key - 1);
        line += length;
    }
    return at;
}

static char *operator_attributes(dump *d, char *at, const ms_event *event)
{
    at = attr_text(d, at, "path", event->text);
    if (event->text || event->size) {
        at = attr_address(d, at, "workspace_ptr", event->address);
        at = attr_number(d, at, "workspace_size", event->size);
    }
    return event->status ? attr_signed(d, at, "status", event->status) : at;
}

static char *kernel_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_number(d, attr_text(d, at, "path", event->text), "streamId", event->stream);
}

static char *launch_attributes(dump *d, char *at, const ms_event *event)
{
    at = attr_number(d, attr_number(d, at, "streamId", event->stream), "taskId", event->task);
    return event->id ? attr_number(d, at, "launch_id", event->id) : at;
}

static char *task_start_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_number(d, launch_attributes(d, at, event), "device_time", event->start);
}

static char *task_end_attributes(dump *d, char *at, const ms_event *event)
{
    at = launch_attributes(d, at, event);
    return attr_number(d, at, "device_time", event->start + event->duration);
}

static char *range_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_number(d, at, "range_id", event->id);
}

static char *step_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_flag(d, at, "implied", event->flags & MS_EVENT_IMPLIED);
}

static char *scope_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_name(d, at, "level", event->category);
}

static char *label_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_labels(d, attr_address(d, at, "addr", event->address), event->labels);
}

static char *content_attributes(dump *d, char *at, const ms_event *event)
{
    at = attr_number(d, attr_address(d, at, "addr", event->address), "size", event->size);
    at = attr_address(d, at, "checksum", event->checksum);
    at = attr_text(d, at, "when", event->flags & MS_EVENT_AFTER ? "after" : "before");
    at = attr_flag(d, at, "output", event->flags & MS_EVENT_WRITE);
    return attr_text(d, at, "tensor", event->text);
}

static char *process_attributes(dump *d, char *at, const ms_event *event)
{
    const ms_process *process = event->process;
    at = attr_number(d, at, "parent", process->parent_pid);
    if (process->rank >= 0)
        at = attr_signed(d, at, "rank", process->rank);
    at = attr_flag(d, at, "forked", process->forked);
    /* Any other host is named at the end of every row. */
    return process->host == d->host ? attr_name(d, at, "host", process->host) : at;
}

static char *ending_attributes(dump *d, char *at, const ms_event *event)
{
    static const char *const endings[] = {"unknown", "exit", "signal", "exec", "running"};
    at = attr_text(d, at, "ending", endings[event->id < MS_COUNT(endings) ? event->id : 0]);
    return attr_signed(d, at, "status", event->status);
}

static char *loss_attributes(dump *d, char *at, const ms_event *event)
{
    return attr_number(d, at, "events", event->size);
}

static const row_form forms[MS_KIND_COUNT] = {
    [MS_OOM] = {"OOM_DETAIL", "OOM_TRIGGER", named_oom, oom_attributes},
    [MS_POOL_SIZE] = {"SAMPLE", "POOL_SIZE", named_by_pool, size_attributes},
    [MS_DEVICE_MEMORY] = {"SAMPLE", "DEVICE_MEMORY", NULL, device_memory_attributes},
    [MS_RESIDENT] = {"SAMPLE", "RESIDENT", NULL, size_attributes},
    [MS_SNAPSHOT] = {"SNAPSHOT", "SNAPSHOT", named, snapshot_attributes},
    [MS_OP_BEGIN] = {"OP_LAUNCH", "_START", named, operator_attributes},
    [MS_OP_END] = {"OP_LAUNCH", "_END", named, operator_attributes},
    [MS_KERNEL_BEGIN] = {"KERNEL_LAUNCH", "KERNEL_START", named, kernel_attributes},
    [MS_KERNEL_END] = {"KERNEL_LAUNCH", "KERNEL_END", named, kernel_attributes},
    [MS_LAUNCH] = {"KERNEL_LAUNCH", "KERNEL_LAUNCH", named, launch_attributes},
    [MS_DEVICE_TASK] = {"KERNEL_LAUNCH", "KERNEL_EXECUTE_START", named, task_start_attributes},
    [MS_MARK] = {"MSTX", "Mark", named_by_text},
    [MS_RANGE_BEGIN] = {"MSTX", "Range_start", named_by_text, range_attributes},
    [MS_RANGE_END] = {"MSTX", "Range_end", named_range_end, range_attributes},
    [MS_STEP_BEGIN] = {"SYSTEM", "STEP_START", named_by_id, step_attributes},
    [MS_STEP_END] = {"SYSTEM", "STEP", named_by_id},
    [MS_SCOPE_BEGIN] = {"SCOPE", "SCOPE_START", named, scope_attributes},
    [MS_SCOPE_END] = {"SCOPE", "SCOPE_END"},
    [MS_LABEL] = {"LABEL", "LABEL", NULL, label_attributes},
    [MS_CONTENT] = {"WATCH", "CONTENT", named, content_attributes},
    [MS_SYSTEM] = {"SYSTEM"},
    [MS_CAPTURE_START] = {"SYSTEM", "START_TRACE"},
    [MS_CAPTURE_STOP] = {"SYSTEM", "STOP_TRACE"},
    [MS_PROCESS_BEGIN] = {"PROCESS", "PROCESS_START", named_by_command, process_attributes},
    [MS_PROCESS_END] = {"PROCESS", "PROCESS_END", NULL, ending_attributes},
    [MS_THREAD_NAME] = {"PROCESS", "THREAD_NAME", named_by_text},
    [MS_RANK] = {"PROCESS", "RANK", named_by_id},
    [MS_NOTICE] = {"NOTICE", NULL, named_by_text},
    [MS_LOSS] = {"LOSS", "LOSS", named_by_text, loss_attributes},
};

static const row_form task_end = {"KERNEL_LAUNCH", "KERNEL_EXECUTE_END", named,
                                  task_end_attributes};

static char *cell_type(dump *d, char *at, const row_form *form, const ms_event *event)
{
    if (!form->type)
        return cell_name(d, at, event->name);
    if (form->type[0] != '_')
        return cell_end(d, stpcpy(at, form->type));
    buffer *type = &d->scratch;
    char *end =
        buffer_text(type, buffer_begin(type), event->category ? event->category->text : "OP");
    end = stpcpy(end, form->type);
    return cell_bytes(d, &d->out.text, at, type->data, buffer_offset(type, end));
}

static void write_row(dump *d, const row_form *form, const ms_event *event)
{
    char *at = cell_type(d, row_begin(d, form->event), form, event);
    at = form->name ? form->name(d, at, event) : cell_absent(d, at);
    at = cell_absent(d, row_origin(d, at, event, event->device));
    size_t attr = attr_begin(d, &at);
    if (form->attributes)
        at = form->attributes(d, at, event);
    row_end(d, at, attr, event, event->stack);
}

static void write_shown(dump *d, const ms_event *event)
{
    switch (event->kind) {
    case MS_ALLOC:
        dump_alloc(d, event);
        break;
    case MS_ACCESS:
        dump_access(d, event);
        break;
    case MS_DEVICE_TASK:
        write_row(d, &forms[MS_DEVICE_TASK], event);
        write_row(d, &task_end, event);
        break;
    case MS_PROCESS_END:
        dump_live_blocks(d, event);
        write_row(d, &forms[MS_PROCESS_END], event);
        break;
    default:
        if (event->kind < MS_KIND_COUNT && forms[event->kind].event)
            write_row(d, &forms[event->kind], event);
    }
}

void dump_event(dump *d, const ms_event *event)
{
    if (!d->host && event->process)
        d->host = event->process->host;
    /* A server may run on for days after the window that its user wants to open. */
    if (event->kind == MS_CAPTURE_STOP && d->database && event->process)
        dump_late_labels(d, event->process);
    if (event->kind == MS_FREE)
        dump_free(d, event);
    else if (event->kind == MS_MOVE)
        dump_move(d, event);
    else if (!(event->flags & MS_EVENT_HIDDEN))
        write_shown(d, event);
}

bool dump_open(dump *d, ms_instance *self, const char *prefix, dump_dialect dialect)
{
    d->database = dialect == DUMP_DATABASE;
    d->separator = d->database ? '\0' : ',';
    time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", localtime_r(&now, &local));
    char *name = ms_format("%s_%s.%s", prefix, stamp, d->database ? "db" : "csv");
    bool opened = spool_open(&d->out, self, name);
    free(name);
    return opened;
}

void dump_header(spool *out, const dump_column *columns, size_t count)
{
    char *at = spool_begin(out);
    for (size_t i = 0; i < count; i++) {
        at = buffer_text(&out->text, at, columns[i].name);
        *at++ = i + 1 < count ? ',' : '\n';
    }
    spool_end(out, at);
}

void dump_close(dump *d)
{
    spool_close(&d->out);
    ms_table_free(&d->allocations);
    ms_table_free(&d->moves);
    ms_map_free(&d->first_pools, NULL);
    text_cache_free(&d->names);
    text_cache_free(&d->labels);
    text_cache_free(&d->frames);
    text_cache_free(&d->stacks);
    free(d->scratch.data);
}
