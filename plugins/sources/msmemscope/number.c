/* SPDX-License-Identifier: Apache-2.0 */
/* Reads a number as msMemScope or a spreadsheet wrote it. */
#include "cell.h"

#include <memscope/util.h>

#define NARROW_SPACE "\xe2\x80\xaf"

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
        char c = lower_case(cell.text[i]);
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
