/* SPDX-License-Identifier: Apache-2.0 */
/* A set of address ranges that do not overlap. */
#ifndef MS_HEAP_RANGES_H
#define MS_HEAP_RANGES_H

#include <stdbool.h>
#include <stdint.h>

struct range {
    uint64_t start;
    uint64_t end;
};

/* A zeroed one is empty. */
struct ranges {
    void *tree;
};

/* Replaces whatever the range overlaps. */
void ranges_add(struct ranges *ranges, struct range range);
/* Removes one piece that lies within `within`, and returns it in `taken`. False if none is left. */
bool ranges_take(struct ranges *ranges, struct range within, struct range *taken);
void ranges_remove(struct ranges *ranges, struct range range);
void ranges_free(struct ranges *ranges);

#endif
