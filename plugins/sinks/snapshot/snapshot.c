/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a PyTorch memory snapshot for each process, for memory_viz and MindStudio Insight. */
#include "trace.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_DEVICES 256
#define NS_PER_US 1000

struct pool_history {
    struct journal journal;
    uint64_t window_begin, window_end; /* positions in the journal; equal if nothing showed */
    struct record refusal;             /* of the driver, while the pool may yet recover */
    bool lacks_requests;
};

struct step_edge {
    uint64_t time;
    uint32_t step;
    bool begins;
};

struct process_history {
    MS_ARRAY(struct step_edge) steps;
    const ms_name *settings;
};

struct sink {
    const char *pool_name;
    struct journal_file file;
    ms_table pools, processes;
};

static struct pool_history *history_of(struct sink *sink, const ms_pool *pool)
{
    return MS_TABLE_AT(&sink->pools, pool->index, struct pool_history);
}

static struct process_history *process_history_of(struct sink *sink, const ms_process *process)
{
    return MS_TABLE_AT(&sink->processes, process->index, struct process_history);
}

static void append(struct sink *sink, struct pool_history *history, const struct record *record,
                   bool shown)
{
    if (shown && history->window_begin == history->window_end)
        history->window_begin = history->journal.count;
    journal_add(&sink->file, &history->journal, record);
    history->window_end = shown ? history->journal.count : history->window_end;
}

static void append_refusal(struct sink *sink, struct pool_history *history)
{
    if (history->refusal.time)
        append(sink, history, &history->refusal, true);
    history->refusal.time = 0;
}

static bool is_wanted(const struct sink *sink, const ms_pool *pool)
{
    return pool && !pool->sampled &&
           (!sink->pool_name || !strcasecmp(sink->pool_name, pool->allocator->name->text));
}

static void on_block(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct sink *sink = state;
    const ms_block *block = event->block;
    if (!block || !block->size || block->address + block->size < block->address)
        return;
    bool shown = !(event->flags & (MS_EVENT_HIDDEN | MS_EVENT_RESTATED));
    bool is_free = event->kind == MS_FREE;
    struct record record = {event->time,
                            block->address,
                            block->size,
                            MIN(event->requested_size, block->size),
                            event->stream,
                            is_free ? event->stack : block->stack,
                            is_free ? SEGMENT_FREE : SEGMENT_ALLOC};
    const ms_pool *carver = is_free                     ? ms_segment_pool(block)
                            : event->kind == MS_SEGMENT ? event->pool
                                                        : NULL;
    if (is_wanted(sink, carver)) {
        append(sink, history_of(sink, carver), &record, shown);
        if (!is_free)
            history_of(sink, carver)->refusal.time = 0;
    }
    if (event->kind == MS_SEGMENT || !is_wanted(sink, event->pool))
        return;
    struct pool_history *history = history_of(sink, event->pool);
    append_refusal(sink, history);
    if (event->kind == MS_MOVE) {
        append(sink, history, &(struct record){event->time, event->address, .change = BLOCK_FREE},
               shown);
        record.requested_size = 0;
    }
    record.change = is_free ? BLOCK_FREE : BLOCK_ALLOC;
    history->lacks_requests |= !is_free && !record.requested_size;
    append(sink, history, &record, shown);
}

/* When the driver refuses a segment, the pool empties its cache and asks again. */
static void on_failure(ms_instance *self, void *state, const ms_event *event)
{
    struct sink *sink = state;
    const ms_device_totals *totals = ms_device_totals_of(event->process, event->device);
    uint64_t used = totals ? totals->used_bytes + totals->untraced_bytes : 0;
    struct record record = {event->time,
                            totals && totals->total_bytes > used ? totals->total_bytes - used : 0,
                            event->requested_size ?: event->size,
                            .stream = event->stream,
                            .stack = event->stack,
                            .change = FAILED_REQUEST};
    const ms_pool *main_pool = ms_main_pool(self, event->process, event->device);
    if (is_wanted(sink, main_pool) && main_pool != event->pool && event->device)
        history_of(sink, main_pool)->refusal = record;
    if (is_wanted(sink, event->pool)) {
        history_of(sink, event->pool)->refusal = record;
        append_refusal(sink, history_of(sink, event->pool));
    }
}

