/* SPDX-License-Identifier: Apache-2.0 */
/* Writes msMemScope's python_trace CSV: a row for each Python call, in the order of their ends. */
#include "../../common/sinks/python_calls.h"

typedef struct python_trace {
    dump rows;
    python_calls calls;
} python_trace;

static void write_call(void *rows, const python_call *call)
{
    dump_python_call(rows, call);
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    python_trace *trace = state;
    if (event->kind == MS_FLUSH)
        spool_on_flush(&trace->rows.out, event);
    else
        python_calls_add(&trace->calls, event);
}

static void open_trace(ms_instance *self, void *state)
{
    python_trace *trace = state;
    if (!dump_open(&trace->rows, self, "python_trace", DUMP_CSV))
        return;
    dump_header(&trace->rows.out, python_call_columns, PYTHON_CALL_COLUMNS);
    trace->calls = (python_calls){write_call, &trace->rows};
    /* Each Python then loads the memscope package as it starts, and asks whether to trace. */
    ms_program_setenv(self, "MEMSCOPE_PYTHON_TRACE", "1");
    ms_subscribe(self, PYTHON_CALL_KINDS | MS_KIND(MS_FLUSH), on_event);
}

static void close_trace(ms_instance *self, void *state)
{
    (void)self;
    python_trace *trace = state;
    python_calls_close(&trace->calls);
    dump_close(&trace->rows);
}

MS_PLUGIN(.name = "python_trace", .help = "the Python calls of --events traceback, as CSV",
          .role = MS_SINK, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(python_trace),
          .open = open_trace, .close = close_trace);
