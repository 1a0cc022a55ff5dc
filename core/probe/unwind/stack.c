/* SPDX-License-Identifier: Apache-2.0 */
/* Gives the calling thread's stack a key, and tells the collector what a new key means. */
#include "python.h"
#include "rules.h"
#include "sent.h"
#include "unload.h"
#include "walk_cache.h"

#include <limits.h>
#include <string.h>

/*
 * Keys differ between generations, so a record that is still in a ring keeps its meaning. They
 * repeat after this many, so the collector's memory is bounded however often libraries unload.
 */
#define KEYED_GENERATIONS 64

/* How many frames are searched for a signal frame, even if fewer native frames are wanted. */
#define HANDLER_DEPTH 64

struct scratch {
    struct ms_definition_writer out;
    uint64_t generation;
    uint64_t join_count; /* to which `previous` was sent */
    uint32_t writer_id;
    uint32_t previous_length;
    struct ms_walk_cache cache;
    struct ms_walk native;
    struct ms_python_walk python;
    uint64_t words[MS_MAX_WORDS];    /* innermost first */
    uint64_t previous[MS_MAX_WORDS]; /* the stack defined last, outermost first */
    uint64_t buffer[MS_MAX_DEFINITION / sizeof(uint64_t)];
};

_Static_assert(sizeof(struct scratch) <= MS_STACK_SCRATCH, "the scratch area is too small");
_Static_assert(sizeof(struct ms_stack_definition) + MS_MAX_WORDS * sizeof(uint64_t) <=
                   MS_MAX_DEFINITION,
               "the deepest stack must fit one definition");

/* What ms_probe_set_caller() puts under the thread's stacks. */
static THREAD_LOCAL ms_probe_caller thread_caller;

static uint64_t join_count = 1; /* counts the times that the process has joined */
static uint32_t writer_count;

/* The entry in the sent set for a key that is valid only until a library is unloaded. */
static uint64_t versioned_key(const struct scratch *scratch, uint64_t key)
{
    return (key + scratch->generation * UINT64_C(0xd6e8feb86659fd93)) | 1;
}

static void define_module(struct scratch *scratch, const struct ms_module *module,
                          const uint8_t *build_id, size_t build_id_size)
{
    struct ms_module_definition *definition = scratch->out.buffer;
    struct ms_span span = ms_module_span(module);
    *definition = (struct ms_module_definition){
        .type = MS_DEFINE_MODULE,
        .build_id_size = build_id_size < MS_MAX_BUILD_ID ? build_id_size : MS_MAX_BUILD_ID,
        .bias = module->bias,
        .start = span.low,
        .end = span.high,
    };
    memcpy(definition->build_id, build_id, definition->build_id_size);
    definition->path_size = (uint16_t)ms_module_path(module, definition->path, PATH_MAX);
    ms_interpreter_detect(module, definition->path, definition->path_size, false);
    ms_writer_define(scratch->out.writer, definition, sizeof *definition + definition->path_size);
}

static uint64_t register_module(struct ms_walk *walk, const struct ms_module *module)
{
    struct scratch *scratch = (void *)((char *)walk - offsetof(struct scratch, native));
    const uint8_t *build_id = (const uint8_t *)"";
    size_t build_id_size = ms_module_build_id(module, &build_id);
    uint64_t file =
        ms_mix_bytes(ms_mix_bytes(0, module->name, strlen(module->name)), build_id, build_id_size) |
        1;
    uint64_t key = ms_mix(file, module->bias);
    if (ms_sent_has(versioned_key(scratch, key)))
        return key;
    define_module(scratch, module, build_id, build_id_size);
    ms_sent_add(versioned_key(scratch, key));
    if (!ms_sent_has(file)) {
        ms_sent_add(file);
        MS_STORE(ms_unloads.unread_modules, true);
    }
    return key;
}

/* An interpreter that can be unloaded may be called only while it is on this thread's stack. */
static bool may_call(const struct ms_interpreter *python, const struct ms_walk *native)
{
    for (uint32_t i = 0; !python->permanent && i < native->count; i++)
        if (ms_span_holds(python->module, native->frames[i].pc))
            return true;
    return python->permanent;
}

/* One past the Python frames that the same call of the evaluation loop runs as `first`. */
static uint32_t group_end(const struct ms_python_walk *python, uint32_t first)
{
    while (first < python->count && !python->frames[first++].entry)
        continue;
    return first;
}

static bool runs_group(const struct ms_interpreter *python, const struct ms_native_frame *native,
                       const struct ms_python_frame *outermost)
{
    if (outermost->native_address)
        return outermost->native_address >= native->sp && outermost->native_address < native[1].sp;
    return ms_span_holds(python->loop[0], native->pc - 1) ||
           ms_span_holds(python->loop[1], native->pc - 1);
}

