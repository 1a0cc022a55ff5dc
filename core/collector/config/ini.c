/* SPDX-License-Identifier: Apache-2.0 */
/*
 * INI into nodes. inih cuts lines at 200 bytes and section names at 50, and only some builds let
 * a caller change that. So it is shown the head of each line, and the text comes from the whole.
 */
#include "config/node.h"

#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    struct ms_arena *arena;
    struct ms_node place;
    const char *next;
    const char *line; /* without its indent and comment */
    size_t length;
    size_t indent;
    struct ms_node *root;
    struct ms_node *section;
    struct ms_node *value; /* the last one, which deeper lines continue */
    size_t value_indent;
    size_t values;
    char *end; /* of that value's text */
    ms_refusal refusal;
    unsigned refusal_line;
};

static void refuse(struct reader *reader, ms_refusal refusal)
{
    reader->refusal = refusal;
    reader->refusal_line = reader->place.line;
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

static size_t length_before_comment(const char *line, size_t length)
{
    size_t end = 0;
    for (size_t at = 0; at < length; at++) {
        bool starts_word = at == 0 || is_blank(line[at - 1]);
        if (starts_word && (line[at] == '#' || line[at] == ';'))
            break;
        if (at && strchr("=: \t", line[at - 1]) && (line[at] == '"' || line[at] == '\'')) {
            const char *closing = memchr(line + at + 1, line[at], length - at - 1);
            at = closing ? (size_t)(closing - line) : at;
        }
        if (!is_blank(line[at]))
            end = at + 1;
    }
    return end;
}

static void next_line(struct reader *reader)
{
    /* All that inih takes for indentation, else it would join lines by its own rule. */
    reader->indent = strspn(reader->next, " \t\v\f");
    reader->line = reader->next + reader->indent;
    size_t length = strcspn(reader->line, "\r\n");
    reader->next = reader->line + length;
    reader->next += *reader->next == '\r';
    reader->next += *reader->next == '\n';
    reader->length = length_before_comment(reader->line, length);
    reader->place.line++;
}

static bool continues_value(const struct reader *reader)
{
    if (!reader->value || !reader->length || reader->indent <= reader->value_indent ||
        reader->line[0] == '[')
        return false;
    bool open = reader->end > reader->value->text && reader->end[-1] == ',';
    return open || !memchr(reader->line, '=', reader->length);
}

static void extend_value(struct reader *reader, const char *text, size_t length)
{
    if (reader->end > reader->value->text && reader->end[-1] != ',')
        *reader->end++ = ',';
    if (length >= 2 && (*text == '"' || *text == '\'') &&
        memchr(text + 1, *text, length - 1) == text + length - 1) {
        text++;
        length -= 2;
    }
    reader->end = mempcpy(reader->end, text, length);
}

static void begin_section(struct reader *reader)
{
    struct ms_node *name =
        ms_node_text(reader->arena, &reader->place, reader->line + 1, reader->length - 2);
    reader->value = NULL;
    reader->section = ms_node_get(reader->root, name->text);
    if (reader->section)
        return;
    reader->section = ms_node_new(reader->arena, MS_NODE_MAP, name->origin, name->line);
    refuse(reader, ms_node_put(reader->arena, reader->root, name, reader->section));
}

static char *show_line(char *buffer, int size, void *context)
{
    struct reader *reader = context;
    if (!*reader->next || reader->refusal)
        return NULL;
    next_line(reader);
    size_t shown = 0;
    if (ms_utf8_span(reader->line, reader->length) < reader->length)
        refuse(reader, ms_refuse(&reader->place, "not valid text; save the file as UTF-8"));
    else if (continues_value(reader))
        extend_value(reader, reader->line, reader->length);
    else if (reader->line[0] != '[')
        shown = reader->length < (size_t)size - 3 ? reader->length : (size_t)size - 3;
    else if (reader->line[reader->length - 1] == ']')
        begin_section(reader);
    else
        refuse(reader, ms_refuse(&reader->place, "INI syntax: expected ']' to end the line"));
    snprintf(buffer, (size_t)size, "%.*s\n", (int)shown, reader->line);
    return buffer;
}

static int take_pair(void *context, const char *section, const char *name, const char *head)
{
    (void)section;
    (void)head;
    struct reader *reader = context;
    struct ms_node *key = ms_node_text(reader->arena, &reader->place, name, strlen(name));
    if (!reader->section) {
        refuse(reader, ms_refuse(key, "'%s' is in no section; put [pipeline] above it", name));
        return 1;
    }
    if (++reader->values > MS_MAX_ITEMS) {
        refuse(reader, ms_refuse(key, "too many values; the limit is %d", MS_MAX_ITEMS));
        return 1;
    }
    reader->value = ms_node_new(reader->arena, MS_NODE_TEXT, key->origin, key->line);
    reader->value->text = ++reader->end;
    reader->value_indent = reader->indent;
    size_t start = strcspn(reader->line, "=:") + 1;
    while (start < reader->length && is_blank(reader->line[start]))
        start++;
    extend_value(reader, reader->line + start, reader->length - start);
    refuse(reader, ms_node_put(reader->arena, reader->section, key, reader->value));
    return 1;
}

ms_refusal ms_ini_parse(struct ms_arena *arena, const char *file, const char *bytes, size_t size,
                        struct ms_node **root)
{
    static const char bom[] = "\xef\xbb\xbf";
    *root = ms_node_new(arena, MS_NODE_MAP, file, 1);
    if (strlen(bytes) != size)
        return ms_refuse(*root, "holds NUL bytes, as UTF-16 does; save the file as UTF-8 text");
    struct reader reader = {
        .arena = arena,
        .place.origin = file,
        .next = bytes + (ms_starts_with(bytes, bom) ? strlen(bom) : 0),
        .root = *root,
        /* All values together are no longer than the file. */
        .end = ms_arena_keep(arena, ms_alloc(size + 2, 1)),
    };
    int wrong = ini_parse_stream(show_line, &reader, take_pair, &reader);
    if (wrong <= 0 || (reader.refusal && reader.refusal_line <= (unsigned)wrong))
        return reader.refusal;
    free(reader.refusal);
    reader.place.line = (unsigned)wrong;
    return ms_refuse(&reader.place, "INI syntax: expected 'key = value' or '[section]'");
}
