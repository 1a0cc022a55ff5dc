/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The cells of a dump in either dialect. Each cell_ function ends with the separator. The attr_
 * functions write the pairs inside the Attr cell.
 */
#ifndef MS_PLUGINS_DUMP_CELLS_H
#define MS_PLUGINS_DUMP_CELLS_H

#include "dump.h"

text_writer write_name_cell, write_labels, write_stack_cells;

/* Fills in `origin` for the time of the last row. */
void set_origin(dump *d, int64_t pid, int64_t tid, ms_device device);
char *cell_bytes(const dump *d, buffer *out, char *at, const char *text, size_t length);
char *cell_text(const dump *d, buffer *out, char *at, const char *text);
/* An attribute whose key or value may hold anything. */
char *attr_bytes(dump *d, char *at, const char *key, size_t key_length, const char *value,
                 size_t length);
/* These two write nothing for NULL. */
char *attr_text(dump *d, char *at, const char *key, const char *value);
char *attr_name(dump *d, char *at, const char *key, const ms_name *value);

static inline char *cell_end(const dump *d, char *at)
{
    *at = d->separator;
    return at + 1;
}

ALWAYS_INLINE char *cell_word(const dump *d, char *at, const char *literal)
{
    return cell_end(d, put_text(at, literal));
}

static inline char *cell_absent(const dump *d, char *at)
{
    return cell_word(d, at, "N/A");
}

static inline char *cell_number(const dump *d, char *at, uint64_t value)
{
    return cell_end(d, put_decimal(at, value));
}

ALWAYS_INLINE char *cell_name(dump *d, char *at, const ms_name *name)
{
    if (!name)
        return cell_absent(d, at);
    return buffer_cached(&d->out.text, at, &d->names, name->index, write_name_cell, d, name);
}

static inline char *cell_device(const dump *d, char *at, ms_device device)
{
    if (MS_DEVICE_TYPE(device) == MS_DEVICE_NPU)
        return cell_number(d, at, MS_DEVICE_NUMBER(device));
    if (MS_DEVICE_TYPE(device) == MS_DEVICE_CPU)
        return cell_word(d, at, "cpu");
    return device ? cell_end(d, stpcpy(at, ms_device_text(device).text)) : cell_absent(d, at);
}

static inline char *record_begin(const dump *d, spool *out, dump_record record)
{
    char *at = spool_begin(out);
    *at = (char)record;
    return at + d->database;
}

static inline void record_end(const dump *d, spool *out, char *at)
{
    if (!d->database)
        at[-1] = '\n';
    spool_end(out, at);
}

/* Returns the offset at which the attributes begin, for attr_end(). */
static inline size_t attr_begin(const dump *d, char **at)
{
    **at = '"';
    *at += !d->database;
    return buffer_offset(&d->out.text, *at);
}

/* Every attribute is written with a comma before it, and the first comma becomes the brace. */
static inline char *attr_end(const dump *d, char *at, size_t begin)
{
    char *first = d->out.text.data + begin;
    if (at == first)
        return cell_end(d, d->database ? put_text(at, "{}") : at - 1);
    *first = '{';
    return cell_end(d, d->database ? put_text(at, "}") : put_text(at, "}\""));
}

ALWAYS_INLINE char *attr_key(const dump *d, char *at, const char *literal)
{
    if (d->database)
        return put_text(put_text(put_text(at, ",\""), literal), "\":\"");
    return put_text(put_text(put_text(at, ","), literal), ":");
}

static inline char *attr_value_end(const dump *d, char *at)
{
    *at = '"';
    return at + d->database;
}

ALWAYS_INLINE char *attr_number(const dump *d, char *at, const char *key, uint64_t value)
{
    return attr_value_end(d, put_decimal(attr_key(d, at, key), value));
}

ALWAYS_INLINE char *attr_signed(const dump *d, char *at, const char *key, int64_t value)
{
    return attr_value_end(d, put_signed(attr_key(d, at, key), value));
}

ALWAYS_INLINE char *attr_address(const dump *d, char *at, const char *key, uint64_t value)
{
    return attr_value_end(d, put_address(attr_key(d, at, key), value));
}

ALWAYS_INLINE char *attr_flag(const dump *d, char *at, const char *key, bool set)
{
    return set ? attr_value_end(d, put_text(attr_key(d, at, key), "true")) : at;
}

ALWAYS_INLINE char *attr_labels(dump *d, char *at, const ms_label *labels)
{
    if (!labels)
        return at;
    return buffer_cached(&d->out.text, at, &d->labels, labels->index, write_labels, d, labels);
}

/* The Python stack, then the native one. */
ALWAYS_INLINE char *cell_stacks(dump *d, char *at, const ms_stack *stack)
{
    if (!stack)
        return cell_end(d, cell_end(d, at));
    return buffer_cached(&d->out.text, at, &d->stacks, stack->index, write_stack_cells, d, stack);
}

#endif
