/* SPDX-License-Identifier: Apache-2.0 */
/* The collector's question "what holds these blocks?", and the program's answers. */
#ifndef MS_WIRE_HOLDERS_H
#define MS_WIRE_HOLDERS_H

#include <stdatomic.h>
#include <stdint.h>

/* A target is a block. A group is the targets of one site, and gets one answer. */
#define MS_HOLDER_GROUPS 4
#define MS_GROUP_TARGETS 16
#define MS_HOLDER_NAMES 6

enum ms_question_state {
    MS_QUESTION_NONE,
    MS_QUESTION_ASKED,   /* released by the collector */
    MS_QUESTION_TAKEN,   /* by one thread of the program */
    MS_QUESTION_REFUSED, /* this process can never answer */
};

struct ms_target {
    uint64_t address;
    uint64_t size;
};

struct ms_holder_question {
    _Atomic uint32_t state;
    struct ms_target targets[MS_HOLDER_GROUPS][MS_GROUP_TARGETS]; /* an unused one has no size */
};

enum ms_holder_scope {
    MS_SCOPE_GLOBAL,
    MS_SCOPE_LOCAL,
    MS_SCOPE_ATTRIBUTE,
    MS_SCOPE_CLASS,
    MS_SCOPE_CLOSURE,
    MS_SCOPE_DEFAULT,
    MS_SCOPE_COUNT
};

enum ms_holder_via { MS_VIA_GRAPH = 1, MS_VIA_VIEW = 2, MS_VIA_TRACEBACK = 4, MS_VIA_CYCLE = 8 };
#define MS_VIA_BITS 4

/* A variable or attribute on the path. */
struct ms_holder_name {
    uint32_t scope;
    uint32_t path_end;   /* where its name ends in the path */
    uint32_t first_line; /* of the function that it belongs to, or 0 */
    char name[64];
    char type[64];
    char owner[64];
    char file[512];
};

#define MS_HOLDER_RANK 5

/* A target that is the data of a tensor or a NumPy array. */
struct ms_holder_array {
    uint32_t rank;        /* 0 if it is neither, or its shape is unknown */
    uint32_t scalar_type; /* of a tensor: its c10::ScalarType */
    char dtype[32];       /* of an array */
    int64_t shape[MS_HOLDER_RANK];
};

/* The keys of records with no bytes. */
enum ms_holder_signal {
    MS_SEARCH_ENDED,
    MS_EXIT_BEGINS,   /* the collector asks nothing until the next signal */
    MS_ABOUT_TO_EXIT, /* earlier questions are answered, so the last one can be asked */
};

/* The key of its record is the group. */
struct ms_holder_answer {
    uint32_t targets; /* a bit for each that the answer covers */
    uint32_t via;
    uint32_t is_container;  /* its items hold the targets */
    uint32_t is_unfinished; /* the search had to stop before it could tell; there is no path */
    uint32_t name_count;
    struct ms_holder_array arrays[MS_GROUP_TARGETS];
    struct ms_holder_name names[MS_HOLDER_NAMES]; /* up to the holder; the outermost first */
    char path[512];                               /* empty if no Python object holds them */
};

#endif
