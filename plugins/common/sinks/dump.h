/* SPDX-License-Identifier: Apache-2.0 */
/* Turns events into rows of msMemScope's twelve columns, for the csv and sqlite sinks. */
#ifndef MS_PLUGINS_DUMP_H
#define MS_PLUGINS_DUMP_H

#include "spool.h"
#include "text_cache.h"

/* What analyzers label shows on the rows of the block. */
#define DUMP_KINDS (MS_ALL_KINDS & ~MS_KIND(MS_RELABELED))

typedef enum dump_dialect {
    DUMP_CSV,
    /* Each record is a dump_record byte, then cells that end in NUL. Attr is JSON. */
    DUMP_DATABASE,
} dump_dialect;

typedef enum dump_record {
    DUMP_ROW,
    DUMP_UPDATE, /* the ID of an earlier row, and its new Attr */
    DUMP_FINDING,
    DUMP_PYTHON_CALL,
} dump_record;

typedef struct dump_column {
    const char *name;
    bool integer;
} dump_column;

enum { DUMP_COLUMNS = 12, DUMP_ATTR_COLUMN = 9, DUMP_FINDING_COLUMNS = 13 };

extern const dump_column dump_columns[DUMP_COLUMNS];
extern const dump_column dump_finding_columns[DUMP_FINDING_COLUMNS];

/* The text around the last eight digits of a row's time. The next row seldom needs another. */
typedef struct dump_origin {
    uint64_t first_time;
    int64_t pid, tid; /* -1 for none */
    ms_device device;
    uint8_t before_length, after_length;
    char before[16], after[64];
} dump_origin;

typedef struct dump {
    spool out;
    bool database;
    char separator;
    uint64_t rows;
    uint64_t time; /* of the last row */
    dump_origin origin;
    const ms_name *host;  /* of the first process; rows from any other host give its name */
    ms_table allocations; /* by block: its MALLOC row, in a database */
    ms_table moves;       /* by block: where it was allocated */
    ms_map first_pools;   /* by allocator and device: the serial of its process, plus 1 */
    text_cache names;
    text_cache labels;
    text_cache frames;
    text_cache stacks;
    buffer scratch;
} dump;

/* Creates <prefix>_<time>.csv or .db. Returns false after ms_fail(). */
bool dump_open(dump *d, ms_instance *self, const char *prefix, dump_dialect dialect);
/* Writes the first line of a CSV file. */
void dump_header(spool *out, const dump_column *columns, size_t count);
/* Writes the event's rows, if it has any. */
void dump_event(dump *d, const ms_event *event);
/* Writes one row of dump_finding_columns to `out`. */
void dump_finding(dump *d, spool *out, const ms_event *event);
/* It may be called on a zeroed dump. */
void dump_close(dump *d);

#endif
