/* SPDX-License-Identifier: Apache-2.0 */
/* Names as people type them, and what to say about a wrong one. */
#ifndef MS_CONFIG_NAMES_H
#define MS_CONFIG_NAMES_H

#include "config/node.h"

/* Letter case does not count, and '-' is '_'. */
bool ms_same_name(const char *a, const char *b);

/* The position of `name` in an array that ends in NULL, or -1. */
int ms_name_position(const char *const *names, const char *name);

/* A growing set of borrowed names. `items` ends in NULL, or is NULL; the caller frees it. */
struct ms_names {
    const char **items;
    size_t count;
    size_t capacity;
};

void ms_names_add(struct ms_names *names, const char *name);

/* The name that `wrong` most likely stands for, or NULL if none is close. */
const char *ms_nearest_name(const char *const *names, const char *wrong);

/* "a, b, c". The caller frees it. */
char *ms_names_text(const char *const *names);

/* "unknown WHAT 'word'", with the nearest valid name or else all of them. */
ms_refusal ms_refuse_unknown(const struct ms_node *word, const char *what, const char *const *names)
    __attribute__((returns_nonnull));

/* Finds `word` among `names`, or refuses it as unknown. */
ms_refusal ms_choose(const struct ms_node *word, const char *what, const char *const *names,
                     int *position);

#endif
