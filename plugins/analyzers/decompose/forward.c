/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads the forward pass off the Python stack: it is whatever runs inside the call of a PyTorch
 * module. Hooks on modules would tell the same, but they slow the job and change its kernels.
 */
#include "decompose.h"

#include <fnmatch.h>
#include <string.h>

enum verdict { UNKNOWN, INSIDE, OUTSIDE };

static bool calls_module(const ms_frame *frame)
{
    return frame->function && frame->file && !fnmatch("*_call_impl", frame->function->text, 0) &&
           !fnmatch("*module.py", frame->file->text, 0);
}

bool in_forward_pass(struct decompose *d, const ms_site *site)
{
    uint8_t *verdict = MS_TABLE_AT(&d->sites, site->index, uint8_t);
    if (*verdict == UNKNOWN) {
        const ms_stack *stack = site->stack;
        while (stack && !calls_module(stack->frame))
            stack = stack->caller;
        *verdict = stack ? INSIDE : OUTSIDE;
    }
    return *verdict == INSIDE;
}
