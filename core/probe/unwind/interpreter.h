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
    uint8_t code_first_line, code_file, code_name, code_lines;
    uint8_t code_first_traceable, code_instructions;
    uint8_t ascii_size, compact_size; /* PyASCIIObject and PyCompactUnicodeObject */
};

struct ms_interpreter {
    struct ms_python_layout layout;
    void *(*thread_state)(void); /* needs no GIL */
    int (*finalizing)(void);
    struct ms_span module;
    struct ms_span loop[2]; /* the code of _PyEval_EvalFrameDefault */
    bool permanent;         /* loaded with the program, so it cannot be unloaded */
    bool alone;             /* its module holds no application that embeds it */
};

/* NULL until a version that we can read has been found. */
extern const struct ms_interpreter *ms_interpreter __attribute__((visibility("hidden")));

/* Takes the module for the interpreter if it is the first. `path` has no terminator. */
void ms_interpreter_consider(const struct ms_module *module, const char *path, size_t length,
                             bool permanent);
/* A library was unloaded. */
void ms_interpreter_recheck(void);

/* Why the interpreter that was found cannot be read, once; else NULL. */
const char *ms_interpreter_take_complaint(void);

#endif
