/* SPDX-License-Identifier: Apache-2.0 */
/* Which frame of a stack leads a finding. */
#include "ledger/intern.h"

#include <fnmatch.h>
#include <string.h>

/* Rising. The innermost frame of the highest relevance leads. */
enum relevance {
    ALLOCATOR_OR_HOOK = 1,
    NAMELESS,
    LIBRARY_FUNCTION,
    OPERATOR,
    AUTOGRAD_NODE,
    OWN_FUNCTION,
    OWN_LINE,
    LIBRARY_PYTHON,
    OWN_PYTHON,
};

/* Shell patterns. Those for functions and files apply to installed code only. */
/* clang-format off */
static const char *const allocator_libraries[] = {
    "libms_tools_ext.so", "libascend_hal.so", "libruntime*.so", "libacl_rt*.so", "libascendcl*.so",
    "libc10*.so", "libc.so*", "libstdc++.so*", "lib*malloc*", NULL,
};
static const char *const allocator_functions[] = {
    "*[Aa]lloc*", "operator new*", "mstx*", "c10::*", "std::*", "at::*::empty*", "at::*::new_empty*",
    "at::*::resize*", "at::TensorIterator*", NULL,
};
static const char *const hook_files[] = {
    "*/torch/_ops.py", "*/torch/_compile.py", "*/torch/overrides.py", "*/torch/utils/_device.py",
    "*/torch/utils/_python_dispatch.py", "*/torch/_dynamo/eval_frame.py", NULL,
};
static const char *const autograd_nodes[] = {
    "*Backward[0-9]", "torch::autograd::*Backward*::apply(*", "torch::autograd::AccumulateGrad::*",
    NULL,
};
static const char *const operators[] = {"at::_ops::*", "aclnn*", NULL};
/* clang-format on */

static bool matches(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

static enum relevance native_library_relevance(const ms_frame *frame)
{
    if (!frame->function)
        return NAMELESS;
    const char *signature = frame->function->text;
    if (matches(signature, autograd_nodes))
        return AUTOGRAD_NODE;
    /* The types of its parameters say nothing of what a function does. */
    char name[256] = "";
    size_t length = strcspn(signature, "(");
    memcpy(name, signature, length < sizeof name ? length : sizeof name - 1);
    if (matches(name, allocator_functions))
        return ALLOCATOR_OR_HOOK;
    return matches(name, operators) ? OPERATOR : LIBRARY_FUNCTION;
}

/* The methods of named tuples and data classes, and traced graphs, have no file to edit. */
static bool is_generated(const ms_frame *frame)
{
    static const char *const methods[] = {"__*__", "<lambda>", NULL};
    return !fnmatch("<eval_with_key>*", frame->file->text, 0) ||
           (!strcmp(frame->file->text, "<string>") && frame->function &&
            matches(frame->function->text, methods));
}

uint32_t ms_frame_relevance(const ms_frame *frame)
{
    if (frame->module && matches(basename(frame->module->text), allocator_libraries))
        return ALLOCATOR_OR_HOOK;
    bool own = !(frame->flags & MS_FRAME_LIBRARY);
    if (!(frame->flags & MS_FRAME_PYTHON))
        return !own ? native_library_relevance(frame) : frame->file ? OWN_LINE : OWN_FUNCTION;
    if (own) /* a dump gives a node no flag */
        return frame->file && !is_generated(frame) ? OWN_PYTHON : LIBRARY_PYTHON;
    return frame->file && matches(frame->file->text, hook_files) ? ALLOCATOR_OR_HOOK
                                                                 : LIBRARY_PYTHON;
}

/* Of frames that say nothing, the outermost is the least likely to be the allocator's. */
static bool outer_frame_leads(uint32_t outer, uint32_t inner)
{
    return outer > inner || (outer == inner && outer <= NAMELESS);
}

/* A frame that a plugin has not interned has none yet. */
static uint32_t relevance_of(const ms_frame *frame)
{
    return frame->index ? frame->relevance : ms_frame_relevance(frame);
}

const ms_frame *ms_stack_lead(const ms_stack *stack)
{
    const ms_frame *lead = NULL;
    for (; stack; stack = stack->caller)
        if (!lead || outer_frame_leads(relevance_of(stack->frame), relevance_of(lead)))
            lead = stack->frame;
    return lead;
}
