/* SPDX-License-Identifier: Apache-2.0 */
/* What the numbers in a recording stand for. */
#ifndef REPLAY_DICTIONARY_H
#define REPLAY_DICTIONARY_H

#include "format.h"

#include <memscope/plugin.h>

/* The items have the numbers from 1. */
typedef MS_ARRAY(const void *) entry_list;

struct recorded_process {
    ms_process facts;
    ms_process *process; /* NULL until its first event, and once it is folded */
    bool folded;
};

struct dictionary {
    ms_instance *self;
    entry_list names, frames, stacks, labels, allocators;
    ms_map processes;
    MS_ARRAY(uint32_t) folded_ids; /* the forms of this batch may still point to them */
    const char *fault;             /* once set, nothing more is played */
};

/* NULL for 0, and for a number that was never defined, which is a fault. */
static inline const void *look_up(struct dictionary *all, const entry_list *entries,
                                  uint64_t number)
{
    if (number - 1 < entries->count)
        return entries->items[number - 1];
    if (number)
        all->fault = "it refers to something that it has not defined";
    return NULL;
}

void dictionary_add(struct dictionary *all, const Memscope__Batch *batch);
void dictionary_free(struct dictionary *all);

#endif
