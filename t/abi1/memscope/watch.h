/* SPDX-License-Identifier: Apache-2.0 */
/*
 * For a probe that sees operators: takes the content of watched memory before and after each one.
 * Any thread may call these. Unlike the rest of the runtime they wait for devices and copy.
 * Arguments are borrowed for the call.
 */
#ifndef MEMSCOPE_WATCH_H
#define MEMSCOPE_WATCH_H

#include <memscope/types.h>

/* Holds `[START[:OUTPUT]],END[,full-content]`. END may be empty. */
#define MS_WATCH_VARIABLE "MEMSCOPE_WATCH"

typedef struct ms_watch_range {
    ms_device device;
    uint64_t address;
    uint64_t size;
} ms_watch_range;

enum { MS_MAX_WATCHES = 256, MS_MAX_WATCHED_OUTPUTS = 32 };

/* One call of an operator or kernel. Zero it and fill in the first five; the caller owns them. */
typedef struct ms_watch_operator {
    const char *name;
    const char *path; /* its place in a graph, with `/` between the levels, or NULL */
    bool kernel;
    /* Waits for the device's work so far and copies to the host. False if it cannot. */
    bool (*copy)(const struct ms_watch_operator *op, ms_watch_range from, void *to);
    void *stream; /* for `copy` */

    ms_watch_range outputs[MS_MAX_WATCHED_OUTPUTS];
    size_t output_count;
    bool writes[MS_MAX_WATCHES];
} ms_watch_operator;

/* Whether the calls below have anything to do: once the capture window is open, and just now. */
MS_API bool ms_watch_wanted(void);
MS_API bool ms_watch_active(void);
MS_API void ms_watch_before(const ms_watch_operator *op);
/* Tells of each output that the operator declares, in order, at any time before the next call. */
MS_API void ms_watch_output(ms_watch_operator *op, ms_watch_range output);
/* Memory that it may write as well, and that holds no result. */
MS_API void ms_watch_scratch(ms_watch_operator *op, uint64_t address, uint64_t size);
MS_API void ms_watch_after(const ms_watch_operator *op);

/* With full content, the watch analyzer receives this, followed by the bytes at `offset`. */
typedef struct ms_watch_piece {
    uint64_t offset;
    char name[200]; /* of the sample: its serial number, the watch, the operator and the moment */
} ms_watch_piece;

#endif
