/* SPDX-License-Identifier: Apache-2.0 */
/* Writes msMemScope's dump as RFC 4180 CSV in time order, and the findings beside it. */
#include "../../common/sinks/dump.h"

typedef struct csv {
    dump rows;
    spool findings;
} csv;

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    csv *sink = state;
    if (event->kind == MS_FINDING) {
        dump_finding(&sink->rows, &sink->findings, event);
    } else if (event->kind == MS_FLUSH) {
        spool_on_flush(&sink->rows.out, event);
        spool_on_flush(&sink->findings, event);
    } else {
        dump_event(&sink->rows, event);
    }
}

static void open_csv(ms_instance *self, void *state)
{
    csv *sink = state;
    if (!dump_open(&sink->rows, self, "memscope_dump", DUMP_CSV) ||
        !spool_open(&sink->findings, self, "findings.csv"))
        return;
    dump_header(&sink->rows.out, dump_columns, DUMP_COLUMNS);
    dump_header(&sink->findings, dump_finding_columns, DUMP_FINDING_COLUMNS);
    ms_subscribe(self, DUMP_KINDS, on_event);
}

static void close_csv(ms_instance *self, void *state)
{
    (void)self;
    csv *sink = state;
    dump_close(&sink->rows);
    spool_close(&sink->findings);
}

MS_PLUGIN(.name = "csv", .help = "every event in msMemScope's twelve columns, and findings.csv",
          .role = MS_SINK, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(csv),
          .open = open_csv, .close = close_csv);
