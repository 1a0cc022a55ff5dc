/* SPDX-License-Identifier: Apache-2.0 */
/* The collector's half of <memscope/holders.h>. */
#ifndef MS_CAPTURE_HOLDERS_H
#define MS_CAPTURE_HOLDERS_H

#include "wire/holders.h"

#include <memscope/holders.h>

struct ms_collector;
struct ms_peer;

/* What has been asked of one process. */
struct ms_holder_searches {
    struct ms_asked_block {
        const ms_allocator *allocator;
        uint64_t address;
        uint64_t id;
    } blocks[MS_HOLDER_GROUPS][MS_GROUP_TARGETS];
    uint64_t last_age; /* of the process, at the last question that was not awaited */
    unsigned count;
    unsigned awaited_count;
    bool is_open;
    bool is_reserved_for_exit;
};

/* Questions go to the processes of this collector from now on; with NULL, to none. */
void ms_holders_use(struct ms_collector *collector);
/* Takes an MS_RECORD_HOLDER. False if it is malformed. */
bool ms_holders_receive(struct ms_peer *peer, uint64_t group, void *bytes, size_t size);

/* ---- stored_at.c ---- */

/* How a variable keeps memory: as its value, as an item, or in a variable of a library's object. */
enum ms_keeping { MS_KEEPS_AS_VALUE, MS_KEEPS_AS_ITEM, MS_KEEPS_IN_LIBRARY };

/*
 * The `file:line` that stores into the name, or NULL if the source shows no one such line. `stack`
 * made the memory. Files that have changed after `since` are not read. The caller frees the text.
 */
char *ms_stored_at(const struct ms_holder_name *name, enum ms_keeping keeping,
                   const ms_stack *stack, uint64_t since);

#endif
