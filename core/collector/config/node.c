/* SPDX-License-Identifier: Apache-2.0 */
#include "config/node.h"

#include "config/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void *ms_arena_keep(struct ms_arena *arena, void *memory)
{
    return *MS_ARRAY_PUSH(*arena) = ms_checked(memory);
}

void ms_arena_free(struct ms_arena *arena)
{
    for (size_t i = 0; i < arena->count; i++)
        free(arena->items[i]);
    free(arena->items);
    *arena = (struct ms_arena){0};
}

struct ms_node *ms_node_new(struct ms_arena *arena, enum ms_shape shape, const char *origin,
                            unsigned line)
{
    struct ms_node *node = ms_arena_keep(arena, ms_alloc(1, sizeof *node));
    *node = (struct ms_node){.shape = shape, .origin = origin, .line = line, .text = ""};
    return node;
}

struct ms_node *ms_node_text(struct ms_arena *arena, const struct ms_node *place, const char *bytes,
                             size_t length)
{
    for (; length && isspace((unsigned char)*bytes); length--)
        bytes++;
    while (length && isspace((unsigned char)bytes[length - 1]))
        length--;
    struct ms_node *node = ms_node_new(arena, MS_NODE_TEXT, place->origin, place->line);
    node->text = ms_arena_keep(arena, strndup(bytes, length));
    return node;
}

struct ms_node ms_node_of_flag(const char *flag, const char *text)
{
    return (struct ms_node){.shape = MS_NODE_TEXT, .origin = flag, .text = text};
}

void ms_node_append(struct ms_arena *arena, struct ms_node *list, struct ms_node *item)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity * 2 + 4;
        struct ms_node **items = ms_arena_keep(arena, ms_alloc(list->capacity, sizeof(void *)));
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    list->items[list->count++] = item;
}

static struct ms_node **find_pair(const struct ms_node *map, const char *key)
{
    for (size_t i = 0; i < map->count; i += 2)
        if (ms_same_name(map->items[i]->text, key))
            return &map->items[i];
    return NULL;
}

struct ms_node *ms_node_get(const struct ms_node *map, const char *key)
{
    struct ms_node **pair = find_pair(map, key);
    return pair ? pair[1] : NULL;
}

ms_refusal ms_node_put(struct ms_arena *arena, struct ms_node *map, struct ms_node *key,
                       struct ms_node *value)
{
    struct ms_node **pair = find_pair(map, key->text);
    if (pair)
        return ms_refuse(key, "'%.80s' is given twice; the first is on line %u", key->text,
                         pair[0]->line);
    if (map->count / 2 == MS_MAX_KEYS)
        return ms_refuse(key, "too many keys; the limit is %d", MS_MAX_KEYS);
    ms_node_append(arena, map, key);
    ms_node_append(arena, map, value);
    return NULL;
}

/* The length of the comma at `at`, or 0. A Chinese keyboard types the full-width one. */
static size_t comma_length(const char *at)
{
    static const char wide[] = "\xef\xbc\x8c";
    return ms_starts_with(at, wide) ? strlen(wide) : *at == ',';
}

static ms_refusal split(struct ms_arena *arena, const struct ms_node *place, const char *text,
                        struct ms_node *words)
{
    while (*(text += strspn(text, ", \t\r\n"))) {
        size_t length = 0;
        while (text[length] && !comma_length(text + length))
            length++;
        if (words->count == MS_MAX_ITEMS)
            return ms_refuse(place, "too many values; the limit is %d", MS_MAX_ITEMS);
        if (length)
            ms_node_append(arena, words, ms_node_text(arena, place, text, length));
        text += length + comma_length(text + length);
    }
    return NULL;
}

static ms_refusal add_pair(struct ms_arena *arena, struct ms_node *const *pair,
                           struct ms_node *words)
{
    if (pair[1]->shape != MS_NODE_TEXT)
        return ms_refuse(pair[0], "expected a single value after '%.80s'", pair[0]->text);
    char *text = ms_arena_keep(arena, ms_format("%s:%s", pair[0]->text, pair[1]->text));
    return split(arena, pair[0], text, words);
}

static ms_refusal add_words(struct ms_arena *arena, const struct ms_node *node,
                            struct ms_node *words)
{
    ms_refusal refusal = split(arena, node, node->text, words);
    bool map = node->shape == MS_NODE_MAP;
    for (size_t i = 0; !refusal && i < node->count; i += map ? 2 : 1)
        refusal =
            map ? add_pair(arena, &node->items[i], words) : add_words(arena, node->items[i], words);
    return refusal;
}

ms_refusal ms_node_words(struct ms_arena *arena, const struct ms_node *node, struct ms_node **words)
{
    *words = ms_node_new(arena, MS_NODE_LIST, node->origin, node->line);
    return add_words(arena, node, *words);
}

ms_refusal ms_refuse(const struct ms_node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *cause = ms_vformat(format, arguments);
    va_end(arguments);
    if (!node->origin)
        return cause;
    char *text = node->line ? ms_format("%s:%u: %s", node->origin, node->line, cause)
                            : ms_format("%s: %s", node->origin, cause);
    free(cause);
    return text;
}
