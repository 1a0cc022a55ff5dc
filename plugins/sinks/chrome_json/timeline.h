/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The timeline keeps to what Perfetto, chrome://tracing and MindStudio Insight all read: a bare
 * array, numeric times, and the phases M, X, I, C, s and f. The phase is written last, because
 * Insight cuts large files by counting the braces after it, also those inside strings.
 */
#ifndef MS_CHROME_JSON_TIMELINE_H
#define MS_CHROME_JSON_TIMELINE_H

#include "../../common/sinks/map_entry.h"
#include "../../common/sinks/spool.h"
#include "../../common/sinks/text_cache.h"

/* The values are msprof's sort indexes. */
typedef enum layer_kind {
    LAYER_FRAMEWORK = 6,
    LAYER_CANN = 7,
    LAYER_HOST_MEMORY = 10,
    LAYER_HARDWARE = 14,
    LAYER_DEVICE_MEMORY = 19,
} layer_kind;

/* What the viewers call a process. */
typedef struct layer {
    const ms_process *process; /* NULL for the run as a whole */
    layer_kind kind;
    ms_device device;
    uint32_t pid;
    struct layer *next;
} layer;

/* What the viewers call a thread. Its pid is 0 until it is declared. */
typedef struct track {
    uint32_t pid;
    uint32_t tid;
} track;

typedef struct lane {
    track track;
    uint64_t busy_until;
} lane;

/* Parallel tracks for slices that may overlap without nesting. */
typedef MS_ARRAY(lane) lane_set;

typedef struct open_slice {
    const ms_name *name;
    const ms_name *category;
    uint64_t start;
} open_slice;

/* A track whose slices nest. */
typedef struct slice_stack {
    track track;
    uint64_t clock;
    MS_ARRAY(open_slice) open;
} slice_stack;

typedef enum stack_kind {
    STACK_FRAMEWORK,
    STACK_CANN,
    STACK_SCOPES,
    STACK_PYTHON,
    STACK_KINDS
} stack_kind;

typedef struct thread_state {
    const ms_thread *thread;
    slice_stack stacks[STACK_KINDS];
    lane_set ranges;
    struct thread_state *next;
} thread_state;

typedef struct process_state {
    layer *layers;
    thread_state *threads;
    thread_state unknown_thread;
    track steps;
    track findings;
    uint64_t step; /* the open one, or 0 */
    uint64_t step_start;
    bool step_implied;
    ms_map ranges;          /* open ones by id */
    ms_map streams;         /* lane sets by device and stream */
    ms_map device_counters; /* by device */
} process_state;

typedef struct timeline {
    int64_t counter_interval_us;
    spool out;
    bool started;
    text_cache names;
    buffer scratch;
    process_state run;
    ms_table processes;
    ms_table threads;
    ms_map layers; /* by pid */
    const ms_process *first_process;
    bool many_processes;
    uint32_t synthetic_tids;
    ms_table pools;
    struct counter *pending; /* those that hold unwritten points */
    ms_table launches;       /* a ring of the latest */
    ms_map launch_index;
    uint64_t launch_count;
    uint64_t flows;
} timeline;

/* ---- tracks.c ---- */

process_state *process_of(timeline *t, const ms_process *process);
const layer *layer_of(timeline *t, const ms_process *process, layer_kind kind, ms_device device);
void declare_track(timeline *t, track *made, const layer *in, const char *name, uint64_t order);
/* The event's thread, and one of its slice stacks with the track declared. */
thread_state *thread_of(timeline *t, const ms_event *event);
slice_stack *slice_stack_of(timeline *t, const ms_event *event, stack_kind kind);
/* The first lane that is free at `start`. A new one is named after `name` and `number`. */
lane *lane_at(timeline *t, lane_set *set, uint64_t start, const layer *in, const char *name,
              uint64_t number);
void on_thread_name(timeline *t, const ms_event *event);

/* ---- slices.c ---- */

void on_nested_begin(timeline *t, const ms_event *event);
void on_nested_end(timeline *t, const ms_event *event);
void on_range_begin(timeline *t, const ms_event *event);
void on_range_end(timeline *t, const ms_event *event);
void on_step(timeline *t, const ms_event *event);
/* Writes the slices that are still open, and frees the state of the threads. */
void end_slices(timeline *t, const ms_process *process, uint64_t time);

/* ---- kernels.c ---- */

void on_launch(timeline *t, const ms_event *event);
void on_device_task(timeline *t, const ms_event *event);
void end_streams(process_state *process);

/* ---- counters.c ---- */

void on_pool_change(timeline *t, const ms_event *event);
void on_memory_sample(timeline *t, const ms_event *event);
void bind_counters(timeline *t, ms_instance *self);
void flush_counters(timeline *t);

/* ---- markers.c ---- */

void on_marker(timeline *t, const ms_event *event);
void on_finding(timeline *t, const ms_event *event);

/* ---- An entry is entry_begin(), the name's text, entry_place(), more keys, entry_end() ---- */

/*
 * Gives every point on a track a time of its own. A slice is written when it ends, so after its
 * children, and Perfetto nests them wrongly if they start together.
 */
static inline uint64_t unique_time(uint64_t *clock, uint64_t time)
{
    return *clock = time > *clock ? time : *clock + 1;
}

static inline char *put_microseconds(char *at, uint64_t nanoseconds)
{
    at = put_decimal(at, nanoseconds / 1000);
    char *end = put_leading_digits(at, 1000 + nanoseconds % 1000);
    *at = '.';
    return end;
}

static inline char *entry_begin(timeline *t)
{
    char *at = spool_begin(&t->out);
    *at = t->started ? ',' : '[';
    t->started = true;
    return put_text(at + 1, "\n{\"name\":\"");
}

text_writer write_json_name;

static inline char *entry_name(timeline *t, char *at, const ms_name *name)
{
    if (!name)
        return put_text(at, "unnamed");
    return buffer_cached(&t->out.text, at, &t->names, name->index, write_json_name, NULL, name);
}

static inline char *entry_text(timeline *t, char *at, const char *text)
{
    return text ? buffer_json(&t->out.text, at, text, strlen(text)) : at;
}

static inline char *entry_track(char *at, track on)
{
    at = put_decimal(put_text(at, "\",\"pid\":"), on.pid);
    return put_decimal(put_text(at, ",\"tid\":"), on.tid);
}

static inline char *entry_place(char *at, track on, uint64_t time)
{
    return put_microseconds(put_text(entry_track(at, on), ",\"ts\":"), time);
}

static inline char *entry_span(char *at, track on, uint64_t start, uint64_t end)
{
    at = put_text(entry_place(at, on, start), ",\"dur\":");
    return put_microseconds(at, end > start ? end - start : 0);
}

ALWAYS_INLINE void entry_end(timeline *t, char *at, const char *phase)
{
    spool_end(&t->out, put_text(put_text(put_text(at, ",\"ph\":\""), phase), "\"}"));
}

#endif
