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

enum coverage coverage_of(struct inefficiency *state, const ms_block *block)
{
    const ms_pool *pool = block->site->pool;
    const struct process_state *process = PROCESS_STATE(state, pool->process);
    uint64_t position = BLOCK_STATE(state, block->index)->position;
    /* CANN works on its own blocks from the inside, where no source sees it. */
    const ms_name *module = ms_label_find(block->labels, state->module_key);
    if ((module && module != state->own_module) || position <= process->last_unseen)
        return UNSEEN;
    if (position <= process->last_compiled || (process->last_compiled && is_compiled(state, block)))
        return UNSEEN_KERNELS;
    /* Where operators tell their tensors, the kernels are taken to be theirs. */
    return process->launches_kernels && !POOL_STATE(state, pool)->has_operators &&
                   MS_DEVICE_TYPE(pool->device) == MS_DEVICE_NPU
               ? UNSEEN_KERNELS
               : ALL_SEEN;
}
