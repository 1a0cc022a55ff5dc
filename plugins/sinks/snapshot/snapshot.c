/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a PyTorch memory snapshot for each process, for memory_viz and MindStudio Insight. */
#include "history.h"
#include "trace.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_DEVICES 256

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
        pickle_time_field(pickler, edge->time);
        pickle_end_dict(pickler);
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
    pickle_end_dict(pickler);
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
        pickle_end_dict(pickler);
    }
    write_origin(pickler, choice);
    pickle_end_dict(pickler);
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

static const ms_option options[] = {
    {"pool", MS_OPTION_TEXT, offsetof(struct sink, pool_name), NULL,
     "the pool to write, such as HAL; by default each device's main pool"},
    {0},
};

MS_PLUGIN(.name = "snapshot",
          .help =
              "a PyTorch memory snapshot of each process, for memory_viz and MindStudio Insight",
          .role = MS_SINK, .flags = MS_PLUGIN_SEES_HIDDEN | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct sink), .options = options, .open = history_open,
          .finish = write_all, .close = history_close);
