/* SPDX-License-Identifier: Apache-2.0 */
#include "values.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT_SLOT, DEPTH_SLOT, HEADER_SLOTS };

void values_fail(struct values *values, const char *format, ...)
{
    if (values->fault)
        return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    values->fault = ms_format("%s", text);
}

void values_fail_for_nesting(struct values *values)
{
    values_fail(values, "is nested more than %d deep, which is the limit", MAX_NESTING);
}

void values_free(struct values *values)
{
    ms_table_free(&values->names);
    free(values->words.items);
    free(values->items);
    free(values->fault);
    *values = (struct values){0};
}

value value_checked(struct values *values, unsigned type, size_t index)
{
    if (index <= MAX_INDEX)
        return value_at(type, index);
    values_fail(values, "has more than %u objects of one kind, which is the limit", MAX_INDEX);
    return VALUE_NONE;
}

value value_of_word(struct values *values, unsigned type, uint64_t word)
{
    *MS_ARRAY_PUSH(values->words) = word;
    return value_checked(values, type, values->words.count - 1);
}

value value_of_name(struct values *values, const ms_name *name)
{
    *MS_TABLE_AT(&values->names, name->index, const ms_name *) = name;
    return value_checked(values, VALUE_TEXT, name->index);
}

value value_of_items(struct values *values, unsigned type, const value *items, size_t count)
{
    size_t start = values->item_count;
    if (!value_checked(values, type, start + count))
        return VALUE_NONE;
    values->item_count += HEADER_SLOTS + count;
    values->items =
        ms_grow(values->items, &values->item_capacity, values->item_count, sizeof(uint32_t));
    uint32_t *stored = values->items + start, deepest = 0;
    for (size_t i = 0; i < count; i++) {
        stored[HEADER_SLOTS + i] = value_stored(values, items[i]);
        bool nested = type_of(items[i]) == VALUE_LIST || type_of(items[i]) == VALUE_DICT;
        if (nested && values->items[index_of(items[i]) + DEPTH_SLOT] > deepest)
            deepest = values->items[index_of(items[i]) + DEPTH_SLOT];
    }
    stored[COUNT_SLOT] = (uint32_t)count;
    stored[DEPTH_SLOT] = deepest + 1;
    if (deepest >= MAX_NESTING)
        values_fail_for_nesting(values);
    return value_at(type, start);
}

double real_of(const struct values *values, value item)
{
    double real = 0;
    if (type_of(item) == VALUE_REAL)
        memcpy(&real, &values->words.items[index_of(item)], sizeof real);
    return real;
}

const ms_name *name_of(struct values *values, value item)
{
    return type_of(item) == VALUE_TEXT
               ? *MS_TABLE_AT(&values->names, (uint32_t)index_of(item), const ms_name *)
               : NULL;
}

struct items items_of(const struct values *values, value item, unsigned type)
{
    if (type_of(item) != type)
        return (struct items){0};
    const uint32_t *stored = values->items + index_of(item);
    return (struct items){stored + HEADER_SLOTS, stored[COUNT_SLOT]};
}
