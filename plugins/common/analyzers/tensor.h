/* SPDX-License-Identifier: Apache-2.0 */
/* The shape, dtype and operator of a block, as findings give them. */
#ifndef MS_COMMON_TENSOR_H
#define MS_COMMON_TENSOR_H

#include "analysis.h"

#define MAX_SHOWN_RANK 6

/* What accesses have told. It starts as zeros. */
struct tensor_facts {
    const ms_name *dtype;
    const ms_name *made_by; /* the operator */
    uint32_t rank;          /* 0 if the shape is unknown */
    int64_t shape[MAX_SHOWN_RANK];
};

/* The texts last as long as the plugin. Each is NULL if it is unknown. */
struct tensor_words {
    const char *dtype;
    const char *shape;
    const char *made_by;
};

/* Keeps the first access that covers most of its block. A smaller one is to a view. */
void tensor_facts_add(struct tensor_facts *facts, const ms_event *access);
struct tensor_words tensor_words_of(ms_instance *self, const struct tensor_facts *facts);
/* The outermost of PyTorch's operators among the native frames, as `aten.mm`, or NULL. */
const char *operator_in(ms_instance *self, const ms_stack *stack);
/* "float32 [64, 1024] from aten.mm", or NULL if the shape is unknown. The caller frees it. */
char *tensor_phrase(struct tensor_words words);
void tensor_add_details(struct tensor_words words, struct details *details);

#endif
