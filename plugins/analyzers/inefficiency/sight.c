/* SPDX-License-Identifier: Apache-2.0 */
/* Signs that a block is also used by kernels whose accesses no source sees. */
#include "inefficiency.h"

#include <string.h>

enum origin { ORIGIN_UNKNOWN, ORIGIN_PLAIN, ORIGIN_COMPILED };

bool is_copy(const ms_event *access)
{
    return access->category &&
           (!strcmp(access->category->text, "ACL") || !strcmp(access->category->text, "RUNTIME"));
}

/* Inductor's cache folder can be moved, but what calls a generated graph is always its own code. */
static bool runs_compiled_graph(const ms_stack *stack)
{
    for (; stack && stack->caller; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        const ms_name *caller = stack->caller->frame->file;
        if (frame->flags & MS_FRAME_PYTHON && frame->function && caller &&
            !strcmp(frame->function->text, "call") && strstr(caller->text, "/_inductor/"))
            return true;
    }
    return false;
}

bool is_compiled(struct inefficiency *state, const ms_block *block)
{
    uint8_t *origin = MS_TABLE_AT(&state->sites, block->site->index, uint8_t);
    if (*origin == ORIGIN_UNKNOWN)
        *origin = runs_compiled_graph(block->site->stack) ? ORIGIN_COMPILED : ORIGIN_PLAIN;
    return *origin == ORIGIN_COMPILED;
}
