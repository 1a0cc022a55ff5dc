/* SPDX-License-Identifier: Apache-2.0 */
/* Plays the rows of one job's dumps as events. */
#include "dump.h"

#include <stdlib.h>

#define STEP_RANGE "step start"

enum step_source { STEPS_UNSEEN, STEPS_BY_RANGE, STEPS_BY_CALL };

struct open_range {
    uint64_t id;
    uint32_t tid;
    uint32_t step; /* 0 unless the range is one */
};

struct process {
    ms_process *process; /* NULL before its first row */
    uint64_t last_start; /* the time of its last START_TRACE */
    ms_map reserved;     /* the row that gave a pool's size last */
    ms_map started;      /* the start rows of running device tasks */
    struct open_range *ranges;
    size_t range_count;
    size_t range_capacity;
    uint64_t ranges_begun;
    uint32_t steps_begun;
    enum step_source step_source;
};

struct job {
    struct input input;
    ms_instance *self;
    const ms_name *host;
    struct dump *dumps;
    const struct row *last;
    const struct dump *last_dump;
    ms_map processes;
};

static struct process *process_of(struct job *job, uint32_t pid)
{
    struct process *process = ms_map_get(&job->processes, pid);
    if (!process)
        ms_map_put(&job->processes, pid, process = ms_alloc(1, sizeof *process));
    return process;
}

/* An event at the time and on the thread of `like`. */
static ms_event event_beside(const ms_event *like, ms_kind kind)
{
    return (ms_event){
        .kind = kind, .time = like->time, .process = like->process, .thread = like->thread};
}

static void publish_step(struct job *job, const ms_event *like, ms_kind kind, uint64_t step,
                         uint16_t flags)
{
    ms_event event = event_beside(like, kind);
    event.id = step;
    event.flags = flags;
    ms_publish(job->self, &event);
}

/* As in msMemScope, the first way in which a process marks a step is the one that counts. */
static bool counts_steps(struct process *process, enum step_source source)
{
    if (process->step_source == STEPS_UNSEEN)
        process->step_source = source;
    return process->step_source == source;
}

/* A start row has no id, but ids count the starts. */
static void begin_range(struct job *job, struct process *process, ms_event *event, uint32_t tid)
{
    process->ranges_begun++;
    struct open_range range = {event->id ? event->id : process->ranges_begun, tid};
    if (!strcmp(event->text, STEP_RANGE) && counts_steps(process, STEPS_BY_RANGE))
        range.step = ++process->steps_begun;
    process->ranges =
        ms_grow(process->ranges, &process->range_capacity, process->range_count + 1, sizeof range);
    process->ranges[process->range_count++] = range;
    event->id = range.id;
    if (range.step)
        publish_step(job, event, MS_STEP_BEGIN, range.step, 0);
    else
        ms_publish(job->self, event);
}

#define MAX_RANGE_SEARCH 4096

/* The range with that id; failing that, the one that the thread began last. */
static struct open_range *find_range(const struct process *process, uint64_t id, uint32_t tid)
{
    struct open_range *found = NULL;
    for (size_t i = 0; i < process->range_count && i < MAX_RANGE_SEARCH; i++) {
        struct open_range *range = &process->ranges[process->range_count - 1 - i];
        if (range->id == id || (!id && range->tid == tid))
            return range;
        if (!found && range->tid == tid && id > process->ranges_begun)
            found = range;
    }
    return found;
}

static void end_range(struct job *job, struct process *process, ms_event *event, uint32_t tid)
{
    struct open_range *range = find_range(process, event->id, tid);
    if (!range)
        return;
    event->id = range->id;
    if (range->step)
        publish_step(job, event, MS_STEP_END, range->step, 0);
    else
        ms_publish(job->self, event);
    process->range_count--;
    memmove(range, range + 1,
            (size_t)(process->ranges + process->range_count - range) * sizeof *range);
}

static void publish_pool_size(struct job *job, struct process *process, const struct row *row,
                              const ms_event *like)
{
    uint64_t pool = (uint64_t)row->allocator->index << 32 | row->device;
    const struct row *last = ms_map_get(&process->reserved, pool);
    if (row->total == UNKNOWN_SIZE || !row->device || (last && last->total == row->total))
        return;
    ms_map_put(&process->reserved, pool, row);
    ms_event event = event_beside(like, MS_POOL_SIZE);
    event.allocator = row->allocator;
    event.device = row->device;
    event.size = row->total;
    ms_publish(job->self, &event);
}

static void publish_device_memory(struct job *job, const struct row *row, const ms_event *like)
{
    if (row->total == UNKNOWN_SIZE || !row->total || !row->device || !row->extra)
        return;
    ms_event event = event_beside(like, MS_DEVICE_MEMORY);
    event.device = row->device;
    event.size = row->total;
    event.free_bytes = row->extra->value;
    ms_publish(job->self, &event);
}

