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
    BASIC_PYTHON, /* layers, operators, the standard library and generated code */
    LIBRARY_PYTHON,
    STRING_PYTHON, /* that of `python -c`, or of a call of exec() */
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
static const char *const basic_packages[] = {
    "*/torch/*", "*/torch_npu/*", "*/numpy/*", "*/mindspore/*", NULL,
};
static const char *const informative_parts[] = {
    "*/torch/optim/*", "*/torch/distributed/*", "*/torch/nn/parallel/*", "*/torch/utils/data/*",
    "*/torch/serialization.py", NULL,
};
static const char *const standard_library[] = {"*/lib*/python3*/*", "<frozen *>", NULL};
static const char *const generated_files[] = {
    "<eval_with_key>*", "*/torchinductor_*/*", "*/torch_compile_cache/*", NULL,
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
    return matches(frame->file->text, generated_files) ||
           (!strcmp(frame->file->text, "<string>") && frame->function &&
            matches(frame->function->text, methods));
}

bool ms_is_command_script(const char *path)
{
    static const char folder[] = "/bin/";
    const char *name = basename(path);
    return (size_t)(name - path) >= strlen(folder) &&
           ms_starts_with(name - strlen(folder), folder) && !strchr(name, '.');
}

/* Such a script only calls its package. */
static bool is_launcher(const ms_frame *frame)
{
    return ms_is_command_script(frame->file->text) && frame->function &&
           !strcmp(frame->function->text, "<module>");
}

static enum relevance python_relevance(const ms_frame *frame)
{
    if (!frame->file) /* an autograd node, to which a dump gives no flag */
        return LIBRARY_PYTHON;
    const char *path = frame->file->text;
    if (is_generated(frame))
        return BASIC_PYTHON;
    if (!(frame->flags & MS_FRAME_LIBRARY))
        return strcmp(path, "<string>") ? OWN_PYTHON : STRING_PYTHON;
    if (matches(path, hook_files))
        return ALLOCATOR_OR_HOOK;
    const char *in_package = strstr(path, "-packages/");
    bool basic =
        in_package ? matches(in_package, basic_packages) && !matches(in_package, informative_parts)
                   : matches(path, standard_library);
    return basic ? BASIC_PYTHON : LIBRARY_PYTHON;
}

uint32_t ms_frame_relevance(const ms_frame *frame)
{
    if (frame->module && matches(basename(frame->module->text), allocator_libraries))
        return ALLOCATOR_OR_HOOK;
    bool own = !(frame->flags & MS_FRAME_LIBRARY);
    if (!(frame->flags & MS_FRAME_PYTHON))
        return !own ? native_library_relevance(frame) : frame->file ? OWN_LINE : OWN_FUNCTION;
    return python_relevance(frame);
}

/* Of nameless frames and hooks, the outermost is the least likely to be the allocator's. */
static bool outer_frame_leads(uint32_t outer, uint32_t inner)
{
    return outer > inner || (outer == inner && outer <= NAMELESS);
}

/* A frame that is not interned has no stored relevance. */
static uint32_t relevance_of(const ms_frame *frame)
{
    return frame->index ? frame->relevance : ms_frame_relevance(frame);
}

/* A command, or a worker that multiprocessing starts, hands over to installed code at once. */
static bool only_launches(const ms_frame *outer, const ms_frame *inner)
{
    if (relevance_of(outer) < STRING_PYTHON || !inner->function ||
        !(inner->flags & MS_FRAME_LIBRARY) || !(inner->flags & MS_FRAME_PYTHON))
        return false;
    if (relevance_of(outer) == OWN_PYTHON)
        return is_launcher(outer);
    return inner->file && !fnmatch("*/multiprocessing/*", inner->file->text, 0) &&
           (!strcmp(inner->function->text, "spawn_main") || !strcmp(inner->function->text, "main"));
}

const ms_frame *ms_stack_lead(const ms_stack *stack)
{
    if (!stack || !stack->caller)
        return stack ? stack->frame : NULL;
    const ms_frame *lead = ms_stack_lead(stack->caller);
    uint32_t outer = relevance_of(lead), inner = relevance_of(stack->frame);
    /* Code that a file has passed to exec() is named by that file. */
    if (inner == STRING_PYTHON && outer >= BASIC_PYTHON && outer != STRING_PYTHON)
        return lead;
    return outer_frame_leads(outer, inner) && !only_launches(lead, stack->frame) ? lead
                                                                                 : stack->frame;
}

bool ms_frame_is_library_line(const ms_frame *frame)
{
    return frame->file && relevance_of(frame) == LIBRARY_PYTHON;
}
