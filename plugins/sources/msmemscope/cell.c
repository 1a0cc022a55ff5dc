/* SPDX-License-Identifier: Apache-2.0 */
#include "cell.h"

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

bool cell_skip(struct cell *cell, const char *prefix)
{
    size_t at = 0;
    for (; prefix[at]; at++)
        if (at == cell->length || lower_case(cell->text[at]) != lower_case(prefix[at]))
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
