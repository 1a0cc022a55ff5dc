/* SPDX-License-Identifier: Apache-2.0 */
/* What the leak analyzer reads from call stacks. */
#include "leak.h"

#include <fnmatch.h>
#include <string.h>

static bool matches(const char *pattern, const ms_name *name, bool is_path)
{
    return name && (!fnmatch(pattern, name->text, 0) ||
                    (is_path && !fnmatch(pattern, basename(name->text), 0)));
}

bool is_suppressed(const struct leak *leak, const ms_stack *stack)
{
    for (size_t i = 0; i < leak->suppress.count; i++)
        for (const ms_stack *at = stack; at; at = at->caller) {
            const char *pattern = leak->suppress.items[i];
            if (matches(pattern, at->frame->function, false) ||
                matches(pattern, at->frame->file, true) ||
                matches(pattern, at->frame->module, true))
                return true;
        }
    return false;
}

static bool is_allocator(const ms_frame *frame)
{
    return matches("libc.so*", frame->module, true) || matches("libstdc++*", frame->module, true) ||
           matches("*[Aa]lloc*", frame->function, false) ||
           matches("operator new*", frame->function, false);
}

/* Python's own functions, and those in its style such as NumPy's, only make the line's objects. */
const ms_frame *native_frame(const ms_stack *stack)
{
    while (stack && is_allocator(stack->frame) && !(stack->frame->flags & MS_FRAME_PYTHON))
        stack = stack->caller;
    const ms_frame *frame = stack ? stack->frame : NULL;
    bool is_library = frame && frame->module && !matches("python*", frame->module, true) &&
                      !matches("libpython*", frame->module, true) &&
                      !matches("Py[A-Z]*", frame->function, false);
    return is_library && ms_stack_lead(stack)->flags & MS_FRAME_PYTHON ? frame : NULL;
}

static const ms_stack *own_call_from(const ms_stack *stack)
{
    while (stack && stack->frame->flags != MS_FRAME_PYTHON)
        stack = stack->caller;
    return stack;
}

bool have_other_callers(const ms_site *one, const ms_site *other)
{
    const ms_stack *a = own_call_from(one->stack), *b = own_call_from(other->stack);
    if (!a || !b || a->frame != b->frame)
        return false;
    while (a && b && a->frame == b->frame) {
        a = own_call_from(a->caller);
        b = own_call_from(b->caller);
    }
    return a || b;
}
