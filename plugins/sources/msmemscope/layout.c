/* SPDX-License-Identifier: Apache-2.0 */
/* Finds a dump's columns by name, in any order, case and spacing. */
#include "dump.h"

#include <ctype.h>

static const struct {
    const char *title;
    const char *spellings[4]; /* letters only, in lower case */
    bool required;
} columns[COLUMN_COUNT] = {
    [COLUMN_ID] = {"ID", {"id"}},
    [COLUMN_EVENT] = {"Event", {"event"}, true},
    [COLUMN_TYPE] = {"Event Type", {"eventtype"}, true},
    [COLUMN_NAME] = {"Name", {"name"}, true},
    [COLUMN_TIME] = {"Timestamp(ns)", {"timestampns", "timestampus", "timestamp"}, true},
    [COLUMN_PID] = {"Process Id", {"processid"}, true},
    [COLUMN_TID] = {"Thread Id", {"threadid"}, true},
    [COLUMN_DEVICE] = {"Device Id", {"deviceid"}, true},
    [COLUMN_POINTER] = {"Ptr", {"ptr"}, true},
    [COLUMN_ATTR] = {"Attr", {"attr"}, true},
    [COLUMN_PYTHON_STACK] = {"Call Stack(Python)", {"callstackpython"}},
    [COLUMN_NATIVE_STACK] = {"Call Stack(C)", {"callstackc"}},
};

static bool spells(struct cell title, const char *letters)
{
    for (size_t i = 0; i < title.length; i++)
        if (isalnum((unsigned char)title.text[i]) &&
            tolower((unsigned char)title.text[i]) != *letters++)
            return false;
    return !*letters;
}

static int position_of(enum column column, const struct cell *header, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (const char *const *spelling = columns[column].spellings; *spelling; spelling++)
            if (spells(header[i], *spelling))
                return (int)i;
    return -1;
}

struct layout layout_of(const struct cell *header, size_t count)
{
    struct layout layout = {.width = count};
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        int position = layout.position[column] = position_of(column, header, count);
        layout.known += position >= 0;
        if (columns[column].required && position < 0)
            layout.missing = columns[column].title;
        if (columns[column].required && position >= (int)layout.needed)
            layout.needed = (size_t)position + 1;
    }
    return layout;
}
