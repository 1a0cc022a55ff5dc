/* SPDX-License-Identifier: Apache-2.0 */
/* Adds up bytes by call path, visiting each shared caller once. */
#include "report/builder.h"

#include <stdlib.h>

#define MAX_CALLS 800
#define MIN_CALL_DIVISOR 1000     /* 1/1000 of the whole is about a pixel of a flame graph */
#define MAX_CALL_TEXT (128 << 10) /* bytes in all: a C++ name may take kilobytes */

struct ms_call_node {
    const ms_stack *stack;
    uint64_t bytes;
    uint32_t caller; /* its position, from 1; 0 for none */
    uint32_t listed_at;
};

static uint32_t position_of(struct ms_call_tree *tree, const ms_stack *stack)
{
    if (!stack)
        return 0;
    uint32_t *position = MS_TABLE_AT(&tree->positions, stack->index, uint32_t);
    if (!*position) {
        uint32_t caller = position_of(tree, stack->caller);
        *MS_ARRAY_PUSH(tree->nodes) = (struct ms_call_node){stack, .caller = caller};
        *position = (uint32_t)tree->nodes.count;
    }
    return *position;
}

void ms_call_tree_add(struct ms_call_tree *tree, const ms_stack *stack, uint64_t bytes)
{
    uint32_t position = bytes ? position_of(tree, stack) : 0;
    tree->bytes += bytes;
    if (position)
        tree->nodes.items[position - 1].bytes += bytes;
}

/* A caller weighs at least as much as its callee and lies before it, so it stays before it. */
static int heaviest_first(const void *left, const void *right)
{
    const struct ms_call_node *a = *(struct ms_call_node *const *)left;
    const struct ms_call_node *b = *(struct ms_call_node *const *)right;
    return MS_ORDER(b->bytes, a->bytes) ?: MS_ORDER(a, b);
}

json_t *ms_call_tree_json(struct ms_call_tree *tree)
{
    struct ms_call_node *nodes = tree->nodes.items;
    MS_ARRAY(struct ms_call_node *) heavy = {0};
    for (size_t at = tree->nodes.count; at--;) {
        if (nodes[at].caller)
            nodes[nodes[at].caller - 1].bytes += nodes[at].bytes;
        if (nodes[at].bytes > tree->bytes / MIN_CALL_DIVISOR)
            *MS_ARRAY_PUSH(heavy) = &nodes[at];
    }
    MS_ARRAY_SORT(heavy, heaviest_first);
    json_t *list = json_array();
    for (size_t at = 0, text = 0; at < heavy.count && at < MAX_CALLS && text < MAX_CALL_TEXT;
         at++) {
        struct ms_call_node *call = heavy.items[at];
        json_t *frame = ms_json_text(ms_frame_text(call->stack->frame));
        text += json_string_length(frame);
        call->listed_at = (uint32_t)at;
        json_t *caller =
            call->caller ? json_integer(nodes[call->caller - 1].listed_at) : json_null();
        json_array_append_new(list, json_pack("{so so so sb}", "frame", frame, "bytes",
                                              ms_json_count(call->bytes), "caller", caller, "own",
                                              !(call->stack->frame->flags & MS_FRAME_LIBRARY)));
    }
    free(heavy.items);
    free(nodes);
    ms_table_free(&tree->positions);
    return list;
}
