/* SPDX-License-Identifier: Apache-2.0 */
/* Writes CSV cells. Each call needs MS_CSV_ROOM(length) bytes at `at`, and returns the new end. */
#ifndef MEMSCOPE_CSV_H
#define MEMSCOPE_CSV_H

#include <stdbool.h>
#include <string.h>

#define MS_CSV_ROOM(length) (2 * (length) + 3)

/* The inside of a quoted cell. */
static inline char *ms_csv_escape(char *at, const char *text, size_t length)
{
    for (;;) {
        const char *quote = (const char *)memchr(text, '"', length);
        size_t part = quote ? (size_t)(quote - text) + 1 : length;
        at = (char *)memcpy(at, text, part) + part;
        if (!quote)
            return at;
        *at++ = '"';
        text += part;
        length -= part;
    }
}

/* A whole cell, with an apostrophe before what a spreadsheet would take for a formula. */
static inline char *ms_csv_cell(char *at, const char *text, size_t length)
{
    bool quoted = length && (text[0] == ' ' || text[length - 1] == ' ');
    /* Some spreadsheets also split at semicolons and tabs. */
    for (size_t i = 0; i < length && !quoted; i++)
        quoted = (unsigned char)text[i] < ' ' || text[i] == ',' || text[i] == '"' || text[i] == ';';
    /* Looks past apostrophes, so that a reader can always tell the added one from the text. */
    size_t first = 0;
    while (first < length && text[first] == '\'')
        first++;
    if (quoted)
        *at++ = '"';
    if (first < length && strchr("=+-@\t\r", text[first]))
        *at++ = '\'';
    at = ms_csv_escape(at, text, length);
    if (quoted)
        *at++ = '"';
    return at;
}

#endif
