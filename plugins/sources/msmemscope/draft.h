/* SPDX-License-Identifier: Apache-2.0 */
/* A row while row.c and attributes.c make it of its cells. */
#ifndef MSMEMSCOPE_DRAFT_H
#define MSMEMSCOPE_DRAFT_H

#include "dump.h"

struct draft {
    struct dump *dump;
    struct cell cells[COLUMN_COUNT];
    struct row row;
    bool has_address;
    bool has_size;
    bool shadow;
    bool damaged;
};

/* Marks the row as damaged: WHAT "TEXT" WHY. */
void draft_reject(struct draft *draft, const char *what, struct cell text, const char *why);
uint64_t draft_number(struct draft *draft, const char *what, struct cell text, uint64_t most);
/* NULL for an absent value. */
const ms_name *draft_name(const struct draft *draft, struct cell text);
const ms_allocator *draft_allocator(struct draft *draft, struct cell name);
struct row_extra *draft_extra(struct draft *draft);
void draft_text(struct draft *draft, struct cell text);

void draft_attributes(struct draft *draft);

#endif
