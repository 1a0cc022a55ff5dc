/* SPDX-License-Identifier: Apache-2.0 */
/* Writes timeline.json in the Chrome trace format, laid out as msprof's. */
#include "timeline.h"

#include <stdlib.h>

static void release_process(timeline *t, const ms_process *process, uint64_t time)
{
    process_state *state = process_of(t, process);
    end_slices(t, process, time);
    end_streams(state);
    flush_counters(t);
    ms_map_free(&state->device_counters, free);
}

static void on_process_end(timeline *t, const ms_event *event)
{
    release_process(t, event->process, event->time);
}

static void on_flush(timeline *t, const ms_event *event)
{
    flush_counters(t);
    spool_on_flush(&t->out, event);
}

static void (*const handlers[MS_KIND_COUNT])(timeline *t, const ms_event *event) = {
    [MS_ALLOC] = on_pool_change,
    [MS_FREE] = on_pool_change,
    [MS_POOL_SIZE] = on_pool_change,
    [MS_DEVICE_MEMORY] = on_memory_sample,
    [MS_RESIDENT] = on_memory_sample,
    [MS_OP_BEGIN] = on_nested_begin,
    [MS_OP_END] = on_nested_end,
    [MS_KERNEL_BEGIN] = on_nested_begin,
    [MS_KERNEL_END] = on_nested_end,
    [MS_SCOPE_BEGIN] = on_nested_begin,
    [MS_SCOPE_END] = on_nested_end,
    [MS_CALL_BEGIN] = on_nested_begin,
    [MS_CALL_END] = on_nested_end,
    [MS_RANGE_BEGIN] = on_range_begin,
    [MS_RANGE_END] = on_range_end,
    [MS_STEP_BEGIN] = on_step,
    [MS_STEP_END] = on_step,
    [MS_LAUNCH] = on_launch,
    [MS_DEVICE_TASK] = on_device_task,
    [MS_MARK] = on_marker,
    [MS_SYSTEM] = on_marker,
    [MS_SNAPSHOT] = on_marker,
    [MS_NOTICE] = on_marker,
    [MS_OOM] = on_marker,
    [MS_LOSS] = on_marker,
    [MS_CAPTURE_START] = on_marker,
    [MS_CAPTURE_STOP] = on_marker,
    [MS_FINDING] = on_finding,
    [MS_THREAD_NAME] = on_thread_name,
    [MS_PROCESS_END] = on_process_end,
    [MS_FLUSH] = on_flush,
};

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    handlers[event->kind](state, event);
}

static void open_timeline(ms_instance *self, void *state)
{
    timeline *t = state;
    if (!spool_open(&t->out, self, "timeline.json"))
        return;
    ms_table_bind(self, &t->processes, MS_PER_PROCESS, sizeof(process_state));
    ms_table_bind(self, &t->threads, MS_PER_THREAD, sizeof(thread_state));
    bind_counters(t, self);
    uint64_t kinds = 0;
    for (size_t kind = 0; kind < MS_COUNT(handlers); kind++)
        kinds |= handlers[kind] ? MS_KIND(kind) : 0;
    ms_subscribe(self, kinds, on_event);
}

static void complete(timeline *t, ms_instance *self)
{
    /* After a failure no process end has come through. */
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        release_process(t, process, process->end_time);
    release_process(t, NULL, 0);
    /* Perfetto refuses an empty array. */
    if (!t->started)
        layer_of(t, NULL, LAYER_FRAMEWORK, 0);
    spool_end(&t->out, put_text(spool_begin(&t->out), "\n]\n"));
}

static void close_timeline(ms_instance *self, void *state)
{
    timeline *t = state;
    if (t->out.self)
        complete(t, self);
    spool_close(&t->out);
    text_cache_free(&t->names);
    free(t->scratch.data);
    ms_table_free(&t->processes);
    ms_table_free(&t->threads);
    ms_table_free(&t->pools);
    ms_table_free(&t->launches);
    ms_map_free(&t->launch_index, NULL);
    ms_map_free(&t->layers, free);
}

static const ms_option options[] = {
    {"counter_interval_us", MS_OPTION_INTEGER, offsetof(timeline, counter_interval_us), "1000",
     "microseconds in which a memory counter keeps its first, lowest, highest and last value; "
     "0 keeps all",
     0, 3600000000},
    {NULL},
};

MS_PLUGIN(.name = "chrome_json",
          .help = "a timeline for Perfetto, chrome://tracing and MindStudio Insight",
          .role = MS_SINK, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(timeline),
          .options = options, .open = open_timeline, .close = close_timeline);
