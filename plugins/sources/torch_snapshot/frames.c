/* SPDX-License-Identifier: Apache-2.0 */
/* A snapshot's frames do not say their language or whose code they are. Their names do. */
#include "../../common/sources/reader_limits.h"
#include "convert.h"

#include <fnmatch.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define NATIVE_FILES "?(*.@(c|cc|cpp|cxx|cu|cuh|h|hpp|inl|inc|tcc|S|rs|o|so|so.*)|\\?\\?)"
/* Sources of the C and C++ libraries, CPython and PyTorch, wherever they were built. */
#define RUNTIME_FILES                                                                              \
    "*/@(glibc*|libstdc++*|nptl|sysdeps|csu|Objects|Python|Modules|Include|pytorch)/*"

struct frame {
    const ms_frame *frame;
    enum phase phase;
    bool moves_module; /* to a device, as Module.to() does */
    bool is_unwinder;  /* PyTorch's, which took the stack */
    bool is_runtime;   /* a C function that is not the user's, such as the interpreter's */
};

static bool matches(const char *pattern, const char *text)
{
    return !fnmatch(pattern, text, FNM_EXTMATCH);
}

static bool has(const char *text, const char *part)
{
    return strstr(text, part);
}

static uint32_t flags_of_file(struct loader *loader, const ms_name *file)
{
    uint8_t *known = MS_TABLE_AT(&loader->frame_flags, file->index, uint8_t);
    if (!*known) {
        bool native = matches(NATIVE_FILES, file->text);
        bool library =
            ms_is_installed_source(file->text) || (native && matches(RUNTIME_FILES, file->text));
        *known = 1 + ((native ? 0 : MS_FRAME_PYTHON) | (library ? MS_FRAME_LIBRARY : 0));
        loader->has_npu_frames |= has(file->text, "/torch_npu/");
    }
    return *known - 1U;
}

/* An autograd node is all that names an allocation of the backward pass. */
static bool is_autograd_node(const char *function)
{
    return has(function, "torch::autograd::") && has(function, "::apply(") &&
           (has(function, "Backward") || has(function, "AccumulateGrad::"));
}

static struct frame native_frame(struct loader *loader, ms_frame *frame)
{
    const char *function = frame->function ? frame->function->text : "";
    loader->has_npu_frames |= has(function, "c10_npu::");
    loader->has_cuda_frames |= has(function, "c10::cuda::");
    if (!frame->line || has(function, "at::") || has(function, "c10") || has(function, "torch::") ||
        ms_starts_with(function, "std::"))
        frame->flags |= MS_FRAME_LIBRARY;
    if (!frame->line)
        frame->file = NULL;
    if (is_autograd_node(function)) {
        frame->flags &= ~MS_FRAME_LIBRARY;
        frame->function = ms_intern_bytes(loader->snapshot->self, function,
                                          (size_t)(strstr(function, "::apply(") - function));
    }
    return (struct frame){
        .phase = has(function, "torch::autograd::Engine::") ? PHASE_BACKWARD : PHASE_OTHER,
        .is_unwinder = has(function, "torch::unwind::") || has(function, "CapturedTraceback::") ||
                       has(function, "::gather_with_cpp("),
        .is_runtime = frame->flags & MS_FRAME_LIBRARY && !has(function, "::")};
}

static struct frame python_frame(const ms_frame *frame)
{
    const char *function = frame->function ? frame->function->text : "", *file = frame->file->text;
    bool optimizes = !strcmp(function, "wrapper") && has(file, "torch/optim/optimizer.py");
    return (struct frame){.phase = optimizes ? PHASE_OPTIMIZER : PHASE_OTHER,
                          .moves_module = !strcmp(function, "_apply") &&
                                          has(file, "torch/nn/modules/module.py")};
}

value convert_frame(struct loader *loader, const union fields *fields)
{
    ms_instance *self = loader->snapshot->self;
    ms_frame frame = {.function = name_of(&loader->values, fields->name),
                      .file = name_of(&loader->values, fields->filename) ?: ms_intern(self, ""),
                      .line = (uint32_t)integer_of(&loader->values, fields->line)};
    frame.flags = flags_of_file(loader, frame.file);
    if (!frame.line && !has(frame.file->text, ".py"))
        frame.flags &= ~MS_FRAME_PYTHON;
    struct frame facts =
        frame.flags & MS_FRAME_PYTHON ? python_frame(&frame) : native_frame(loader, &frame);
    facts.frame = ms_frame_intern(self, &frame);
    *MS_TABLE_AT(&loader->frames, facts.frame->index, struct frame) = facts;
    return value_checked(&loader->values, VALUE_FRAME, facts.frame->index);
}

static const struct frame *frame_of(struct loader *loader, value item)
{
    return MS_TABLE_AT(&loader->frames, (uint32_t)index_of(item), struct frame);
}

value convert_stack(struct loader *loader, const value *items, size_t count)
{
    struct snapshot *snapshot = loader->snapshot;
    if (!count)
        return value_at(VALUE_STACK, 0);
    if (type_of(items[0]) != VALUE_FRAME)
        return VALUE_UNSET;
    uint64_t hash = XXH3_64bits(items, count * sizeof *items);
    uintptr_t known = (uintptr_t)ms_map_get(&loader->stacks, hash);
    if (known)
        return value_checked(&loader->values, VALUE_STACK, known - 1);

    bool has_python = false;
    for (size_t i = 0; i < count; i++) {
        if (type_of(items[i]) != VALUE_FRAME)
            return VALUE_UNSET;
        has_python |= frame_of(loader, items[i])->frame->flags & MS_FRAME_PYTHON;
    }
    struct stack stack = {0};
    for (size_t i = count < MAX_STACK_DEPTH ? count : MAX_STACK_DEPTH; i-- > 0;) {
        const struct frame *frame = frame_of(loader, items[i]);
        /* What starts autograd's thread says nothing about the allocation. */
        if (frame->phase == PHASE_BACKWARD && !stack.phase && !has_python)
            stack.frames = NULL;
        stack.phase = frame->phase ?: stack.phase;
        stack.makes_weight |= frame->moves_module;
        if (!frame->is_unwinder && !(frame->is_runtime && has_python))
            stack.frames = ms_stack_push(snapshot->self, stack.frames, frame->frame);
    }
    *MS_ARRAY_PUSH(snapshot->stacks) = stack;
    ms_map_put(&loader->stacks, hash, (void *)snapshot->stacks.count);
    return value_checked(&loader->values, VALUE_STACK, snapshot->stacks.count - 1);
}
