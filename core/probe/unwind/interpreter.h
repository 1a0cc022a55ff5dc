/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the CPython in this process, and knows where its version keeps things. */
#ifndef MS_UNWIND_INTERPRETER_H
#define MS_UNWIND_INTERPRETER_H

#include "module.h"

/* Byte offsets in CPython's structures, or 0 where a version has no such field. */
struct ms_python_layout {
    uint8_t minor;
    uint8_t state_frame, state_cframe;     /* PyThreadState */
    uint8_t cframe_frame, cframe_previous; /* _PyCFrame, a local of the evaluation loop */
    uint8_t frame_previous, frame_code, frame_instruction, frame_is_entry, frame_owner;
    uint16_t frame_locals;
    uint8_t code_first_line, code_file, code_name, code_lines;
    uint8_t code_first_traceable, code_instructions;
    uint8_t ascii_size, compact_size; /* PyASCIIObject and PyCompactUnicodeObject */
    /* Only the search for holders reads the rest. */
    uint8_t tuple_items, frame_globals, code_argument_count;
    uint8_t generator_frame; /* from 3.11, the frame lies inside the generator */
    uint8_t thread_exception_info, exception_info_value; /* PyThreadState.exc_info */
    uint16_t type_shared_keys; /* PyHeapTypeObject.ht_cached_keys, read from 3.11 */
};

/* Offsets and values that all versions share. */
enum { OBJECT_TYPE = 8, OBJECT_LENGTH = 16, TYPE_NAME = 24, STRING_STATE = 32 };
enum { STRING_COMPACT = 1 << 5, STRING_ASCII = 1 << 6 };

/* Declares a symbol of CPython, which is NULL in any other program. */
#define IF_PYTHON __attribute__((weak, visibility("default")))

/* A frame of this owner or a later one only marks an entry into the evaluation loop. */
enum { MS_OWNED_BY_LOOP = 3 };

/* From 3.14, the lowest bit of a frame's reference to an object says whether it is counted. */
static inline uintptr_t ms_python_object(uintptr_t reference)
{
    return reference & ~(uintptr_t)1;
}

struct ms_interpreter {
    struct ms_python_layout layout;
    void *(*thread_state)(void); /* needs no GIL */
    int (*finalizing)(void);
    struct ms_span module;
    struct ms_span loop[2]; /* the code of _PyEval_EvalFrameDefault */
    bool permanent;         /* loaded with the program, so it cannot be unloaded */
    bool standalone;        /* its module is not an application that embeds Python */
};

/* NULL until a version that we can read has been found. */
extern const struct ms_interpreter *ms_interpreter __attribute__((visibility("hidden")));

/* Uses the module if it is the first CPython found. `path` has no terminator. */
void ms_interpreter_detect(const struct ms_module *module, const char *path, size_t length,
                           bool permanent);
/* Call this after a library is unloaded. */
void ms_interpreter_recheck(void);

/* Why this interpreter cannot be read, or NULL. Each warning is returned only once. */
const char *ms_interpreter_take_warning(void);

#endif
