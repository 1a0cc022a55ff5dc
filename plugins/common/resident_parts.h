/* SPDX-License-Identifier: Apache-2.0 */
/* The figures in the text of an MS_RESIDENT event, as `key=value` lines. */
#ifndef MS_COMMON_RESIDENT_PARTS_H
#define MS_COMMON_RESIDENT_PARTS_H

#include <stdint.h>

enum resident_figure {
    /* The parts of the resident set, which add up to it. */
    PART_BLOCKS,
    PART_MAPPINGS,
    PART_MALLOC_FREE,
    PART_PYTHON_FREE,
    PART_INHERITED,
    PART_COPIED,
    PART_SHARED,
    PART_FILES,
    PART_CODE,
    PART_PROFILER,
    PART_UNEXPLAINED,
    PART_COUNT,

    FIGURE_TRACED = PART_COUNT, /* the size of all live blocks and mappings, resident or not */
    FIGURE_LIBRARIES,           /* how many are loaded */
    FIGURE_REUSED,              /* how much more was live at some time since the last measurement */
    FIGURE_AGE,                 /* nanoseconds from the measurement to its event */
    FIGURE_COUNT
};

static const char *const resident_keys[FIGURE_COUNT] = {
    [PART_BLOCKS] = "block_bytes",
    [PART_MAPPINGS] = "mapping_bytes",
    [PART_MALLOC_FREE] = "malloc_free_bytes",
    [PART_PYTHON_FREE] = "python_free_bytes",
    [PART_INHERITED] = "inherited_bytes",
    [PART_COPIED] = "copied_bytes",
    [PART_SHARED] = "shared_memory_bytes",
    [PART_FILES] = "mapped_file_bytes",
    [PART_CODE] = "code_bytes",
    [PART_PROFILER] = "memscope_bytes",
    [PART_UNEXPLAINED] = "unexplained_bytes",
    [FIGURE_TRACED] = "traced_bytes",
    [FIGURE_LIBRARIES] = "libraries",
    [FIGURE_REUSED] = "reused_bytes",
    [FIGURE_AGE] = "age",
};

struct resident_figures {
    uint64_t of[FIGURE_COUNT];
};

#endif
