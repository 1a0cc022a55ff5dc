/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Containers and text helpers that the host gives plugins. Any thread may use them on its own
 * objects. Arguments are borrowed for the call, and a container belongs to whoever declares it.
 * A zeroed container is empty. When memory runs out they end the collector with a message.
 */
#ifndef MEMSCOPE_UTIL_H
#define MEMSCOPE_UTIL_H

#include <memscope/event.h>

#include <string.h>

/* The caller frees the results of these three with free(). ms_alloc() zeroes. */
MS_API void *ms_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
MS_API char *ms_format(const char *format, ...) MS_PRINTF(1) __attribute__((returns_nonnull));
/* A copy in which NUL and bytes that are not UTF-8 have become U+FFFD. */
MS_API char *ms_utf8_copy(const char *bytes, size_t length) __attribute__((returns_nonnull));

/* Appends to `*text`, after `separator` unless that is still NULL. The caller frees the text. */
MS_API void ms_append(char **text, const char *separator, const char *format, ...) MS_PRINTF(3);

static inline bool ms_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Returns `items`, moved if need be to hold `count`. New room is not zeroed. free() the result. */
MS_API void *ms_grow(void *items, size_t *capacity, size_t count, size_t item_size)
    __attribute__((returns_nonnull));

/* A growing array. A zeroed one is empty; free() its items. */
#define MS_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* The address of a new last item, which is not zeroed. For C only. */
#define MS_ARRAY_PUSH(array)                                                                       \
    ((array).count == (array).capacity                                                             \
         ? (array).items = ms_grow((array).items, &(array).capacity, (array).count + 1,            \
                                   sizeof(__typeof__(*(array).items)))                             \
         : NULL,                                                                                   \
     &(array).items[(array).count++])

#define MS_ARRAY_SORT(array, compare)                                                              \
    ((array).count                                                                                 \
         ? qsort((array).items, (array).count, sizeof(__typeof__(*(array).items)), compare)        \
         : (void)0)

/* For qsort(): negative if `a` is less than `b`. */
#define MS_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Your own state for each block, site, pool or name, found by its index with no look-up. */
typedef struct ms_table {
    unsigned char **pages;
    size_t page_count;
    size_t group_length;
} ms_table;

#define MS_TABLE_PAGE 512

/* The slow half of ms_table_at(). */
MS_API void *ms_table_add(ms_table *table, uint32_t index, size_t entry_size)
    __attribute__((returns_nonnull));
/* Frees the entries, not what they point to. */
MS_API void ms_table_free(ms_table *table);

/* An entry starts zeroed and stays in place until ms_table_free(). Use one size for a table. */
static inline void *ms_table_at(ms_table *table, uint32_t index, size_t entry_size)
{
    size_t page = index / MS_TABLE_PAGE;
    if (__builtin_expect(page < table->page_count && table->pages[page], 1))
        return table->pages[page] + index % MS_TABLE_PAGE * entry_size;
    return ms_table_add(table, index, entry_size);
}

#define MS_TABLE_AT(table, index, type) ((type *)ms_table_at((table), (index), sizeof(type)))

/* A hash map from any 64-bit key to a non-NULL pointer, which it does not own. */
typedef struct ms_map {
    struct ms_map_entry *entries;
    size_t mask;
    size_t count;
} ms_map;

MS_API void *ms_map_get(const ms_map *map, uint64_t key);
MS_API void ms_map_put(ms_map *map, uint64_t key, const void *value);
/* Returns the value that it removed, or NULL. */
MS_API void *ms_map_remove(ms_map *map, uint64_t key);
/* Walks the values from `*cursor` = 0 until it returns NULL. The map must not change meanwhile. */
MS_API void *ms_map_next(const ms_map *map, size_t *cursor);
/* Empties the map, handing each value to `release` unless that is NULL. */
MS_API void ms_map_free(ms_map *map, void (*release)(void *));

/* A sorted map from any 64-bit key to a number other than 0. */
typedef struct ms_sorted {
    uint64_t *firsts; /* the lowest key of each leaf */
    struct ms_sorted_leaf **leaves;
    size_t count;
    size_t firsts_capacity;
    size_t leaves_capacity;
} ms_sorted;

/* An inserted key must be absent, and a removed one present. */
MS_API void ms_sorted_insert(ms_sorted *map, uint64_t key, uint32_t value);
MS_API void ms_sorted_remove(ms_sorted *map, uint64_t key);
/* The value at the highest key that is not above `key`, or 0. */
MS_API uint32_t ms_sorted_floor(const ms_sorted *map, uint64_t key);
/* The value at the lowest key that is above `key`, or 0. */
MS_API uint32_t ms_sorted_above(const ms_sorted *map, uint64_t key);
MS_API void ms_sorted_free(ms_sorted *map);

/* Returned by value, so that `ms_bytes_text(n).text` can be an argument of printf(). */
typedef struct ms_short_text {
    char text[32];
} ms_short_text;

MS_API ms_short_text ms_bytes_text(uint64_t bytes);    /* "1.5 MiB" */
MS_API ms_short_text ms_count_text(uint64_t count);    /* "12,345" */
MS_API ms_short_text ms_device_text(ms_device device); /* "npu:0", "cpu", or "" for none */
/* "in step 3", or "after step 14" for what follows the last step of a process that ended well. */
MS_API ms_short_text ms_step_text(const ms_process *process, uint32_t step);

/* `function (file:line)`, or `function (module+0xoffset)`. The caller frees it. */
MS_API char *ms_frame_text(const ms_frame *frame);
/*
 * The frame to show first: the innermost of the user's own, Python before native; NULL for NULL.
 * It is one of the stack's, and so the host's.
 */
MS_API const ms_frame *ms_stack_lead(const ms_stack *stack);
/* Whether a site's stack is that of an installed module while Python imports it. */
MS_API bool ms_stack_is_import(const ms_stack *stack);

/*
 * The line of a stack, as every output names it: its lead frame. If that is a wrapper that holds
 * most of the pool's peak, its caller follows: "xmalloc (a.c:3) via load (b.c:9)". `pool` may be
 * NULL. These three are for the collector's thread alone. The caller frees the texts.
 */
MS_API char *ms_line_text(const ms_pool *pool, const ms_stack *stack);
/* A phrase for a message: "at " and the line, or "in aten.mm", or "of size 3 KiB". */
MS_API char *ms_site_text(const ms_site *site);

/* The finding's detail of that key, or NULL. */
MS_API const ms_detail *ms_detail_find(const ms_finding *finding, const char *key);

/* The value of `key` in the list, or NULL. */
static inline const ms_name *ms_label_find(const ms_label *labels, const ms_name *key)
{
    for (; labels; labels = labels->next)
        if (labels->key == key)
            return labels->value;
    return NULL;
}

#endif
