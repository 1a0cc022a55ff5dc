/* SPDX-License-Identifier: Apache-2.0 */
/* The text of a dump's cells: words (cell.c) and numbers (number.c). */
#ifndef MSMEMSCOPE_CELL_H
#define MSMEMSCOPE_CELL_H

#include <memscope/types.h>

#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0"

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

static inline char lower_case(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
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

#endif
