/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The objects of a pickle, kept small. A value is one word: a type in its low bits, and above them
 * a small integer or an index. Values never change, so one that is shared is stored once.
 */
#ifndef SNAPSHOT_VALUES_H
#define SNAPSHOT_VALUES_H

#include <memscope/plugin.h>

typedef uint64_t value;

enum value_type {
    VALUE_NONE,
    VALUE_INTEGER,      /* booleans too */
    VALUE_WIDE_INTEGER, /* these two index `words` */
    VALUE_REAL,
    VALUE_TEXT, /* the index of its name */
    VALUE_LIST, /* tuples too; these two index `items`, at a count and a depth before the items */
    VALUE_DICT,
    VALUE_OPEN, /* these two only while the pickle is read */
    VALUE_UNSET,
    VALUE_CONVERTED, /* this and above are what a `convert` function returns */
};

enum { TYPE_BITS = 4, MAX_NESTING = 32 };
#define MAX_INDEX (UINT32_MAX >> TYPE_BITS) /* so that a stored value takes 32 bits */

struct values {
    ms_table names;
    MS_ARRAY(uint64_t) words;
    uint32_t *items;
    size_t item_count, item_capacity;
    char *fault; /* the first; it follows the file's name in a message */
};

struct items {
    const uint32_t *at; /* a dictionary's are its keys and values in turn */
    size_t count;
};

void values_fail(struct values *values, const char *format, ...) MS_PRINTF(2);
void values_fail_for_nesting(struct values *values);
void values_free(struct values *values);

static inline unsigned type_of(value item)
{
    return item & ((1 << TYPE_BITS) - 1);
}

static inline uint64_t index_of(value item)
{
    return item >> TYPE_BITS;
}

static inline value value_at(unsigned type, uint64_t index)
{
    return index << TYPE_BITS | type;
}

/* As value_at(), but a fault past MAX_INDEX. */
value value_checked(struct values *values, unsigned type, size_t index);
value value_of_word(struct values *values, unsigned type, uint64_t word);
value value_of_name(struct values *values, const ms_name *name);
value value_of_items(struct values *values, unsigned type, const value *items, size_t count);

/* A negative integer stands for its two's complement. */
static inline value value_of_integer(struct values *values, uint64_t integer)
{
    return integer >> (64 - TYPE_BITS) ? value_of_word(values, VALUE_WIDE_INTEGER, integer)
                                       : value_at(VALUE_INTEGER, integer);
}

static inline uint32_t value_stored(struct values *values, value item)
{
    return (uint32_t)(item >> 32 ? value_of_word(values, VALUE_WIDE_INTEGER, index_of(item))
                                 : item);
}

static inline bool is_integer(value item)
{
    return type_of(item) == VALUE_INTEGER || type_of(item) == VALUE_WIDE_INTEGER;
}

/* Each of these gives 0, NULL or no items for a value of another type. */

static inline uint64_t integer_of(const struct values *values, value item)
{
    return type_of(item) == VALUE_INTEGER        ? index_of(item)
           : type_of(item) == VALUE_WIDE_INTEGER ? values->words.items[index_of(item)]
                                                 : 0;
}

double real_of(const struct values *values, value item);
const ms_name *name_of(struct values *values, value item);
/* They last until the next value is made. */
struct items items_of(const struct values *values, value item, unsigned type);

#endif
