/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a pickle of protocol 4, with only the opcodes that memory_viz reads. */
#ifndef SNAPSHOT_PICKLER_H
#define SNAPSHOT_PICKLER_H

#include "../../common/pickle_opcodes.h"
#include "../../common/sinks/spool.h"

struct pickler {
    spool out;
    ms_map memo; /* by the address of a text, frame or stack: its slot, plus 1 */
};

/* False after ms_fail(). Close it in either case. */
bool pickler_open(struct pickler *pickler, ms_instance *self, const char *name);
void pickler_close(struct pickler *pickler);

void pickle_opcode(struct pickler *pickler, enum pickle_opcode opcode);
void pickle_integer(struct pickler *pickler, int64_t integer);
/* The text must stay where it is, unchanged, as the memo finds it by its address. */
void pickle_text(struct pickler *pickler, const char *text);
void pickle_begin_dict(struct pickler *pickler);
void pickle_end_dict(struct pickler *pickler);
/* Comes before each item of a list, which has `count` of them so far. */
void pickle_item(struct pickler *pickler, size_t *count);
void pickle_end_list(struct pickler *pickler, size_t count);

/* A key and its value. */
void pickle_number_field(struct pickler *pickler, const char *key, uint64_t number);
void pickle_text_field(struct pickler *pickler, const char *key, const char *text);
void pickle_time_field(struct pickler *pickler, uint64_t nanoseconds);
void pickle_frames_field(struct pickler *pickler, const ms_stack *stack);

#endif
