/* SPDX-License-Identifier: Apache-2.0 */
#include "buffer.h"

char *buffer_grow(buffer *out, size_t length, size_t more)
{
    size_t capacity = buffer_offset(out, out->limit);
    out->data = ms_grow(out->data, &capacity, length + more + BUFFER_SLACK, 1);
    out->limit = out->data + capacity;
    return out->data + length;
}

char *put_long_decimal(char *at, uint64_t value)
{
    const uint64_t group = 100000000;
    uint64_t high = value / group;
    if (high < group) {
        at = put_leading_digits(at, (uint32_t)high);
    } else {
        at = put_leading_digits(at, (uint32_t)(high / group));
        at = put_eight_digits(at, (uint32_t)(high % group));
    }
    return put_eight_digits(at, (uint32_t)(value % group));
}

char *buffer_json(buffer *out, char *at, const char *text, size_t length)
{
    at = buffer_room(out, at, length * sizeof "\\u0000");
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ') {
            at = put_text(at, byte < 0x10 ? "\\u000" : "\\u001");
            *at++ = "0123456789abcdef"[byte & 0xf];
            continue;
        }
        if (byte == '"' || byte == '\\')
            *at++ = '\\';
        *at++ = text[i];
    }
    return at;
}

char *buffer_csv(buffer *out, char *at, const char *text, size_t length)
{
    const char *end = text + length;
    at = buffer_room(out, at, length * 2);
    for (const char *quote; (quote = memchr(text, '"', (size_t)(end - text))); text = quote + 1)
        at = put_text(mempcpy(at, text, (size_t)(quote - text)), "\"\"");
    return mempcpy(at, text, (size_t)(end - text));
}

/* Looks past apostrophes, so that a reader can always tell the guard from the text. */
static bool needs_guard(const char *text, size_t length)
{
    size_t i = 0;
    while (i < length && text[i] == '\'')
        i++;
    return i < length && strchr("=+-@\t\r", text[i]);
}

/* Some spreadsheets also split at semicolons and tabs, which would start a new cell. */
static bool needs_quotes(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || text[i] == ',' || text[i] == '"' || text[i] == ';')
            return true;
    return length && (text[0] == ' ' || text[length - 1] == ' ');
}

char *buffer_csv_cell(buffer *out, char *at, const char *text, size_t length)
{
    bool quoted = needs_quotes(text, length);
    if (quoted)
        *at++ = '"';
    if (needs_guard(text, length))
        *at++ = '\'';
    at = buffer_csv(out, at, text, length);
    if (quoted)
        *at++ = '"';
    return at;
}
