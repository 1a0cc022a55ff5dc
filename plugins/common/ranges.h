/* SPDX-License-Identifier: Apache-2.0 */
/* A sorted set of address ranges that do not overlap. */
#ifndef MS_PLUGINS_RANGES_H
#define MS_PLUGINS_RANGES_H

#include <memscope/util.h>

/* It is never empty. */
struct range {
    uint64_t begin, end;
    const void *data; /* the caller's; the parts of a range that was cut share it */
};

/* Empty when zeroed. */
struct ranges {
    ms_sorted numbers; /* by `begin`: a range's position in `slots`, from 1 */
    MS_ARRAY(struct range) slots;
    MS_ARRAY(uint32_t) spare_numbers;
    uint64_t bytes;
};

/* The highest that overlaps [begin, end), or NULL. It lasts until the next change. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t begin, uint64_t end);
/* The lowest that reaches past the address, or NULL. */
const struct range *ranges_next(const struct ranges *ranges, uint64_t address);
/* Cuts out [begin, end), and returns how many bytes of it were there. */
uint64_t ranges_remove(struct ranges *ranges, uint64_t begin, uint64_t end);
/* Cuts out one piece that lies within `within`, into `taken`. False if none is left. */
bool ranges_take(struct ranges *ranges, struct range within, struct range *taken);
/* Replaces whatever it overlaps. */
void ranges_add(struct ranges *ranges, struct range range);
void ranges_free(struct ranges *ranges);

#endif
