/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the two stack cells of a dump into one interned stack. */
#include "dump.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define DISPATCH_MODE_FILE "/aten_collection.py("

static bool is_installed(const ms_name *path)
{
    return path &&
           (ms_is_installed_source(path->text) || ms_is_installed_source(basename(path->text)));
}

static const ms_name *name_of(ms_instance *self, struct cell text)
{
    text = cell_trim(text);
    return text.length && !cell_is(text, "??") ? ms_intern_bytes(self, text.text, text.length)
                                               : NULL;
}

/* Splits `text` at its last `mark` if a number follows that. */
static bool take_last_number(struct cell *text, char mark, uint64_t *number)
{
    const char *at = memrchr(text->text, mark, text->length);
    if (!at || cell_number(cell_between(at + 1, cell_end(*text)), number) != NUMBER_EXACT)
        return false;
    *text = cell_between(text->text, at);
    return true;
}

/* file(line): function */
static bool python_frame(ms_instance *self, struct cell text, ms_frame *frame)
{
    for (const char *at = text.text; (at = memmem(at, (size_t)(cell_end(text) - at), "):", 2));
         at += 2) {
        struct cell file = cell_between(text.text, at);
        uint64_t line;
        if (take_last_number(&file, '(', &line)) {
            frame->file = name_of(self, file);
            frame->line = (uint32_t)line;
            frame->function = name_of(self, cell_between(at + 2, cell_end(text)));
            return true;
        }
    }
    return false;
}

/* module(symbol+0xoffset) [0xaddress], from backtrace_symbols() */
static bool backtrace_frame(ms_instance *self, struct cell text, ms_frame *frame)
{
    const char *bracket = memrchr(text.text, '[', text.length);
    if (!bracket || cell_end(text)[-1] != ']' ||
        !cell_number(cell_between(bracket + 1, cell_end(text) - 1), &frame->offset))
        return false;
    struct cell module = cell_trim(cell_between(text.text, bracket));
    const char *open = memrchr(module.text, '(', module.length);
    if (open && cell_end(module)[-1] == ')') {
        struct cell symbol = cell_between(open + 1, cell_end(module) - 1);
        take_last_number(&symbol, '+', &frame->offset);
        frame->function = name_of(self, symbol);
        module = cell_between(module.text, open);
    }
    frame->module = name_of(self, module);
    return true;
}

/* function (file:line) or function (module+0xoffset), from the csv and sqlite sinks */
static bool resolved_frame(ms_instance *self, struct cell text, ms_frame *frame)
{
    const char *open = cell_end(text) - 1;
    while (open > text.text && !(open[-1] == ' ' && open[0] == '('))
        open--;
    if (open == text.text || cell_end(text)[-1] != ')')
        return false;
    struct cell place = cell_between(open + 1, cell_end(text) - 1);
    uint64_t number;
    if (take_last_number(&place, ':', &number)) {
        frame->file = name_of(self, place);
        frame->line = (uint32_t)number;
    } else if (take_last_number(&place, '+', &number)) {
        frame->module = name_of(self, place);
        frame->offset = number;
    } else {
        return false;
    }
    frame->function = name_of(self, cell_between(text.text, open));
    return true;
}

static const ms_frame *frame_of(struct dump *dump, struct cell text, uint32_t language)
{
    uint64_t key = XXH3_64bits_withSeed(text.text, text.length, language);
    const ms_frame *known = ms_map_get(&dump->frames, key);
    if (known)
        return known;
    ms_frame frame = {.flags = language};
    if (!(language ? python_frame : backtrace_frame)(dump->self, text, &frame) &&
        !resolved_frame(dump->self, text, &frame))
        frame = (ms_frame){.function = name_of(dump->self, text), .flags = language};
    if (is_installed(frame.file) || is_installed(frame.module))
        frame.flags |= MS_FRAME_LIBRARY;
    known = ms_frame_intern(dump->self, &frame);
    ms_map_put(&dump->frames, key, known);
    return known;
}

static bool holds(struct cell text, const char *part)
{
    return memmem(text.text, text.length, part, strlen(part));
}

static bool holds_any(struct cell text, const char *const *parts)
{
    while (*parts && !holds(text, *parts))
        parts++;
    return *parts;
}

/* msMemScope's own frames are left out as memscope's are, with those of its dispatch mode. */
static bool is_tracer_frame(struct cell line, bool in_dispatch_mode)
{
    static const char *const tracer[] = {DISPATCH_MODE_FILE,
                                         "/python/msmemscope/",
                                         "-packages/msmemscope/",
                                         "/python/msleaks/",
                                         "libascend_leaks.so",
                                         "libleaks_ascend_hal_hook.so",
                                         "libascend_mstx_hook.so",
                                         "libascend_kernel_hook.so",
                                         "libatb_abi_0_hook.so",
                                         "libatb_abi_1_hook.so",
                                         NULL};
    static const char *const dispatch[] = {"/torch/_ops.py(", "/torch/_compile.py(",
                                           "/torch/_dynamo/eval_frame.py(", NULL};
    return holds_any(line, tracer) || (in_dispatch_mode && holds_any(line, dispatch));
}

/* The cell has a frame on each line, innermost first. */
static const ms_stack *push_lines(struct dump *dump, const ms_stack *stack, struct cell text,
                                  uint32_t language)
{
    bool in_dispatch_mode = text.length && holds(text, DISPATCH_MODE_FILE);
    for (const char *end = cell_end(text);
         end > text.text && (!stack || stack->depth < MAX_STACK_DEPTH);) {
        const char *start = end;
        while (start > text.text && start[-1] != '\n' && start[-1] != '\r')
            start--;
        struct cell line = cell_trim(cell_between(start, end));
        if (!cell_absent(line) && !cell_is(line, "NA") && !is_tracer_frame(line, in_dispatch_mode))
            stack = ms_stack_push(dump->self, stack, frame_of(dump, line, language));
        end = start - (start > text.text);
    }
    return stack;
}

/* A dump does not say how the two interleave, so the Python frames become the callers. */
const ms_stack *dump_stack(struct dump *dump, struct cell python, struct cell native)
{
    if (!python.length && !native.length)
        return NULL;
    uint64_t key =
        XXH3_64bits_withSeed(native.text, native.length, XXH3_64bits(python.text, python.length));
    const ms_stack *stack = ms_map_get(&dump->stacks, key);
    if (stack)
        return stack;
    stack = push_lines(dump, push_lines(dump, NULL, python, MS_FRAME_PYTHON), native, 0);
    if (stack)
        ms_map_put(&dump->stacks, key, stack);
    return stack;
}
