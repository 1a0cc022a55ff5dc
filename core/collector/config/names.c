/* SPDX-License-Identifier: Apache-2.0 */
#include "config/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_COMPARED = 64, SHORTEST_PART = 3, LETTERS_PER_EDIT = 3 };

static int fold(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

bool ms_same_name(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return !*a && !*b;
}

int ms_name_position(const char *const *names, const char *name)
{
    for (int i = 0; names && names[i]; i++)
        if (ms_same_name(names[i], name))
            return i;
    return -1;
}

void ms_names_add(struct ms_names *names, const char *name)
{
    if (ms_name_position(names->items, name) >= 0)
        return;
    names->items = ms_grow(names->items, &names->capacity, names->count + 2, sizeof name);
    names->items[names->count++] = name;
    names->items[names->count] = NULL;
}

/* The edit distance, in which swapping two neighbours is one edit. */
static size_t distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST_COMPARED);
    size_t columns = strnlen(b, LONGEST_COMPARED);
    size_t edits[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {0};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j)
                best = MIN(MIN(edits[i - 1][j], edits[i][j - 1]) + 1,
                           edits[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
                fold(a[i - 2]) == fold(b[j - 1]))
                best = MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[rows][columns];
}

const char *ms_nearest_name(const char *const *names, const char *wrong)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    size_t length = strlen(wrong);
    for (; names && *names; names++) {
        size_t edits = distance(*names, wrong);
        bool part = length >= SHORTEST_PART && strcasestr(*names, wrong);
        if (edits < least && edits < strlen(*names) &&
            (part || edits <= howmany(length, LETTERS_PER_EDIT))) {
            least = edits;
            nearest = *names;
        }
    }
    return nearest;
}

char *ms_names_text(const char *const *names)
{
    char *text = NULL;
    for (size_t i = 0; names && names[i]; i++)
        ms_append(&text, ", ", "%s", names[i]);
    return text ?: ms_format("%s", "");
}

ms_refusal ms_refuse_unknown(const struct ms_node *word, const char *what, const char *const *names)
{
    const char *nearest = ms_nearest_name(names, word->text);
    if (nearest)
        return ms_refuse(word, "unknown %s '%.80s'; did you mean '%s'?", what, word->text, nearest);
    char *all = ms_names_text(names);
    ms_refusal refusal = ms_refuse(word, "unknown %s '%.80s'; %s%s", what, word->text,
                                   *all ? "choose from " : "there is none", all);
    free(all);
    return refusal;
}

ms_refusal ms_choose(const struct ms_node *word, const char *what, const char *const *names,
                     int *position)
{
    *position = ms_name_position(names, word->text);
    return *position < 0 ? ms_refuse_unknown(word, what, names) : NULL;
}
