/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the answers of <memscope/holders.h>, and puts them into words. */
#ifndef MS_COMMON_HOLDER_H
#define MS_COMMON_HOLDER_H

#include "analysis.h"

#include <memscope/holders.h>

struct holder {
    const ms_site *site;
    const ms_label *labels;
    uint64_t bytes; /* that the site held then */
    uint64_t time;
    const ms_stack *stack; /* of the block that has the labels */
    bool is_unfinished;    /* the search had to stop, and cannot tell */
};

typedef MS_ARRAY(struct holder) holder_list;

static inline bool holder_is_known(const struct holder *holder)
{
    return holder && !holder->is_unfinished;
}

/* Adds an MS_LABEL event if it is an answer. */
void holders_add(holder_list *holders, const ms_event *event);
/* The latest answer for the site, an unfinished one only if there is no other, or NULL. */
const struct holder *holder_of_site(const holder_list *holders, const ms_site *site);

/* `other` may be NULL. */
bool are_one_variable(ms_instance *self, const struct holder *one, const struct holder *other);
/* Whether they are two variables, each with its own line that stores. Either may be NULL. */
bool are_stored_apart(ms_instance *self, const struct holder *one, const struct holder *other);
bool holder_is_native(ms_instance *self, const struct holder *holder);
bool holder_is_traceback(ms_instance *self, const struct holder *holder);
/* Whether only a traceback or garbage keeps the memory, so that the program has no use for it. */
bool holder_is_left_over(ms_instance *self, const struct holder *holder);

/* "kept by the list `history` (stored at a.py:3)". The caller frees it. */
char *holder_phrase(ms_instance *self, const struct holder *holder);
/* A sentence that says what to change, or NULL if the phrase says enough. */
const char *holder_advice(ms_instance *self, const struct holder *holder);
void holder_add_details(ms_instance *self, const struct holder *holder, struct details *details);

#endif
