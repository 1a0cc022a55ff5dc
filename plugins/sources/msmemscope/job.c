/* SPDX-License-Identifier: Apache-2.0 */
/* Plays the rows of one job's dumps as events. */
#include "balance.h"
#include "steps.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_SELECTED_STEPS 5 /* of msMemScope's --steps */

struct pool {
    uint64_t total; /* as last published, or UNKNOWN_SIZE */
    struct balance balance;
};

struct process {
    ms_process *process; /* NULL before its first row */
    uint64_t last_start; /* the time of its last START_TRACE */
    bool stopped;        /* between a STOP_TRACE and a START_TRACE */
    bool has_system_row; /* msMemScope writes those at exit, and at each stop */
    uint32_t starts;     /* START_TRACE rows so far */
    ms_map pools;
    ms_map started; /* the start rows of running device tasks */
    struct steps steps;
};

struct job {
    ms_instance *self;
    const ms_name *host;
    struct dump *dumps;
    const struct row *last;
    const struct dump *last_dump;
    ms_map processes;
    char *missing_blocks; /* a message about the first row that shows some */
};

static const ms_name *host_of(const struct job *job, const struct row *row)
{
    return row->host ? row->host : job->host;
}

static struct process *process_of(struct job *job, const struct row *row)
{
    uint64_t key = (uint64_t)host_of(job, row)->index << 32 | row->pid;
    struct process *process = ms_map_get(&job->processes, key);
    if (!process)
        ms_map_put(&job->processes, key, process = ms_alloc(1, sizeof *process));
    return process;
}

static struct pool *pool_of(struct process *process, const struct row *row)
{
    uint64_t key = (uint64_t)row->allocator->index << 32 | row->device;
    struct pool *pool = ms_map_get(&process->pools, key);
    if (!pool) {
        ms_map_put(&process->pools, key, pool = ms_alloc(1, sizeof *pool));
        pool->total = UNKNOWN_SIZE;
    }
    return pool;
}

static void check_balance(struct job *job, const struct process *process, struct pool *pool,
                          const struct row *row)
{
    bool was_finished = process->has_system_row && !process->last_start;
    if (job->missing_blocks || was_finished || process->steps.source == STEPS_STATED)
        return;
    /* The sizes of workspaces are running totals, and their frees may name the wrong one. */
    if (!strcmp(row->allocator->name->text, "PTA_WORKSPACE"))
        return;
    /* With --steps, each selected step is a capture window, and no row says so. */
    uint32_t window = process->last_start                          ? process->starts + 1
                      : process->steps.begun <= MAX_SELECTED_STEPS ? process->steps.begun
                                                                   : WHOLE_RUN;
    uint64_t missing = balance_add(&pool->balance, row, window);
    if (missing)
        job->missing_blocks = ms_format(
            "%s lacks blocks: the row with ID %" PRIu64 " counts %s more in %s than the rows "
            "before it. The file was cut, or its job was killed. msMemScope writes the blocks that "
            "are never freed last, so a leak may be missing",
            job->last_dump->path, row->order, ms_bytes_text(missing).text,
            row->allocator->name->text);
}

static void publish_pool_size(struct job *job, struct pool *pool, const struct row *row,
                              const ms_event *like)
{
    if (row->total == UNKNOWN_SIZE || !row->device || pool->total == row->total)
        return;
    pool->total = row->total;
    ms_event event = event_like(like, MS_POOL_SIZE);
    event.allocator = row->allocator;
    event.device = row->device;
    event.size = row->total;
    ms_publish(job->self, &event);
}

static void publish_device_memory(struct job *job, const struct row *row, const ms_event *like)
{
    if (row->total == UNKNOWN_SIZE || !row->total || !row->device || !row->extra)
        return;
    ms_event event = event_like(like, MS_DEVICE_MEMORY);
    event.device = row->device;
    event.size = row->total;
    event.free_bytes = row->extra->value;
    ms_publish(job->self, &event);
}

static uint64_t device_time(const struct row *row)
{
    return row->extra && row->extra->value ? row->extra->value : row->time;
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
    event->start = device_time(start ? start : row);
    event->duration = device_time(row) > event->start ? device_time(row) - event->start : 0;
    ms_publish(job->self, event);
}

/* Our own sinks write a row for this. Else a process begins with whatever it did first. */
static void begin_process(struct job *job, struct process *process, const struct row *row)
{
    ms_process facts = {.host = host_of(job, row),
                        .command = ms_intern(job->self, ""),
                        .pid = row->pid,
                        .rank = -1,
                        .begin_time = row->time};
    if (row->kind == MS_PROCESS_BEGIN) {
        process->steps.source = STEPS_STATED;
        ms_map_free(&process->pools, free);
        facts.command = row->name ? row->name : facts.command;
    }
    if (row->kind == MS_PROCESS_BEGIN && row->extra) {
        facts.parent_pid = row->extra->process.parent_pid;
        facts.rank = (int32_t)(row->extra->process.rank_plus_one - 1);
        facts.forked = row->extra->process.forked;
    }
    process->process = ms_process_begin(job->self, &facts);
}

