/* SPDX-License-Identifier: Apache-2.0 */
/* The text of a dump's cells: words, numbers and the Attr list. */
#ifndef MSMEMSCOPE_CELL_H
#define MSMEMSCOPE_CELL_H

#include <memscope/types.h>

#include <string.h>

/* Borrowed bytes with no terminator. */
struct cell {
    const char *text;
    size_t length;
};

static inline struct cell cell_between(const char *from, const char *to)
{
    return (struct cell){from, (size_t)(to - from)};
}

static inline struct cell cell_of(const char *text)
{
    return (struct cell){text, strlen(text)};
}

static inline const char *cell_end(struct cell cell)
{
    return cell.text + cell.length;
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

struct cell cell_trim(struct cell cell);
/* Compares without regard to letter case. */
bool cell_is(struct cell cell, const char *word);
/* Removes `prefix` if the cell starts with it. */
bool cell_skip(struct cell *cell, const char *prefix);
/* Removes one pair of `open` and `close` from around the cell, if it has them. */
bool cell_unwrap(struct cell *cell, char open, char close);
/* Empty, or N/A. */
bool cell_absent(struct cell cell);
/* Takes the text up to the next `separator`, or all of it, off the front of `rest`. */
struct cell cell_take(struct cell *rest, char separator);

enum number { NUMBER_BAD, NUMBER_EXACT, NUMBER_ROUNDED };

/* Reads 4096, 0x1000, and what spreadsheets make of them: 4,096 or 4096.0 or 4.1E+03. */
enum number cell_number(struct cell cell, uint64_t *value);

/* Walks `{key:value,...}` or `{"key":"value",...}`. Neither form can be trusted to be escaped. */
struct attributes {
    struct cell rest;
    bool json;
    char *decoded;
};

struct attributes attributes_of(struct cell cell);
/* The value lasts until the next call. Call it until it returns false. */
bool attributes_next(struct attributes *walk, struct cell *key, struct cell *value);

#endif
