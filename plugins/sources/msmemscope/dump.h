/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tables in msMemScope's twelve columns. Their rows are in no useful order, so a reader (csv.c,
 * sqlite.c) loads them all through row.c, dump.c sorts and job.c plays them.
 */
#ifndef MSMEMSCOPE_DUMP_H
#define MSMEMSCOPE_DUMP_H

#include "../../common/sources/reader_limits.h"
#include "cell.h"

enum column {
    COLUMN_ID,
    COLUMN_EVENT,
    COLUMN_TYPE,
    COLUMN_NAME,
    COLUMN_TIME,
    COLUMN_PID,
    COLUMN_TID,
    COLUMN_DEVICE,
    COLUMN_POINTER,
    COLUMN_ATTR,
    COLUMN_PYTHON_STACK,
    COLUMN_NATIVE_STACK,
    COLUMN_COUNT
};

#define MAX_COLUMNS 256

/* Where each column is in a file's rows. */
struct layout {
    int position[COLUMN_COUNT]; /* -1 if the file lacks it */
    size_t width;               /* the header's cells */
    size_t needed;              /* the cells that no row can do without */
    size_t known;               /* how many of the columns it has */
    const char *missing;        /* a required column that it lacks, or NULL */
};

struct layout layout_of(const struct cell *header, size_t count);

/* What a row says that takes other rows to turn into events. Other rows have an ms_kind. */
enum row_kind { ROW_TASK_START = 256, ROW_TASK_END, ROW_STEP_DONE, ROW_SHADOW_FREE, ROW_IGNORED };

#define UNKNOWN_SIZE UINT64_MAX

/* The seldom used fields of a row. */
struct row_extra {
    const ms_name *category;
    char *text;
    ms_tensor tensor;
    uint64_t stream;
    uint64_t id;
    uint64_t value;
    struct {
        uint32_t parent_pid;
        uint32_t rank_plus_one;
        bool forked;
    } process;
    int64_t shape[];
};

struct row {
    uint64_t time;
    uint64_t order; /* the ID column */
    uint64_t address;
    uint64_t size;
    uint64_t total; /* of the pool or device, or UNKNOWN_SIZE */
    uint64_t used;  /* of the pool, or 0 */
    const ms_allocator *allocator;
    const ms_name *host; /* NULL for that of the dump */
    const ms_name *name;
    const ms_stack *stack;
    const ms_label *labels;
    struct row_extra *extra; /* owned; may be NULL */
    uint32_t pid;
    uint32_t tid;
    ms_device device;
    uint16_t kind;
    uint16_t flags;
};

struct dump {
    ms_instance *self;
    const char *path;
    char *real_path;
    struct job *job; /* only in the first dump of a job, once it plays */
    struct reader *reader;
    const ms_name *host; /* only the dumps of our own sinks name one */
    struct dump *next;   /* of the same job */
    MS_ARRAY(struct row) rows;
    size_t played;
    ms_map stacks; /* by a hash of their text */
    ms_map frames;
    ms_map devices;
    struct row first_shared; /* a copy of the earliest row with no device */
    size_t damaged;
    char *first_damage;
    bool abandoned;     /* too damaged to read on */
    char *unknown_pool; /* a message about the first that msMemScope would not have written */
    size_t rounded_times;
    size_t whole_times; /* those that end in 0000, as a spreadsheet's 15 digits leave them */
    /* The reader keeps these up to date, for messages. */
    const char *unit; /* "line" or "row" */
    size_t place;
};

/* Each loads a file into a dump that has its `self` and `path`, or calls ms_fail(). */
void csv_load(struct dump *dump, int fd);
void sqlite_load(struct dump *dump);
/* Whether the start of a file has a header with at least half of the columns. */
bool csv_has_header(const ms_offered_file *file);
bool csv_is_utf16(struct cell start);

/* Adds a row, or counts it as damaged. */
void dump_add(struct dump *dump, const struct layout *layout, const struct cell *cells,
              size_t count);
void dump_damage(struct dump *dump, const char *format, ...) MS_PRINTF(2);
void row_free(struct row *row);
int row_compare(const struct row *a, const struct row *b);

const ms_stack *dump_stack(struct dump *dump, struct cell python, struct cell native);

/* Sorts the rows of a loaded dump. */
void dump_sort(struct dump *dump);
/* Whether two sorted dumps show by their rows that they are two devices of one job. */
bool dump_same_job(const struct dump *one, const struct dump *other);
/* Publishes what was damaged or rounded. */
void dump_report(const struct dump *dump);
void dump_free(struct dump *dump);

/* An event at the time and on the thread of `like`. */
static inline ms_event event_like(const ms_event *like, ms_kind kind)
{
    return (ms_event){
        .kind = kind, .time = like->time, .process = like->process, .thread = like->thread};
}

/* The events of one job's sorted dumps, which are linked by `next`. */
struct job *job_open(struct dump *dumps, const ms_name *host);
/* As a reader's `play`. */
uint64_t job_play(struct job *job, uint64_t until);
void job_close(struct job *job);

#endif
