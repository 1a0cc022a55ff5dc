/* SPDX-License-Identifier: Apache-2.0 */
/* Numbers what events point to, and writes each definition into the batch that first uses it. */
#ifndef PROTOBUF_DEFINE_H
#define PROTOBUF_DEFINE_H

#include "batch.h"

struct numbering {
    ms_table numbers; /* by the host's index; 0 until defined */
    uint32_t count;
};

struct definitions {
    struct batch *batch;
    struct numbering names, frames, stacks, labels, allocators, processes;
    MS_ARRAY(const void *) undefined; /* the links of a list or stack that are yet to be defined */
};

static inline uint32_t *number_of(struct numbering *numbering, uint32_t index)
{
    return MS_TABLE_AT(&numbering->numbers, index, uint32_t);
}

/* Each returns the number, which is 0 for NULL. */
uint32_t define_name(struct definitions *all, const ms_name *name);
uint32_t define_stack(struct definitions *all, const ms_stack *stack);
uint32_t define_labels(struct definitions *all, const ms_label *labels);
uint32_t define_allocator(struct definitions *all, const ms_allocator *allocator);
uint32_t define_process(struct definitions *all, const ms_process *process);

/* Frees everything, and so starts again from 1. */
void definitions_forget(struct definitions *all);

#endif
