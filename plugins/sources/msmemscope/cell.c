/* SPDX-License-Identifier: Apache-2.0 */
#include "cell.h"

#include <memscope/util.h>

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct cell cell_trim(struct cell cell)
{
    for (;;) {
        if (cell.length && is_blank(cell.text[0]))
            cell = (struct cell){cell.text + 1, cell.length - 1};
        else if (cell.length && is_blank(cell_end(cell)[-1]))
            cell.length--;
        else if (cell.length >= 2 && !memcmp(cell_end(cell) - 2, NO_BREAK_SPACE, 2))
            cell.length -= 2;
        else if (cell.length < 2 || cell.text[0] != '\xc2' || !cell_skip(&cell, NO_BREAK_SPACE))
            return cell;
    }
}

static char folded(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

bool cell_skip(struct cell *cell, const char *prefix)
{
    size_t at = 0;
    for (; prefix[at]; at++)
        if (at == cell->length || folded(cell->text[at]) != folded(prefix[at]))
            return false;
    *cell = (struct cell){cell->text + at, cell->length - at};
    return true;
}

bool cell_is(struct cell cell, const char *word)
{
    return cell_skip(&cell, word) && !cell.length;
}

bool cell_unwrap(struct cell *cell, char open, char close)
{
    if (cell->length < 2 || cell->text[0] != open || cell_end(*cell)[-1] != close)
        return false;
    *cell = (struct cell){cell->text + 1, cell->length - 2};
    return true;
}

bool cell_absent(struct cell cell)
{
    return !cell.length || cell_is(cell, "N/A");
}

struct cell cell_take(struct cell *rest, char separator)
{
    const char *found = memchr(rest->text, separator, rest->length);
    struct cell taken = found ? cell_between(rest->text, found) : *rest;
    *rest = cell_between(found ? found + 1 : cell_end(*rest), cell_end(*rest));
    return taken;
}

/* Appends the leading digits to `*value`. Returns how many there were, or -1 on overflow. */
static int take_digits(struct cell *cell, uint64_t *value)
{
    int count = 0;
    for (; cell->length && is_digit(*cell->text); cell->text++, cell->length--)
        if (++count > 64 || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *cell->text - '0', value))
            return -1;
    return count;
}

static enum number hexadecimal(struct cell cell, uint64_t *value)
{
    for (size_t i = 0; i < cell.length; i++) {
        char c = folded(cell.text[i]);
        if (*value >> 60 || !(is_digit(c) || (c >= 'a' && c <= 'f')))
            return NUMBER_BAD;
        *value = *value << 4 | (uint64_t)(is_digit(c) ? c - '0' : c - 'a' + 10);
    }
    return cell.length ? NUMBER_EXACT : NUMBER_BAD;
}

/* Each of these takes what follows the leading digits, which are in `value`. */
static bool grouped(struct cell rest, uint64_t value, uint64_t *result)
{
    static const char *const marks[] = {",", ".", " ", "'", NO_BREAK_SPACE, NARROW_SPACE};
    size_t mark = 0;
    while (mark < MS_COUNT(marks) && !cell_skip(&rest, marks[mark]))
        mark++;
    if (mark == MS_COUNT(marks) || value > 999)
        return false;
    do {
        if (take_digits(&rest, &value) != 3)
            return false;
    } while (cell_skip(&rest, marks[mark]));
    if (!rest.length)
        *result = value;
    return !rest.length;
}

static enum number fractional(struct cell rest, uint64_t *value)
{
    bool point = cell_skip(&rest, ".") || cell_skip(&rest, ",");
    struct cell zeros = rest;
    while (cell_skip(&zeros, "0"))
        ;
    if (point && !zeros.length)
        return NUMBER_EXACT;

    int decimals = take_digits(&rest, value);
    uint64_t exponent = 0;
    if (decimals < 0 || !(cell_skip(&rest, "e+") || cell_skip(&rest, "e")) ||
        take_digits(&rest, &exponent) <= 0 || rest.length || exponent > 19 ||
        exponent < (uint64_t)decimals)
        return NUMBER_BAD;
    for (uint64_t i = (uint64_t)decimals; i < exponent; i++)
        if (__builtin_mul_overflow(*value, 10, value))
            return NUMBER_BAD;
    return exponent == (uint64_t)decimals ? NUMBER_EXACT : NUMBER_ROUNDED;
}

enum number cell_number(struct cell cell, uint64_t *value)
{
    *value = 0;
    if (cell_skip(&cell, "0x"))
        return hexadecimal(cell, value);
    if (take_digits(&cell, value) <= 0)
        return NUMBER_BAD;
    return !cell.length || grouped(cell, *value, value) ? NUMBER_EXACT : fractional(cell, value);
}

struct attributes attributes_of(struct cell cell)
{
    cell_unwrap(&cell, '{', '}');
    cell = cell_trim(cell);
    return (struct attributes){.rest = cell, .json = cell.length && cell.text[0] == '"'};
}

/* If `text` starts with a key and its colon, takes them off. */
static bool take_key(struct cell *text, bool json, struct cell *key)
{
    struct cell rest = *text;
    while (cell_skip(&rest, " "))
        ;
    if (json && !cell_skip(&rest, "\""))
        return false;
    const char *at = rest.text;
    while (at < cell_end(rest) && (json ? *at != '"' : *at == '_' || isalnum((unsigned char)*at)))
        at++;
    *key = cell_between(rest.text, at);
    rest = cell_between(at, cell_end(rest));
    if (!key->length || !cell_skip(&rest, json ? "\":" : ":"))
        return false;
    *text = rest;
    return true;
}

/* Values may hold commas, so one ends only where another key starts. */
static struct cell take_value(struct attributes *walk)
{
    const char *start = walk->rest.text;
    for (;;) {
        struct cell value = cell_between(start, cell_end(cell_take(&walk->rest, ',')));
        struct cell ahead = walk->rest, key;
        if (!ahead.length || take_key(&ahead, walk->json, &key))
            return cell_trim(value);
    }
}

static struct cell unquoted(struct attributes *walk, struct cell value)
{
    json_t *string = memchr(value.text, '\\', value.length)
                         ? json_loadb(value.text, value.length, JSON_DECODE_ANY, NULL)
                         : NULL;
    if (json_is_string(string))
        value = cell_of(walk->decoded = ms_format("%s", json_string_value(string)));
    else
        cell_unwrap(&value, '"', '"');
    json_decref(string);
    return value;
}

bool attributes_next(struct attributes *walk, struct cell *key, struct cell *value)
{
    free(walk->decoded);
    walk->decoded = NULL;
    if (!take_key(&walk->rest, walk->json, key))
        return false;
    *value = take_value(walk);
    if (walk->json)
        *value = unquoted(walk, *value);
    return true;
}