static ms_event event_of(struct job *job, const struct process *process, const struct row *row)
{
    ms_event event = {
        .kind = row->kind,
        .flags = row->flags,
        .device = row->device,
        .time = row->time,
        .process = process->process,
        .thread = process->process && row->tid
                      ? ms_thread_get(job->self, process->process, row->tid)
                      : NULL,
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
        event.value = extra->value;
    }
    return event;
}

static void play_row(struct job *job, const struct row *row)
{
    struct process *process = process_of(job, row);
    if (row->kind == MS_CAPTURE_START || row->kind == MS_CAPTURE_STOP)
        process->stopped = row->kind == MS_CAPTURE_STOP;
    process->starts += row->kind == MS_CAPTURE_START;
    /* Real ones lie between a stop and a start. The rest were invented, at exit or on a reuse. */
    if (row->kind == ROW_SHADOW_FREE && (!process->stopped || row->time > process->last_start))
        return;
    bool is_remark = row->kind == MS_NOTICE || row->kind == MS_LOSS;
    if (row->kind == MS_PROCESS_BEGIN || (!process->process && !is_remark))
        begin_process(job, process, row);
    ms_event event = event_of(job, process, row);
    switch (row->kind) {
    case MS_PROCESS_BEGIN:
        return;
    case MS_PROCESS_END:
        process->process = NULL;
        break;
    case MS_POOL_SIZE:
        publish_pool_size(job, pool_of(process, row), row, &event);
        return;
    case ROW_SHADOW_FREE:
        event.kind = MS_FREE;
        break;
    case MS_ALLOC:
    case MS_FREE: {
        struct pool *pool = pool_of(process, row);
        check_balance(job, process, pool, row);
        publish_pool_size(job, pool, row, &event);
        break;
    }
    case MS_CAPTURE_START:
    case MS_SNAPSHOT:
        if (process->steps.source != STEPS_STATED)
            publish_device_memory(job, row, &event);
        event.value = 0;
        break;
    case MS_RANGE_BEGIN:
        steps_begin_range(job->self, &process->steps, &event, row->tid);
        return;
    case MS_RANGE_END:
        steps_end_range(job->self, &process->steps, &event, row->tid);
        return;
    case ROW_TASK_START:
    case ROW_TASK_END:
        play_task(job, process, row, &event);
        return;
    case ROW_STEP_DONE:
        steps_end_by_call(job->self, &process->steps, &event);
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
        if (dump->played < dump->rows.count &&
            (!first ||
             row_compare(&dump->rows.items[dump->played], &first->rows.items[first->played]) < 0))
            first = dump;
    return first;
}

static void report_truncation(struct job *job, const ms_process *process)
{
    char *text =
        ms_format("%s is truncated: it ends after %zu events, before the end of process %u",
                  job->dumps->path, job->dumps->rows.count, process->pid);
    ms_publish(job->self, &(ms_event){.kind = MS_LOSS, .text = text});
    free(text);
}

static void end(struct job *job)
{
    bool told = job->dumps->damaged;
    for (struct dump *dump = job->dumps; dump; dump = dump->next)
        dump_report(dump);
    if (job->missing_blocks && !told)
        ms_publish(job->self, &(ms_event){.kind = MS_LOSS, .text = job->missing_blocks});
    size_t cursor = 0;
    for (struct process *process; (process = ms_map_next(&job->processes, &cursor));) {
        if (!process->process)
            continue;
        /* Our own sinks state the end of each process whose start they stated. */
        if (process->steps.source == STEPS_STATED && !told) {
            report_truncation(job, process->process);
            told = true;
        }
        ms_publish(job->self, &(ms_event){.kind = MS_PROCESS_END,
                                          .time = job->last->time,
                                          .process = process->process,
                                          .id = MS_ENDING_UNKNOWN});
    }
}

uint64_t job_play(struct job *job, uint64_t until)
{
    for (struct dump *dump; (dump = earliest(job));) {
        const struct row *row = &dump->rows.items[dump->played];
        if (row->time > until)
            return row->time;
        dump->played++;
        bool copied = job->last && job->last_dump != dump && !row_compare(job->last, row) &&
                      job->last->device == row->device;
        job->last = row;
        job->last_dump = dump;
        if (!copied)
            play_row(job, row);
    }
    end(job);
    return MS_END_OF_FILE;
}

static void free_process(void *memory)
{
    struct process *process = memory;
    ms_map_free(&process->pools, free);
    ms_map_free(&process->started, NULL);
    free(process->steps.ranges.items);
    free(process);
}

void job_close(struct job *job)
{
    ms_map_free(&job->processes, free_process);
    free(job->missing_blocks);
    free(job);
}

struct job *job_open(struct dump *dumps, const ms_name *host)
{
    struct job *job = ms_alloc(1, sizeof *job);
    *job = (struct job){dumps->self, dumps->host ? dumps->host : host, dumps};
    for (struct dump *dump = dumps; dump; dump = dump->next) {
        for (size_t i = 0; i < dump->rows.count; i++) {
            const struct row *row = &dump->rows.items[i];
            if (row->kind == MS_SYSTEM || row->kind == MS_CAPTURE_STOP)
                process_of(job, row)->has_system_row = true;
            if (row->kind == MS_CAPTURE_START && process_of(job, row)->last_start < row->time)
                process_of(job, row)->last_start = row->time;
        }
    }
    return job;
}