static void on_progress(ms_instance *self, void *state, const ms_event *event)
{
    struct process_history *history = process_history_of(state, event->process);
    if (event->kind != MS_SYSTEM && !(event->flags & MS_EVENT_HIDDEN))
        *MS_ARRAY_PUSH(history->steps) =
            (struct step_edge){event->time, (uint32_t)event->id, event->kind == MS_STEP_BEGIN};
    else if (event->text && event->name == ms_intern(self, MS_ALLOC_CONF))
        history->settings = ms_intern(self, event->text);
}

/* The files are written last. */
static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    bool has_history = process_history_of(state, event->process)->steps.count;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        has_history |= history_of(state, pool)->journal.count > 0;
    if (has_history)
        ms_process_keep(event->process);
}

static void open_sink(ms_instance *self, void *state)
{
    struct sink *sink = state;
    ms_table_bind(self, &sink->pools, MS_PER_POOL, sizeof(struct pool_history));
    ms_table_bind(self, &sink->processes, MS_PER_PROCESS, sizeof(struct process_history));
    if (!journal_file_open(&sink->file, self))
        return;
    ms_subscribe(self,
                 MS_KIND(MS_ALLOC) | MS_KIND(MS_FREE) | MS_KIND(MS_MOVE) | MS_KIND(MS_SEGMENT),
                 on_block);
    ms_subscribe(self, MS_KIND(MS_OOM), on_failure);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
    ms_subscribe(self, MS_KIND(MS_STEP_BEGIN) | MS_KIND(MS_STEP_END) | MS_KIND(MS_SYSTEM),
                 on_progress);
}

/* The pools of one file, by the number of their device. */
struct choice {
    const ms_pool *first;
    const ms_pool *pools[MAX_DEVICES];
    size_t device_count;
    bool block_sizes;
};

/* A snapshot has one type of device, and one pool on each. */
static void choose_pools(ms_instance *self, struct sink *sink, const ms_process *process,
                         struct choice *choice)
{
    const ms_pool *main_pool = ms_main_pool(self, process, 0);
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        uint32_t number = MS_DEVICE_NUMBER(pool->device);
        const ms_pool *like = sink->pool_name ? choice->first ?: pool : main_pool;
        if (!like || !is_wanted(sink, pool) || !history_of(sink, pool)->journal.count ||
            number >= MAX_DEVICES || MS_DEVICE_TYPE(pool->device) != MS_DEVICE_TYPE(like->device) ||
            (!sink->pool_name && pool != like && pool != ms_main_pool(self, process, pool->device)))
            continue;
        choice->first = choice->first ?: pool;
        choice->pools[number] = pool;
        choice->device_count = MAX(choice->device_count, number + 1);
        choice->block_sizes |= history_of(sink, pool)->lacks_requests;
    }
    /* A reader could not work out a block from its request under these. */
    const ms_name *settings = process_history_of(sink, process)->settings;
    choice->block_sizes |=
        settings && (strstr(settings->text, "roundup") || strstr(settings->text, "split"));
}

/* The state is that after the last event of the capture window. */
static void write_trace(struct sink *sink, struct pickler *pickler, const ms_pool *pool,
                        struct trace *trace)
{
    struct pool_history *history = history_of(sink, pool);
    append_refusal(sink, history);
    uint64_t count = history->window_end ?: history->journal.count;
    journal_read(&sink->file, &history->journal, count, trace_add, trace);
    trace_clear(trace);
    trace->pickler = pickler;
    trace->skipped = history->window_end ? history->window_begin : count;
    journal_read(&sink->file, &history->journal, count, trace_add, trace);
}

/* Under the name that torch.profiler gives a step. */
static void write_steps(ms_instance *self, struct pickler *pickler,
                        const struct process_history *history)
{
    size_t count = 0;
    pickle_text(pickler, "external_annotations");
    for (size_t i = 0; i < history->steps.count; i++) {
        const struct step_edge *edge = &history->steps.items[i];
        char *name = ms_format("ProfilerStep#%u", edge->step);
        pickle_item(pickler, &count);
        pickle_begin_dict(pickler);
        pickle_text_field(pickler, "name", ms_intern(self, name)->text);
        pickle_text_field(pickler, "stage", edge->begins ? "START" : "END");
        pickle_number_field(pickler, "device", 0);
        pickle_number_field(pickler, "time_us", edge->time / NS_PER_US);
        pickle_opcode(pickler, OP_SETITEMS);
        free(name);
    }
    pickle_end_list(pickler, count);
}

