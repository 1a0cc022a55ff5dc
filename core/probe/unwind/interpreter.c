/* SPDX-License-Identifier: Apache-2.0 */
#include "interpreter.h"
#include "cfi.h"

#include <stdlib.h>
#include <string.h>

#define LOOP "_PyEval_EvalFrameDefault"

/* The same on x86-64 and aarch64, and for all releases of a version. */
/* clang-format off */
static const struct ms_python_layout layouts[] = {
    {.minor = 8, .frame_locals = 360, .state_frame = 24,
     .frame_previous = 24, .frame_code = 32, .frame_instruction = 104,
     .code_first_line = 40, .code_file = 104, .code_name = 112, .code_lines = 120,
     .ascii_size = 48, .compact_size = 72, .tuple_items = 24, .frame_globals = 48,
     .code_argument_count = 16, .thread_exception_info = 144, .exception_info_value = 8},
    {.minor = 9, .frame_locals = 360, .state_frame = 24,
     .frame_previous = 24, .frame_code = 32, .frame_instruction = 104,
     .code_first_line = 40, .code_file = 104, .code_name = 112, .code_lines = 120,
     .ascii_size = 48, .compact_size = 72, .tuple_items = 24, .frame_globals = 48,
     .code_argument_count = 16, .thread_exception_info = 144, .exception_info_value = 8},
    {.minor = 10, .frame_locals = 352, .state_frame = 24, .state_cframe = 48, .cframe_previous = 8,
     .frame_previous = 24, .frame_code = 32, .frame_instruction = 96,
     .code_first_line = 40, .code_file = 104, .code_name = 112, .code_lines = 120,
     .ascii_size = 48, .compact_size = 72, .tuple_items = 24, .frame_globals = 48,
     .code_argument_count = 16, .thread_exception_info = 144, .exception_info_value = 8},
    {.minor = 11, .frame_locals = 72, .state_cframe = 56, .cframe_frame = 8, .cframe_previous = 16,
     .frame_previous = 48, .frame_code = 32, .frame_instruction = 56, .frame_is_entry = 68,
     .frame_owner = 69,
     .code_first_line = 72, .code_file = 112, .code_name = 120, .code_lines = 136,
     .code_first_traceable = 168, .code_instructions = 184,
     .ascii_size = 48, .compact_size = 72, .tuple_items = 24, .frame_globals = 8,
     .code_argument_count = 56, .thread_exception_info = 120,
     .generator_frame = 80, .type_shared_keys = 872},
    {.minor = 12, .frame_locals = 72, .state_cframe = 56, .cframe_frame = 0,
     .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_owner = 70,
     .code_first_line = 68, .code_file = 112, .code_name = 120, .code_lines = 136,
     .code_first_traceable = 176, .code_instructions = 192,
     .ascii_size = 40, .compact_size = 56, .tuple_items = 24, .frame_globals = 24,
     .code_argument_count = 52, .thread_exception_info = 104,
     .generator_frame = 72, .type_shared_keys = 880},
    {.minor = 13, .frame_locals = 72, .state_frame = 72,
     .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_owner = 70,
     .code_first_line = 68, .code_file = 112, .code_name = 120, .code_lines = 136,
     .code_first_traceable = 184, .code_instructions = 200,
     .ascii_size = 40, .compact_size = 56, .tuple_items = 24, .frame_globals = 24,
     .code_argument_count = 52, .thread_exception_info = 120,
     .generator_frame = 72, .type_shared_keys = 880},
    {.minor = 14, .frame_locals = 80, .state_frame = 72,
     .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_owner = 74,
     .code_first_line = 68, .code_file = 112, .code_name = 120, .code_lines = 136,
     .code_first_traceable = 192, .code_instructions = 208,
     .ascii_size = 40, .compact_size = 56, .tuple_items = 32, .frame_globals = 24,
     .code_argument_count = 52, .thread_exception_info = 120,
     .generator_frame = 72, .type_shared_keys = 880},
};

/* clang-format on */

const struct ms_interpreter *ms_interpreter;

static struct ms_interpreter found;
static bool claimed;
static char warning_text[160];
static const char *warning;

static void set_warning(const char *version, const char *build)
{
    size_t length = strcspn(version, " ");
    char *end = stpcpy(warning_text, "Python ");
    end = mempcpy(end, version, length < 16 ? length : 16);
    end = stpcpy(end, build);
    stpcpy(end, " is not one whose frames memscope can read (CPython 3.8 to 3.14), "
                "so stacks are native only");
    MS_STORE(warning, warning_text);
}

const char *ms_interpreter_take_warning(void)
{
    return MS_LOAD_RELAXED(warning) ? __atomic_exchange_n(&warning, NULL, __ATOMIC_ACQUIRE) : NULL;
}

static const struct ms_python_layout *layout_of(const char *version)
{
    unsigned long minor = strncmp(version, "3.", 2) == 0 ? strtoul(version + 2, NULL, 10) : 0;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}

/* Builds that lay objects out differently, each known by a function that only it exports. */
static const char *unusual_build(const struct ms_module *module)
{
    if (ms_module_symbol(module, "_Py_MergeZeroLocalRefcount"))
        return " (free-threaded)";
    return ms_module_symbol(module, "PyModule_Create2TraceRefs") ? " (tracing references)" : "";
}

static bool named_as_python(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length), *name = slash ? slash + 1 : path;
    size_t rest = length - (size_t)(name - path);
    return (rest >= 6 && !memcmp(name, "python", 6)) ||
           (rest >= 9 && !memcmp(name, "libpython", 9));
}

void ms_interpreter_detect(const struct ms_module *module, const char *path, size_t length,
                           bool permanent)
{
    if (MS_LOAD(claimed))
        return;
    const char *(*get_version)(void) = ms_module_symbol(module, "Py_GetVersion");
    if (!get_version || __atomic_exchange_n(&claimed, true, __ATOMIC_ACQ_REL))
        return;
    const char *version = get_version();
    const struct ms_python_layout *layout = layout_of(version);
    const char *build = layout ? unusual_build(module) : "";
    struct ms_interpreter python = {
        .thread_state = ms_module_symbol(module, "PyGILState_GetThisThreadState"),
        .finalizing = ms_module_symbol(module, "Py_IsFinalizing")
                          ?: ms_module_symbol(module, "_Py_IsFinalizing"),
        .module = ms_module_span(module),
        .permanent = permanent,
        .standalone = named_as_python(path, length),
    };
    if (!layout || *build || !python.thread_state || !python.finalizing) {
        set_warning(version, build);
        return;
    }
    python.layout = *layout;
    ms_cfi_function(module, (uintptr_t)ms_module_symbol(module, LOOP), python.loop);
    /* After an unload this may be the same interpreter, which other threads are reading. */
    if (memcmp(&found.module, &python.module, sizeof found.module) != 0)
        found = python;
    MS_STORE(ms_interpreter, &found);
}

/* If the interpreter is still loaded, the next stack that has one of its frames finds it again. */
void ms_interpreter_recheck(void)
{
    if (MS_LOAD(ms_interpreter) && !found.permanent) {
        MS_STORE(ms_interpreter, NULL);
        MS_STORE(claimed, false);
    }
}