static uint64_t *put_python(uint64_t *word, const struct ms_python_walk *python, uint32_t from,
                            uint32_t to)
{
    for (; from < to; from++) {
        *word++ = MS_WORD_OFFSET | python->frames[from].offset;
        *word++ = python->frames[from].code;
    }
    return word;
}

/*
 * Puts each group of Python frames in place of the native frame that runs it. Outside the first,
 * the interpreter's native frames only connect Python calls, and are left out.
 */
static uint32_t interleave(struct scratch *scratch, const struct ms_interpreter *interpreter)
{
    const struct ms_python_walk *python = &scratch->python;
    uint64_t *word = scratch->words;
    uint32_t placed = 0, end = group_end(python, 0);
    for (uint32_t i = 0; i < scratch->native.count; i++) {
        const struct ms_native_frame *native = &scratch->native.frames[i];
        if (placed < end && runs_group(interpreter, native, &python->frames[end - 1])) {
            word = put_python(word, python, placed, end);
            placed = end;
            end = group_end(python, placed);
        } else if (!placed || !interpreter->standalone ||
                   !ms_span_holds(interpreter->module, native->pc)) {
            /* A corrupt stack may hold anything. */
            *word++ = native->pc & ~(MS_WORD_CODE | MS_WORD_OFFSET);
        }
    }
    return (uint32_t)(put_python(word, python, placed, python->count) - scratch->words);
}

static void define_stack(struct scratch *scratch, const struct ms_interpreter *interpreter,
                         uint64_t key)
{
    if (scratch->join_count != MS_LOAD_RELAXED(join_count)) {
        scratch->join_count = MS_LOAD_RELAXED(join_count);
        scratch->writer_id = __atomic_fetch_add(&writer_count, 1, __ATOMIC_RELAXED);
        scratch->previous_length = 0;
    }
    uint32_t length = interleave(scratch, interpreter), kept = 0;
    while (kept < length && kept < scratch->previous_length &&
           scratch->previous[kept] == scratch->words[length - 1 - kept])
        kept++;
    struct ms_stack_definition *definition = scratch->out.buffer;
    *definition = (struct ms_stack_definition){.type = MS_DEFINE_STACK,
                                               .writer_id = scratch->writer_id,
                                               .key = key,
                                               .kept = kept,
                                               .added = length - kept,
                                               .caller = thread_caller.stack,
                                               .task = thread_caller.task};
    for (uint32_t i = kept; i < length; i++)
        definition->words[i - kept] = scratch->previous[i] = scratch->words[length - 1 - i];
    scratch->previous_length = length;
    ms_writer_define(scratch->out.writer, definition,
                     sizeof *definition + definition->added * sizeof *definition->words);
    ms_sent_add(versioned_key(scratch, key));
}

static uint64_t with_caller(uint64_t hash)
{
    return thread_caller.stack ? ms_mix(ms_mix(hash, thread_caller.stack), thread_caller.task)
                               : hash;
}

static ms_key key_of(const struct scratch *scratch, uint64_t hash)
{
    return (with_caller(hash) + 2 * (scratch->generation % KEYED_GENERATIONS)) | 1;
}

/* Keeps the innermost frames, and returns the key of those. */
static ms_key shorten(struct scratch *scratch, uint32_t native_depth, uint32_t python_depth)
{
    struct ms_walk *native = &scratch->native;
    struct ms_python_walk *python = &scratch->python;
    native->count = native->count < native_depth ? native->count : native_depth;
    python->count = python->count < python_depth ? python->count : python_depth;
    uint64_t hash = native_depth;
    for (uint32_t i = 0; i < native->count; i++)
        hash = ms_mix(hash, native->frames[i].pc);
    for (uint32_t i = 0; i < python->count; i++)
        hash = ms_mix(hash, python->frames[i].code + python->frames[i].offset);
    return key_of(scratch, hash);
}

/* Returns the key of what the collector now knows: the stack, or past its limit a part of it. */
static __attribute__((noinline)) ms_key
add_stack(struct scratch *scratch, const struct ms_interpreter *interpreter, ms_key key)
{
    uint32_t depths = ms_writer_new_stack_depths();
    uint32_t native_depth = MS_NATIVE_DEPTH(depths), python_depth = MS_PYTHON_DEPTH(depths);
    if (depths && (scratch->native.count > native_depth || scratch->python.count > python_depth)) {
        key = shorten(scratch, native_depth, python_depth);
        if (ms_sent_has(versioned_key(scratch, key)))
            return key;
    }
    define_stack(scratch, interpreter, key);
    return key;
}

static void report_warning(void)
{
    const char *warning = ms_interpreter_take_warning();
    if (warning)
        ms_probe_notice("python", warning);
}

