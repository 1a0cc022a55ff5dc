/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The one model of a description, whether it came from YAML, INI or a flag.
 *
 * Throughout this folder, a function that returns `ms_refusal` gives NULL if all is well, and
 * otherwise a message that the caller frees.
 */
#ifndef MS_CONFIG_NODE_H
#define MS_CONFIG_NODE_H

#include "util/util.h"

typedef char *ms_refusal;

enum {
    MS_MAX_DESCRIPTION_BYTES = 4 << 20, /* also with its aliases written out */
    MS_MAX_NESTING = 32,
    MS_MAX_ALIASES = 1000, /* and as many anchors */
    MS_MAX_KEYS = 1000,    /* of one mapping or section */
    MS_MAX_ITEMS = 100000, /* values in a file, and words in a value */
};

/* Owns allocations that are all freed together. */
struct ms_arena {
    void **items;
    size_t count;
    size_t capacity;
};

/* Takes over `memory`, which came from malloc(), and returns it. */
void *ms_arena_keep(struct ms_arena *arena, void *memory) __attribute__((returns_nonnull));
void ms_arena_free(struct ms_arena *arena);

enum ms_shape { MS_NODE_NULL, MS_NODE_TEXT, MS_NODE_LIST, MS_NODE_MAP };

struct ms_node {
    enum ms_shape shape;
    const char *origin;     /* a file or a flag, or NULL */
    unsigned line;          /* from 1; 0 outside a file */
    const char *text;       /* empty unless MS_NODE_TEXT */
    struct ms_node **items; /* in a map: key, value, key, value... */
    size_t count;
    size_t capacity;
};

struct ms_node *ms_node_new(struct ms_arena *arena, enum ms_shape shape, const char *origin,
                            unsigned line);
/* A copy of the bytes, without the spaces around them, with the file and line of `place`. */
struct ms_node *ms_node_text(struct ms_arena *arena, const struct ms_node *place, const char *bytes,
                             size_t length);
/* The value of a flag. `text` is borrowed. */
struct ms_node ms_node_of_flag(const char *flag, const char *text);

void ms_node_append(struct ms_arena *arena, struct ms_node *list, struct ms_node *item);
/* Refuses a key that the map already has. */
ms_refusal ms_node_put(struct ms_arena *arena, struct ms_node *map, struct ms_node *key,
                       struct ms_node *value);
struct ms_node *ms_node_get(const struct ms_node *map, const char *key);

/* Reads `a, b` and `[a, b]` alike, as a list of texts. `{a: b}` gives the word `a:b`. */
ms_refusal ms_node_words(struct ms_arena *arena, const struct ms_node *node,
                         struct ms_node **words);

/* Puts the node's file and line in front. */
ms_refusal ms_refuse(const struct ms_node *node, const char *format, ...) MS_PRINTF(2)
    __attribute__((returns_nonnull));

/* Each gives a map. That of INI has a map for each section. */
ms_refusal ms_yaml_parse(struct ms_arena *arena, const char *file, const char *bytes, size_t size,
                         struct ms_node **root);
ms_refusal ms_ini_parse(struct ms_arena *arena, const char *file, const char *bytes, size_t size,
                        struct ms_node **root);

#endif