/* The viewers ignore this key. It lets memscope read the file back as it was. */
static void write_origin(struct pickler *pickler, const struct choice *choice)
{
    const ms_process *process = choice->first->process;
    pickle_text(pickler, "memscope");
    pickle_begin_dict(pickler);
    pickle_text_field(pickler, "pool", choice->first->allocator->name->text);
    pickle_number_field(pickler, "device_type", MS_DEVICE_TYPE(choice->first->device));
    pickle_number_field(pickler, "block_sizes", choice->block_sizes);
    pickle_text_field(pickler, "host", process->host->text);
    pickle_number_field(pickler, "pid", process->pid);
    pickle_text(pickler, "rank");
    pickle_integer(pickler, process->rank);
    pickle_opcode(pickler, OP_SETITEMS);
}

static void write_snapshot(ms_instance *self, struct sink *sink, struct pickler *pickler,
                           const struct choice *choice)
{
    struct trace *traces = ms_alloc(choice->device_count, sizeof *traces);
    size_t count = 0;
    pickle_begin_dict(pickler);
    pickle_text(pickler, "device_traces");
    for (size_t number = 0; number < choice->device_count; number++) {
        pickle_item(pickler, &count);
        traces[number].block_sizes = choice->block_sizes;
        if (choice->pools[number])
            write_trace(sink, pickler, choice->pools[number], &traces[number]);
        pickle_end_list(pickler, traces[number].event_count);
    }
    pickle_end_list(pickler, count);

    count = 0;
    pickle_text(pickler, "segments");
    for (uint32_t number = 0; number < choice->device_count; number++) {
        trace_write_segments(&traces[number], number, &count);
        trace_clear(&traces[number]);
    }
    pickle_end_list(pickler, count);
    free(traces);

    const struct process_history *history = process_history_of(sink, choice->first->process);
    write_steps(self, pickler, history);
    if (history->settings) {
        bool npu = MS_DEVICE_TYPE(choice->first->device) == MS_DEVICE_NPU;
        pickle_text(pickler, "allocator_settings");
        pickle_begin_dict(pickler);
        pickle_text_field(pickler, npu ? "PYTORCH_NPU_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF",
                          history->settings->text);
        pickle_opcode(pickler, OP_SETITEMS);
    }
    write_origin(pickler, choice);
    pickle_opcode(pickler, OP_SETITEMS);
}

static void write_all(ms_instance *self, void *state)
{
    struct sink *sink = state;
    bool any = false;
    for (const ms_process *process = ms_processes(self); process; process = process->next) {
        struct choice choice = {0};
        choose_pools(self, sink, process, &choice);
        if (!choice.first)
            continue;
        any = true;
        char *name = process->rank < 0
                         ? ms_format("snapshot_%u.pickle", process->pid)
                         : ms_format("snapshot_rank%d_%u.pickle", process->rank, process->pid);
        struct pickler pickler;
        if (pickler_open(&pickler, self, name))
            write_snapshot(self, sink, &pickler, &choice);
        pickler_close(&pickler);
        free(name);
    }
    if (!any)
        ms_notice(self, NULL, "output", "No snapshot was written, because no block%s%s was traced",
                  sink->pool_name ? " of the pool " : "", sink->pool_name ?: "");
}

static void close_sink(ms_instance *self, void *state)
{
    struct sink *sink = state;
    for (const ms_process *process = ms_processes(self); process; process = process->next) {
        free(process_history_of(sink, process)->steps.items);
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            journal_free(&history_of(sink, pool)->journal);
    }
    ms_table_free(&sink->pools);
    ms_table_free(&sink->processes);
    if (sink->file.fd >= 0)
        close(sink->file.fd);
}

static const ms_option options[] = {
    {"pool", MS_OPTION_TEXT, offsetof(struct sink, pool_name), NULL,
     "the pool to write, such as HAL; by default each device's main pool"},
    {0},
};

MS_PLUGIN(.name = "snapshot",
          .help =
              "a PyTorch memory snapshot of each process, for memory_viz and MindStudio Insight",
          .role = MS_SINK, .flags = MS_PLUGIN_SEES_HIDDEN | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct sink), .options = options, .open = open_sink,
          .finish = write_all, .close = close_sink);
