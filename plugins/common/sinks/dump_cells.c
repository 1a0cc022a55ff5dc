/* SPDX-License-Identifier: Apache-2.0 */
#include "dump_cells.h"

#include <stdlib.h>

char *cell_bytes(const dump *d, buffer *out, char *at, const char *text, size_t length)
{
    return cell_end(d, (d->database ? buffer_bytes : buffer_csv_cell)(out, at, text, length));
}

char *cell_text(const dump *d, buffer *out, char *at, const char *text)
{
    return cell_bytes(d, out, at, text ? text : "", text ? strlen(text) : 0);
}

char *attr_bytes(dump *d, char *at, const char *key, size_t key_length, const char *value,
                 size_t length)
{
    buffer *out = &d->out.text;
    if (!d->database) {
        at = buffer_csv(out, put_text(at, ","), key, key_length);
        return buffer_csv(out, put_text(at, ":"), value, length);
    }
    at = buffer_json(out, put_text(at, ",\""), key, key_length);
    return put_text(buffer_json(out, put_text(at, "\":\""), value, length), "\"");
}

char *attr_text(dump *d, char *at, const char *key, const char *value)
{
    return value ? attr_bytes(d, at, key, strlen(key), value, strlen(value)) : at;
}

char *attr_name(dump *d, char *at, const char *key, const ms_name *value)
{
    return value ? attr_bytes(d, at, key, strlen(key), value->text, value->length) : at;
}

char *write_name_cell(void *context, buffer *out, char *at, const void *object)
{
    const ms_name *name = object;
    return cell_bytes(context, out, at, name->text, name->length);
}

/* A label must not be mistaken for one of the figures of its block. */
static bool is_block_key(const char *key)
{
    static const char *const taken[] = {"allocation_id", "addr",     "size", "total",
                                        "used",          "inferred", "host", "shadow"};
    for (size_t i = 0; i < MS_COUNT(taken); i++)
        if (strcmp(key, taken[i]) == 0)
            return true;
    return false;
}

char *write_labels(void *context, buffer *out, char *at, const void *object)
{
    (void)out;
    for (const ms_label *label = object; label; label = label->next) {
        char *key =
            ms_format("%s%s", is_block_key(label->key->text) ? "label_" : "", label->key->text);
        at = attr_name(context, at, key, label->value);
        free(key);
    }
    return at;
}

static char *write_frame_line(void *context, buffer *out, char *at, const void *object)
{
    (void)context;
    const ms_frame *frame = object;
    char *line = frame->flags & MS_FRAME_PYTHON
                     ? ms_format("%s(%u): %s", frame->file ? frame->file->text : "??", frame->line,
                                 frame->function ? frame->function->text : "??")
                     : ms_frame_text(frame);
    at = put_text(buffer_text(out, at, line), "\n");
    free(line);
    return at;
}

static char *cell_frames(dump *d, buffer *out, char *at, const ms_stack *stack, uint32_t python)
{
    buffer *lines = &d->scratch;
    char *end = buffer_begin(lines);
    for (; stack; stack = stack->caller)
        if ((stack->frame->flags & MS_FRAME_PYTHON) == python)
            end = buffer_cached(lines, end, &d->frames, stack->frame->index, write_frame_line, NULL,
                                stack->frame);
    return cell_bytes(d, out, at, lines->data, buffer_offset(lines, end));
}

char *write_stack_cells(void *context, buffer *out, char *at, const void *object)
{
    at = cell_frames(context, out, at, object, MS_FRAME_PYTHON);
    return cell_frames(context, out, at, object, 0);
}

void set_origin(dump *d, int64_t pid, int64_t tid, ms_device device)
{
    dump_origin *origin = &d->origin;
    uint64_t first_digits = d->time / NINE_DIGITS;
    origin->first_time = first_digits * NINE_DIGITS;
    origin->pid = pid, origin->tid = tid, origin->device = device;
    char *at = first_digits ? put_decimal(origin->before, first_digits) : origin->before;
    origin->before_length = (uint8_t)(at - origin->before);
    at = cell_end(d, origin->after);
    at = pid < 0 ? cell_absent(d, at) : cell_number(d, at, (uint64_t)pid);
    at = tid < 0 ? cell_absent(d, at) : cell_number(d, at, (uint64_t)tid);
    origin->after_length = (uint8_t)(cell_device(d, at, device) - origin->after);
}
