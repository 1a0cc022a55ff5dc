/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the calling thread's Python frames, which cannot change during the call. Needs no GIL. */
#ifndef MS_UNWIND_PYTHON_H
#define MS_UNWIND_PYTHON_H

#include "interpreter.h"
#include "probe/stack.h"
#include "wire/stack_format.h"

struct ms_python_frame {
    uint64_t code;
    uint32_t offset;
    bool entry;               /* the outermost that one call of the evaluation loop runs */
    uintptr_t native_address; /* of an entry: an address in that call's native frame, or 0 */
};

struct ms_python_walk {
    uint32_t count;
    struct ms_python_frame frames[MS_MAX_FRAMES]; /* innermost first */
};

/* A writer, and MS_MAX_DEFINITION aligned bytes in which to compose a definition for it. */
struct ms_definition_writer {
    struct ms_writer *writer;
    void *buffer;
};

/* Sends a definition of each new code object. Returns `hash` with the frames mixed in. */
uint64_t ms_python_walk(const struct ms_interpreter *python, struct ms_python_walk *walk,
                        uint32_t depth, const struct ms_definition_writer *out, uint64_t hash);

/*
 * A cheaper hash, of addresses alone, or 0 if the stack is much deeper than `depth`. Where it is
 * equal, a walk finds the same frames. It changes when any code object ends.
 */
uint64_t ms_python_identify(const struct ms_interpreter *python, uint32_t depth, uint64_t hash);

/* Tries `find` on the first argument of each call of `code`, from the innermost, until not 0. */
uint64_t ms_python_find_self(const struct ms_interpreter *python, uintptr_t code,
                             uint64_t (*find)(uintptr_t self));

/* Empties the cache of code objects. */
void ms_python_forget(void);

#endif
