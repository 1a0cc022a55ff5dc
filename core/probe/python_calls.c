/* SPDX-License-Identifier: Apache-2.0 */
/* Reports Python's calls and returns, as its profile function. It creates no Python object. */
#include "probe/annotate.h"
#include "probe/holders/cpython.h"
#include "probe/runtime.h"

#include <stdio.h>

typedef int profile_function(py_object argument, py_object frame, int what, py_object callable);

IF_PYTHON void PyEval_SetProfile(profile_function *function, py_object argument);
IF_PYTHON void PyEval_SetProfileAllThreads(profile_function *function, py_object argument);
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
IF_PYTHON int _PyEval_SetProfile(uintptr_t thread, profile_function *function, py_object argument);

enum { PYTHON_CALL = 0, C_CALL = 4 }; /* all other reasons for a profile call are returns */
enum { MAX_DEPTH = 2048, MAX_FILE = 1024, MAX_FUNCTION = 256 };

/* Calls outside the capture window and in our own package are counted, but not reported. */
static THREAD_LOCAL struct {
    uint32_t profile;
    uint32_t depth;
    uint64_t reported[MAX_DEPTH / 64];
} calls;

/* The GIL guards these. `profile` is odd between a start and its stop. */
static uint32_t profile;
static char own_folder[MAX_FILE];

/* The repr() of a method would add the address of its object, and so make names without end. */
static int name_builtin(py_object callable, char *text, size_t size)
{
    enum { DEFINITION = 16, SELF = 24 };
    const char *type = py_type_name(type_of(callable));
    if (strcmp(type, "builtin_function_or_method") != 0 && strcmp(type, "builtin_method") != 0)
        return snprintf(text, size, "<%s>", type);
    const char *name = (const char *)word(word(callable, DEFINITION), 0);
    py_object self = word(callable, SELF);
    /* Types come and go while the program runs, so what py_kind_of() remembers is no use here. */
    if (!self || !strcmp(py_type_name(type_of(self)), "module"))
        return snprintf(text, size, "<built-in function %s>", name);
    return snprintf(text, size, "<built-in method %s of %s>", name,
                    py_type_name(py_is_type(self) ? self : type_of(self)));
}

/* As msMemScope spells it. 0 if our own package is running. */
static ms_key name_call(py_object frame_object, py_object builtin)
{
    char file[MAX_FILE], function[MAX_FUNCTION], text[MAX_FILE + 2 * MAX_FUNCTION];
    struct py_frame frame = py_read_frame(py_frame_in(frame_object));
    if (!frame.code)
        return 0;
    struct py_code code = py_read_code(frame.code);
    py_text(code.file, file, sizeof file);
    if (!strncmp(file, own_folder, strlen(own_folder)))
        return 0;
    int length;
    if (builtin) {
        length = name_builtin(builtin, text, sizeof text);
    } else if (ms_is_module_call(frame.code) && py_local(&frame, 0)) {
        length = snprintf(text, sizeof text, "nn.Module: %s",
                          py_type_name(type_of(py_local(&frame, 0))));
    } else {
        py_text(code.name, function, sizeof function);
        length = snprintf(text, sizeof text, "%s(%u): %s", file, code.first_line, function);
    }
    return ms_probe_name(text, (size_t)length < sizeof text ? (size_t)length : sizeof text - 1);
}

static bool is_window_open(void)
{
    return ms_probe_wants() &&
           ms_settings_window_open(&ms_runtime.settings, atomic_load(&membership()->step));
}

static void begin_call(py_object frame, py_object builtin)
{
    uint32_t depth = calls.depth++;
    ms_key name = depth < MAX_DEPTH && is_window_open() ? name_call(frame, builtin) : 0;
    if (!name)
        return;
    calls.reported[depth / 64] |= UINT64_C(1) << depth % 64;
    ms_probe_emit(&(ms_probe_event){.kind = MS_CALL_BEGIN, .name = name});
}

static void end_call(bool has_returned)
{
    uint32_t depth = --calls.depth;
    if (depth >= MAX_DEPTH || !(calls.reported[depth / 64] >> depth % 64 & 1))
        return;
    calls.reported[depth / 64] &= ~(UINT64_C(1) << depth % 64);
    ms_probe_emit(&(ms_probe_event){.kind = MS_CALL_END, .value = !has_returned});
}

static void end_profile(void)
{
    while (calls.depth)
        end_call(false);
    calls.profile = profile;
}

/* Each thread removes this function itself, so a profiler that has replaced it stays. */
static int on_profile(py_object argument, py_object frame, int what, py_object callable)
{
    (void)argument;
    if (calls.profile != profile)
        end_profile();
    if (profile % 2 == 0)
        PyEval_SetProfile(NULL, 0);
    else if (what == PYTHON_CALL || what == C_CALL)
        begin_call(frame, what == C_CALL ? callable : 0);
    else if (calls.depth)
        end_call(true);
    return 0;
}

bool ms_python_calls_wanted(void)
{
    return ms_probe_wants() && ms_runtime.settings.events & MS_EVENTS_TRACEBACK;
}

void ms_python_calls_follow(uintptr_t argument, uintptr_t frame)
{
    end_profile();
    PyEval_SetProfile(on_profile, argument);
    if (frame && profile % 2)
        begin_call(frame, 0);
}

bool ms_python_calls_start(uintptr_t argument, const char *folder)
{
    if (!MS_LOAD(ms_interpreter))
        return false;
    profile |= 1;
    snprintf(own_folder, sizeof own_folder, "%s", folder);
    if (PyEval_SetProfileAllThreads)
        PyEval_SetProfileAllThreads(on_profile, argument);
    else if (_PyEval_SetProfile)
        for (uintptr_t thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main()); thread;
             thread = PyThreadState_Next(thread))
            _PyEval_SetProfile(thread, on_profile, argument);
    else
        PyEval_SetProfile(on_profile, argument);
    return true;
}

void ms_python_calls_stop(void)
{
    profile += profile % 2;
    end_profile();
}
