/* SPDX-License-Identifier: Apache-2.0 */
/* Pairs the begins and ends of Python calls into the rows of msMemScope's python_trace. */
#ifndef MS_PLUGINS_PYTHON_CALLS_H
#define MS_PLUGINS_PYTHON_CALLS_H

#include "dump.h"

#define PYTHON_CALL_KINDS                                                                          \
    (MS_KIND(MS_CALL_BEGIN) | MS_KIND(MS_CALL_END) | MS_KIND(MS_RANGE_BEGIN) |                     \
     MS_KIND(MS_RANGE_END) | MS_KIND(MS_PROCESS_END))

enum { PYTHON_CALL_COLUMNS = 5 };

extern const dump_column python_call_columns[PYTHON_CALL_COLUMNS];

typedef struct python_call {
    const char *name;
    uint64_t start;
    uint64_t end; /* 0 if the trace ended first */
    uint32_t tid;
    uint32_t pid;
} python_call;

/* Set `write` and `context`; the rest starts as zeros. */
typedef struct python_calls {
    void (*write)(void *context, const python_call *call);
    void *context;
    ms_map processes; /* by serial: those that have traced a call */
} python_calls;

/* Ranges have rows too, once their process has traced a call. Other kinds are ignored. */
void python_calls_add(python_calls *calls, const ms_event *event);
/* Writes the calls that are still open. */
void python_calls_close(python_calls *calls);
/* Writes the cells of python_call_columns to the dump's spool. */
void dump_python_call(dump *d, const python_call *call);

#endif