static void play_task(struct job *job, struct process *process, const struct row *row,
                      ms_event *event)
{
    uint64_t key =
        (uint64_t)MS_DEVICE_NUMBER(row->device) << 48 ^ event->stream << 32 ^ event->task;
    if (row->kind == ROW_TASK_START) {
        ms_map_put(&process->started, key, row);
        return;
    }
    const struct row *start = ms_map_remove(&process->started, key);
    event->kind = MS_DEVICE_TASK;
    event->start = start ? start->time : row->time;
    event->duration = row->time - event->start;
    ms_publish(job->self, event);
}

static ms_event event_of(struct job *job, struct process *process, const struct row *row)
{
    if (!process->process)
        process->process = ms_process_begin(job->self, &(ms_process){
                                                           .host = job->host,
                                                           .command = ms_intern(job->self, ""),
                                                           .pid = row->pid,
                                                           .rank = -1,
                                                           .begin_time = row->time,
                                                       });
    ms_event event = {
        .kind = row->kind,
        .flags = row->flags,
        .device = row->device,
        .time = row->time,
        .process = process->process,
        .thread = ms_thread_get(job->self, process->process, row->tid ? row->tid : row->pid),
        .allocator = row->allocator,
        .address = row->address,
        .size = row->size,
        .stack = row->stack,
        .labels = row->labels,
        .name = row->name,
    };
    const struct row_extra *extra = row->extra;
    if (extra) {
        event.category = extra->category;
        event.text = extra->text;
        event.tensor = extra->tensor.shape || extra->tensor.dtype ? &extra->tensor : NULL;
        event.stream = extra->stream;
        event.id = extra->id;
    }
    return event;
}

static void play_row(struct job *job, const struct row *row)
{
    struct process *process = process_of(job, row->pid);
    /* Real ones are stamped just before a start. The rest were invented for live blocks. */
    if (row->kind == ROW_SHADOW_FREE && row->time > process->last_start)
        return;
    ms_event event = event_of(job, process, row);
    switch (row->kind) {
    case ROW_SHADOW_FREE:
        event.kind = MS_FREE;
        break;
    case MS_ALLOC:
    case MS_FREE:
        publish_pool_size(job, process, row, &event);
        break;
    case MS_CAPTURE_START:
    case MS_SNAPSHOT:
        publish_device_memory(job, row, &event);
        break;
    case MS_RANGE_BEGIN:
        begin_range(job, process, &event, row->tid);
        return;
    case MS_RANGE_END:
        end_range(job, process, &event, row->tid);
        return;
    case ROW_TASK_START:
    case ROW_TASK_END:
        play_task(job, process, row, &event);
        return;
    case ROW_STEP_DONE:
        if (counts_steps(process, STEPS_BY_CALL)) {
            publish_step(job, &event, MS_STEP_END, event.id, 0);
            publish_step(job, &event, MS_STEP_BEGIN, event.id + 1, MS_EVENT_IMPLIED);
        }
        return;
    default:
        break;
    }
    ms_publish(job->self, &event);
}

/* The dump whose row comes next, or NULL. */
static struct dump *earliest(const struct job *job)
{
    struct dump *first = NULL;
    for (struct dump *dump = job->dumps; dump; dump = dump->next)
        if (dump->played < dump->count &&
            (!first || row_compare(&dump->rows[dump->played], &first->rows[first->played]) < 0))
            first = dump;
    return first;
}

static void end(struct job *job)
{
    for (struct dump *dump = job->dumps; dump; dump = dump->next)
        dump_report(dump);
    size_t cursor = 0;
    for (struct process *process; (process = ms_map_next(&job->processes, &cursor));)
        if (process->process)
            ms_publish(job->self, &(ms_event){.kind = MS_PROCESS_END,
                                              .time = job->last->time,
                                              .process = process->process,
                                              .id = MS_ENDING_UNKNOWN});
}

static bool play(struct input *input, uint64_t until)
{
    struct job *job = (struct job *)input;
    for (struct dump *dump; (dump = earliest(job));) {
        const struct row *row = &dump->rows[dump->played];
        if ((input->time = row->time) > until)
            return true;
        dump->played++;
        bool copied = job->last && job->last_dump != dump && !row_compare(job->last, row) &&
                      job->last->device == row->device;
        if (!copied)
            play_row(job, row);
        job->last = row;
        job->last_dump = dump;
    }
    end(job);
    return false;
}

static void free_process(void *memory)
{
    struct process *process = memory;
    ms_map_free(&process->reserved, NULL);
    ms_map_free(&process->started, NULL);
    free(process->ranges);
    free(process);
}

static void close_job(struct input *input)
{
    struct job *job = (struct job *)input;
    ms_map_free(&job->processes, free_process);
    free(job);
}

struct input *job_open(struct dump *dumps, const ms_name *host)
{
    struct job *job = ms_alloc(1, sizeof *job);
    *job = (struct job){{0, play, close_job}, dumps->self, host, dumps};
    for (struct dump *dump = dumps; dump; dump = dump->next) {
        for (size_t i = 0; i < dump->count; i++) {
            const struct row *row = &dump->rows[i];
            if (row->kind == MS_CAPTURE_START && process_of(job, row->pid)->last_start < row->time)
                process_of(job, row->pid)->last_start = row->time;
        }
    }
    return &job->input;
}
