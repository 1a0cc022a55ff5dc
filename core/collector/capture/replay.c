/* SPDX-License-Identifier: Apache-2.0 */
/* A run with no program: its events come from files. */
#include "capture/run.h"
#include "config/loader.h"
#include "report/report.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

ms_refusal ms_use_readers(struct ms_pipeline *pipeline)
{
    for (size_t i = pipeline->stage_count; i-- > 0;) {
        const ms_plugin *plugin = pipeline->stages[i]->plugin;
        if (plugin->probe && !plugin->read && !plugin->recognize)
            ms_pipeline_remove(pipeline, i);
    }
    struct ms_names names = {0};
    ms_plugin_names(&pipeline->arena, pipeline->search_path, &names);
    ms_refusal refusal = NULL;
    for (size_t i = 0; i < names.count && !refusal; i++) {
        struct ms_node name = ms_node_of_flag(NULL, names.items[i]);
        struct ms_stage *stage;
        /* One that does not load may be no reader at all. `memscope plugins` names its fault. */
        ms_refusal fault = ms_stage_load(pipeline, &name, NULL, MS_SOURCE, &stage);
        bool wanted = !fault && stage->plugin->recognize;
        for (size_t j = 0; wanted && j < pipeline->stage_count; j++)
            wanted = pipeline->stages[j]->plugin->recognize != stage->plugin->recognize;
        if (wanted)
            refusal = ms_pipeline_add(pipeline, &name, NULL, MS_SOURCE, &stage);
        free(fault);
    }
    free(names.items);
    return refusal;
}

struct ms_host *ms_replay_open(struct ms_pipeline *pipeline, ms_list inputs)
{
    /* A file that grows past the limit is one sink's failure, not the end of the run. */
    signal(SIGXFSZ, SIG_IGN);
    /* Every rank's file stays open while they are merged. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return ms_host_open(pipeline, inputs, false, NULL);
}

int ms_run_replay_until(struct ms_pipeline *pipeline, ms_list inputs, struct ms_moment *moment)
{
    struct ms_host *host = ms_replay_open(pipeline, inputs);
    if (!host)
        return MS_STATUS_FAILED;
    if (!moment)
        ms_host_read_inputs(host);
    if (ms_host_leaves_report(host)) {
        ms_host_abandon(host);
        return 0;
    }
    if (moment ? !ms_host_read_until(host, moment)
               : ms_host_final_results(host)->failed && !ms_processes(ms_host_core(host))) {
        ms_host_abandon(host);
        return MS_STATUS_FAILED;
    }
    /* Only now, as `latest` may be what was read. */
    ms_host_point_latest(host);
    return ms_run_finish(host);
}

int ms_run_replay(struct ms_pipeline *pipeline, ms_list inputs)
{
    return ms_run_replay_until(pipeline, inputs, NULL);
}