static uint32_t capped(uint32_t depth)
{
    return depth < MS_MAX_FRAMES ? depth : MS_MAX_FRAMES;
}

/* As ms_walk_or_recall(). */
MS_INLINE bool walk_native(struct scratch *scratch, uint32_t depth, bool unloading)
{
    struct ms_walk *native = &scratch->native;
    if (depth && !unloading)
        return ms_walk_or_recall(&scratch->cache, native, capped(depth));
    if (depth)
        ms_walk_uncached(native, capped(depth));
    else
        native->hash = native->count = native->interrupted = 0;
    return false;
}

/* Where the cache keeps this stack's key, so that the Python frames need not be read. Or NULL. */
static ms_key *cached_key(struct scratch *scratch, const struct ms_interpreter *interpreter,
                          uint32_t python_depth)
{
    uint64_t identity = ms_python_identify(interpreter, python_depth, scratch->native.hash);
    return identity ? ms_walk_cache_key(&scratch->cache, with_caller(identity)) : NULL;
}

ms_key ms_stack_capture(struct ms_writer *writer, void *area, uint32_t native_depth,
                        uint32_t python_depth, bool maybe_in_handler)
{
    struct scratch *scratch = area;
    struct ms_walk *native = &scratch->native;
    bool unloading = MS_LOAD(ms_unloads.in_progress) > 0;
    uint64_t generation = MS_LOAD(ms_unloads.generation);
    /* Under `ulimit -v`, the cache's address space could be what the program lacks. */
    if (scratch->generation != generation || ms_session_is_limited()) {
        scratch->generation = generation;
        ms_walk_cache_reset(&scratch->cache);
    }
    scratch->out = (struct ms_definition_writer){writer, scratch->buffer};
    scratch->python.count = 0;
    native->on_module = register_module;
    bool interrupted = false, recalled = false;
    if (maybe_in_handler && native_depth < HANDLER_DEPTH && python_depth &&
        MS_LOAD(ms_interpreter)) {
        recalled = walk_native(scratch, HANDLER_DEPTH, unloading) && !native_depth;
        interrupted = native->interrupted;
    } else if (!native_depth && !unloading && MS_LOAD(ms_interpreter)) {
        recalled = ms_walk_cache_skip(&scratch->cache);
    }
    bool lacks_frames = walk_native(scratch, native_depth, unloading);
    recalled |= lacks_frames;
    interrupted |= native->interrupted;

    const struct ms_interpreter *interpreter = MS_LOAD(ms_interpreter);
    if (lacks_frames && interpreter && !interpreter->permanent)
        ms_walk(native, capped(native_depth));
    uint64_t hash = native->hash;
    ms_key *cached = NULL;
    /* A signal may have caught the interpreter halfway through linking a frame. */
    if (python_depth && interpreter && !interrupted && may_call(interpreter, native)) {
        cached = recalled ? cached_key(scratch, interpreter, python_depth) : NULL;
        if (cached && *cached)
            return *cached;
        hash = ms_python_walk(interpreter, &scratch->python, capped(python_depth), &scratch->out,
                              hash);
    } else if (python_depth && !interpreter) {
        report_warning();
    }
    if (!thread_caller.stack && !native->count && !scratch->python.count)
        return 0;

    ms_key key = key_of(scratch, hash);
    if (!ms_sent_has(versioned_key(scratch, key))) {
        if (lacks_frames)
            ms_walk(native, capped(native_depth));
        key = add_stack(scratch, interpreter, key);
    }
    if (cached)
        *cached = key;
    return key;
}

ms_probe_caller ms_probe_set_caller(ms_probe_caller caller)
{
    ms_probe_caller before = thread_caller;
    thread_caller = caller;
    return before;
}

void ms_stack_release(void *area)
{
    if (area)
        ms_walk_cache_reset(&((struct scratch *)area)->cache);
}

void ms_stack_reset(void)
{
    ms_rules_forget();
    ms_python_forget();
    ms_sent_forget();
    MS_STORE(ms_unloads.in_progress, 0);
    MS_STORE(writer_count, 0);
    __atomic_add_fetch(&join_count, 1, __ATOMIC_RELEASE);
}

static int inspect_module(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct ms_module module = {info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    void *finder = ms_module_symbol(&module, "_dl_find_object");
    if (finder)
        ms_module_use_finder(finder);
    if (ms_module_symbol(&module, "Py_GetVersion")) {
        char path[PATH_MAX];
        ms_interpreter_detect(&module, path, ms_module_path(&module, path, sizeof path), true);
    }
    return 0;
}

/* Not dlsym(), which allocates when it fails. Stacks can be captured before this has run. */
__attribute__((constructor)) static void inspect_modules(void)
{
    dl_iterate_phdr(inspect_module, NULL);
}
