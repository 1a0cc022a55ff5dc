/* SPDX-License-Identifier: Apache-2.0 */
#include "symbols/code.h"
#include "symbols/names.h"
#include "util/util.h"
#include "wire/byte_reader.h"
#include "wire/utf8.h"

#include <stdlib.h>
#include <string.h>

struct code {
    ms_frame start; /* at its first line */
    uint32_t minor;
    bool hidden;
    uint8_t *table;
    size_t table_size, table_capacity;
    ms_map frames; /* by offset */
};

static const ms_name *read_text(ms_instance *core, struct ms_reader *reader, uint32_t length,
                                uint16_t width)
{
    struct ms_reader characters = ms_read_part(reader, (uint64_t)length * width);
    if (characters.failed || (width != 1 && width != 2 && width != 4))
        return NULL;
    char *text = ms_alloc(length, MS_MAX_UTF8_BYTES), *end = text;
    while (ms_read_more(&characters))
        end = ms_put_utf8(end, (uint32_t)ms_read_unsigned(&characters, width));
    const ms_name *name = ms_intern_bytes(core, text, (size_t)(end - text));
    free(text);
    return name;
}

bool ms_codes_define(struct ms_codes *codes, const struct ms_code_definition *code, size_t size)
{
    if (size < sizeof *code)
        return false;
    if (ms_map_get(&codes->by_key, code->key))
        return true;
    struct ms_reader text = {code->text, (const uint8_t *)code + size};
    ms_frame start = {.line = code->first_line, .flags = MS_FRAME_PYTHON};
    start.function = read_text(codes->core, &text, code->name_length, code->name_width);
    start.file = read_text(codes->core, &text, code->file_length, code->file_width);
    if (!start.function || !start.file)
        return false;
    if (ms_is_installed_source(start.file->text))
        start.flags |= MS_FRAME_LIBRARY;
    struct code *known = ms_alloc(1, sizeof *known);
    *known = (struct code){start, code->minor, ms_is_own_python(start.file->text)};
    ms_map_put(&codes->by_key, code->key, known);
    return true;
}

bool ms_codes_add_lines(struct ms_codes *codes, const struct ms_lines_definition *lines,
                        size_t size)
{
    if (size < sizeof *lines || lines->size > size - sizeof *lines)
        return false;
    struct code *code = ms_map_get(&codes->by_key, lines->key);
    if (!code || lines->position > code->table_size)
        return false;
    /* Another thread or process may have sent it already. */
    if (lines->position == code->table_size) {
        code->table =
            ms_grow(code->table, &code->table_capacity, code->table_size + lines->size, 1);
        memcpy(code->table + code->table_size, lines->bytes, lines->size);
        code->table_size += lines->size;
    }
    return true;
}

static void free_code(void *item)
{
    struct code *code = item;
    ms_map_free(&code->frames, NULL);
    free(code->table);
    free(code);
}

void ms_codes_free(struct ms_codes *codes)
{
    ms_map_free(&codes->by_key, free_code);
}

/* The decoders give an instruction that has no line the line before it. */

/* Up to 3.9: pairs of the distance to where a line starts, and the change of line there. */
static uint32_t line_by_starts(struct ms_reader table, uint32_t line, uint32_t offset)
{
    for (uint64_t start = 0; ms_read_more(&table) && (start += ms_read_byte(&table)) <= offset;)
        line += (uint32_t)ms_read_signed(&table, 1);
    return line;
}

/* 3.10: pairs of the length of a stretch, and its change of line. */
static uint32_t line_by_stretches(struct ms_reader table, uint32_t line, uint32_t offset)
{
    const uint32_t no_line = (uint32_t)-128;
    for (uint64_t end = 0; ms_read_more(&table) && end <= offset;) {
        end += ms_read_byte(&table);
        uint32_t change = (uint32_t)ms_read_signed(&table, 1);
        line += change == no_line ? 0 : change;
    }
    return line;
}

/* Six bits a byte, lowest first, with the sign in the lowest bit. */
static uint32_t read_line_change(struct ms_reader *table)
{
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x40; byte & 0x40 && shift < 32; shift += 6) {
        byte = ms_read_byte(table);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: entries whose first byte alone has its top bit set, and holds a form and a length. */
static uint32_t line_by_locations(struct ms_reader table, uint32_t line, uint32_t offset)
{
    enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_COLUMNS = 13, LONG_FORM = 14 };
    for (uint64_t end = 0; ms_read_more(&table) && end <= offset;) {
        unsigned first = ms_read_byte(&table), form = first >> 3 & 15;
        if (!(first & 0x80))
            continue;
        end += UINT64_C(2) * ((first & 7) + 1);
        if (form >= SAME_LINE && form <= TWO_LINES_ON)
            line += form - SAME_LINE;
        else if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_line_change(&table);
    }
    return line;
}

static uint32_t line_at(const struct code *code, uint32_t offset)
{
    if (!code->table)
        return code->start.line;
    struct ms_reader table = {code->table, code->table + code->table_size};
    if (code->minor < 10)
        return line_by_starts(table, code->start.line, offset);
    if (code->minor == 10)
        return line_by_stretches(table, code->start.line, offset);
    return line_by_locations(table, code->start.line, offset);
}

const ms_frame *ms_codes_frame(struct ms_codes *codes, uint64_t key, uint32_t offset)
{
    struct code *code = ms_map_get(&codes->by_key, key);
    if (!code || code->hidden)
        return NULL;
    const ms_frame *frame = ms_map_get(&code->frames, offset);
    if (frame)
        return frame;
    ms_frame wanted = code->start;
    wanted.line = line_at(code, offset);
    frame = ms_frame_intern(codes->core, &wanted);
    ms_map_put(&code->frames, offset, frame);
    return frame;
}
