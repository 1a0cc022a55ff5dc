/* SPDX-License-Identifier: Apache-2.0 */
/* The definitions that core/probe/unwind sends, and that core/collector/symbols reads. */
#ifndef MS_WIRE_STACK_FORMAT_H
#define MS_WIRE_STACK_FORMAT_H

#include <stdint.h>

#define MS_MAX_FRAMES 1024 /* of each kind, native and Python */
#define MS_MAX_WORDS (3 * MS_MAX_FRAMES)
#define MS_MAX_WRITER_IDS 65536
#define MS_MAX_BUILD_ID 32

/* The most native and Python frames of a stack, in one word that can be read atomically. */
#define MS_DEPTHS(native, python) ((uint32_t)(native) << 16 | (python))
#define MS_NATIVE_DEPTH(depths) ((depths) >> 16)
#define MS_PYTHON_DEPTH(depths) ((uint16_t)(depths))

/*
 * A stack is a list of words, outermost first. A native frame is its return address. A Python
 * frame is the key of its code object, then the offset in bytes of its instruction.
 */
#define MS_WORD_CODE (UINT64_C(1) << 63)
#define MS_WORD_OFFSET (UINT64_C(1) << 62)

enum ms_definition_type { MS_DEFINE_MODULE = 1, MS_DEFINE_CODE, MS_DEFINE_LINES, MS_DEFINE_STACK };

/* Replaces the modules that it overlaps. */
struct ms_module_definition {
    uint32_t type;
    uint16_t build_id_size;
    uint16_t path_size;
    uint64_t bias;
    uint64_t start;
    uint64_t end;
    uint8_t build_id[MS_MAX_BUILD_ID];
    char path[];
};

/* A Python code object. Its key is a hash of all that is sent about it. */
struct ms_code_definition {
    uint32_t type;
    uint32_t minor; /* of Python 3, which decides the format of the line table */
    uint64_t key;
    uint32_t first_line;
    uint32_t name_length; /* in characters */
    uint32_t file_length;
    uint16_t name_width; /* bytes in a character: 1, 2 or 4 */
    uint16_t file_width;
    uint8_t text[]; /* the name, then the file */
};

/* A piece of a code object's line table. */
struct ms_lines_definition {
    uint32_t type;
    uint32_t size;
    uint64_t key;
    uint64_t position;
    uint8_t bytes[];
};

/*
 * A new stack usually shares its callers with the one that the same writer defined last, so only
 * the other words are sent. A key may be defined again.
 */
struct ms_stack_definition {
    uint32_t type;
    uint32_t writer_id;
    uint64_t key;
    uint32_t kept;
    uint32_t added;
    uint64_t caller; /* the key of another thread's stack, which lies under this one, or 0 */
    uint64_t task;   /* with a caller: the key of a name for a frame between the two, or 0 */
    uint64_t words[];
};

#endif
