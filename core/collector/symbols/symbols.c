/* SPDX-License-Identifier: Apache-2.0 */
#include "symbols/symbols.h"
#include "symbols/code.h"
#include "symbols/file.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

#define STACKS_IN_CPU_CACHE 16384

struct ms_symbols {
    ms_instance *core;
    struct ms_files files;
    struct ms_codes codes;
};

struct mapping {
    uint64_t start, end, bias;
    struct ms_file *file;
};

/* The outer part of a stack, up to and including `word`. */
struct prefix {
    uint64_t word;
    const ms_stack *stack;
    bool in_python;  /* the thread's own part of that stack holds a Python frame */
    bool has_frames; /* that part is not empty */
};

struct previous_stack {
    struct prefix *prefixes;
    size_t length, capacity;
    uint64_t revision;      /* of the mappings by which it was resolved */
    const ms_stack *caller; /* on which it was built */
};

struct ms_symbols_view {
    ms_map stacks;          /* by key */
    ms_map places;          /* by return address */
    ms_map previous_stacks; /* by writer */
    MS_ARRAY(struct mapping) mappings;
    uint64_t revision; /* counts the times that a module took the place of another */
    struct ms_symbols *symbols;
    uint32_t pid;
};

struct ms_symbols *ms_symbols_new(ms_instance *core, ms_list hidden)
{
    struct ms_symbols *symbols = ms_alloc(1, sizeof *symbols);
    symbols->core = symbols->files.core = symbols->codes.core = core;
    for (size_t i = 0; i < hidden.count; i++)
        ms_files_hide(&symbols->files, hidden.items[i]);
    return symbols;
}

void ms_symbols_free(struct ms_symbols *symbols)
{
    if (!symbols)
        return;
    ms_files_free(&symbols->files);
    ms_codes_free(&symbols->codes);
    free(symbols);
}

struct ms_symbols_view *ms_symbols_view_new(struct ms_symbols *symbols, ms_process *process)
{
    struct ms_symbols_view *view = ms_alloc(1, sizeof *view);
    view->symbols = symbols;
    view->pid = process->pid;
    return view;
}

static void free_previous_stack(void *previous)
{
    free(((struct previous_stack *)previous)->prefixes);
    free(previous);
}

void ms_symbols_view_free(struct ms_symbols_view *view)
{
    if (!view)
        return;
    ms_map_free(&view->stacks, NULL);
    ms_map_free(&view->places, NULL);
    ms_map_free(&view->previous_stacks, free_previous_stack);
    free(view->mappings.items);
    free(view);
}

static bool define_module(struct ms_symbols_view *view, const struct ms_module_definition *module,
                          size_t size)
{
    if (size < sizeof *module || module->path_size > size - sizeof *module ||
        module->build_id_size > MS_MAX_BUILD_ID || module->start >= module->end)
        return false;
    struct mapping added = {module->start, module->end, module->bias,
                            ms_files_get(&view->symbols->files, module, view->pid)};
    bool replaces = false;
    size_t kept = 0;
    for (size_t i = 0; i < view->mappings.count; i++) {
        struct mapping *old = &view->mappings.items[i];
        if (old->end <= added.start || added.end <= old->start)
            view->mappings.items[kept++] = *old;
        else
            replaces |= old->file != added.file || old->bias != added.bias;
    }
    view->mappings.count = kept;
    *MS_ARRAY_PUSH(view->mappings) = added;
    if (replaces) {
        view->revision++;
        ms_map_free(&view->places, NULL);
    }
    return true;
}

/* NULL for an address in no module. */
static const struct ms_place *place_of(struct ms_symbols_view *view, uint64_t return_address)
{
    const struct ms_place *place = ms_map_get(&view->places, return_address);
    uint64_t call = return_address - 1;
    for (size_t i = 0; !place && i < view->mappings.count; i++) {
        const struct mapping *mapping = &view->mappings.items[i];
        if (call >= mapping->start && call < mapping->end) {
            place = ms_file_place(&view->symbols->files, mapping->file, call - mapping->bias);
            ms_map_put(&view->places, return_address, place);
        }
    }
    return place;
}

static const ms_stack *push_native(struct ms_symbols_view *view, const struct prefix *prefix)
{
    ms_instance *core = view->symbols->core;
    const ms_stack *stack = prefix->stack;
    const struct ms_place *place = place_of(view, prefix->word);
    if (!place) {
        ms_frame generated = {ms_intern(core, "[generated code]"), .flags = MS_FRAME_LIBRARY};
        return ms_stack_push(core, stack, ms_frame_intern(core, &generated));
    }
    if (place->startup && !prefix->has_frames)
        return stack;
    for (uint32_t i = 0; i < place->count; i++)
        if (!place->calls[i].glue || !prefix->in_python)
            stack = ms_stack_push(core, stack, place->calls[i].frame);
    return stack;
}

