/* SPDX-License-Identifier: Apache-2.0 */
/* A host with built-in plugins and no output folder. */
#ifndef MS_T_PIPELINE_H
#define MS_T_PIPELINE_H

#include "report/report.h"

struct bench {
    struct ms_pipeline pipeline;
    struct ms_stage stages[8];
    size_t stage_count;
    struct ms_host *host;
    ms_instance *core;
    ms_process *process;
    ms_thread *thread;
};

static inline void bench_open(struct bench *bench)
{
    *bench = (struct bench){0};
    bench->host = ms_host_open(&bench->pipeline, (ms_list){0}, false, NULL);
    bench->core = ms_host_core(bench->host);
    bench->process = ms_process_begin(bench->core, &(ms_process){.pid = 1});
    bench->thread = ms_thread_get(bench->core, bench->process, 1);
}

static inline ms_instance *bench_add(struct bench *bench, const ms_plugin *plugin, int priority,
                                     void *state)
{
    struct ms_stage *stage = &bench->stages[bench->stage_count++];
    *stage =
        (struct ms_stage){.plugin = plugin, .name = "test", .state = state, .priority = priority};
    return ms_host_add_stage(bench->host, stage);
}

#define EMIT(bench, ...)                                                                           \
    ms_publish((bench)->core, &(ms_event){.thread = (bench)->thread, __VA_ARGS__})

#endif