static struct prefix extend_prefix(struct ms_symbols_view *view, struct prefix before,
                                   uint64_t word)
{
    struct prefix prefix = {word, before.stack, before.in_python, before.has_frames};
    if (word & MS_WORD_CODE)
        return prefix;
    if (!(word & MS_WORD_OFFSET)) {
        prefix.stack = push_native(view, &prefix);
        prefix.has_frames |= prefix.stack != before.stack;
        return prefix;
    }
    const ms_frame *frame = ms_codes_frame(&view->symbols->codes, before.word, (uint32_t)word);
    if (frame)
        prefix.stack = ms_stack_push(view->symbols->core, prefix.stack, frame);
    prefix.in_python = prefix.has_frames = true;
    return prefix;
}

static struct previous_stack *previous_stack_of(struct ms_symbols_view *view, uint32_t number)
{
    struct previous_stack *previous = ms_map_get(&view->previous_stacks, number);
    if (!previous) {
        previous = ms_alloc(1, sizeof *previous);
        ms_map_put(&view->previous_stacks, number, previous);
    }
    return previous;
}

static bool has_python_frame(const ms_stack *stack)
{
    while (stack && !(stack->frame->flags & MS_FRAME_PYTHON))
        stack = stack->caller;
    return stack;
}

/* A site is made of the Python frames if there are any, so the task's frame must then be one. */
static const ms_stack *caller_of(struct ms_symbols_view *view,
                                 const struct ms_stack_definition *stack)
{
    ms_instance *core = view->symbols->core;
    const ms_stack *caller = stack->caller ? ms_symbols_stack(view, stack->caller) : NULL;
    ms_frame task = {caller ? ms_name_of_key(core, stack->task) : NULL, .flags = MS_FRAME_LIBRARY};
    if (!task.function)
        return caller;
    task.flags |= has_python_frame(caller) ? MS_FRAME_PYTHON : 0;
    return ms_stack_push(core, caller, ms_frame_intern(core, &task));
}

static bool define_stack(struct ms_symbols_view *view, const struct ms_stack_definition *stack,
                         size_t size)
{
    if (size < sizeof *stack || stack->added > (size - sizeof *stack) / sizeof *stack->words ||
        stack->writer_id >= MS_MAX_WRITER_IDS)
        return false;
    struct previous_stack *previous = previous_stack_of(view, stack->writer_id);
    size_t length = (size_t)stack->kept + stack->added;
    if (stack->kept > previous->length || length > MS_MAX_WORDS)
        return false;
    previous->prefixes =
        ms_grow(previous->prefixes, &previous->capacity, length, sizeof *previous->prefixes);
    const ms_stack *caller = caller_of(view, stack);
    bool still_valid = previous->revision == view->revision && previous->caller == caller;
    size_t at = still_valid ? stack->kept : 0;
    struct prefix prefix = at ? previous->prefixes[at - 1] : (struct prefix){.stack = caller};
    for (; at < length; at++) {
        uint64_t word =
            at < stack->kept ? previous->prefixes[at].word : stack->words[at - stack->kept];
        previous->prefixes[at] = prefix = extend_prefix(view, prefix, word);
    }
    previous->length = length;
    previous->caller = caller;
    previous->revision = view->revision;
    if (prefix.stack)
        ms_map_put(&view->stacks, stack->key, prefix.stack);
    else
        ms_map_remove(&view->stacks, stack->key);
    return true;
}

bool ms_symbols_define(struct ms_symbols_view *view, const void *data, size_t size)
{
    switch (size < sizeof(uint32_t) ? 0 : *(const uint32_t *)data) {
    case MS_DEFINE_MODULE:
        return define_module(view, data, size);
    case MS_DEFINE_CODE:
        return ms_codes_define(&view->symbols->codes, data, size);
    case MS_DEFINE_LINES:
        return ms_codes_add_lines(&view->symbols->codes, data, size);
    case MS_DEFINE_STACK:
        return define_stack(view, data, size);
    default:
        return false;
    }
}

const ms_stack *ms_symbols_stack(struct ms_symbols_view *view, uint64_t key)
{
    return ms_map_get(&view->stacks, key);
}

size_t ms_symbols_stack_count(const struct ms_symbols_view *view)
{
    return view->stacks.count;
}

bool ms_symbols_are_many(const struct ms_symbols_view *view)
{
    return view->stacks.count > STACKS_IN_CPU_CACHE;
}

void ms_symbols_prefetch(const struct ms_symbols_view *view, uint64_t key)
{
    ms_map_prefetch(&view->stacks, key);
}
