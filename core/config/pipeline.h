/* SPDX-License-Identifier: Apache-2.0 */
/* A pipeline that is ready to run: plugins loaded, options parsed, every name checked. */
#ifndef MS_CONFIG_PIPELINE_H
#define MS_CONFIG_PIPELINE_H

#include "capture/settings.h"

#include <memscope/plugin.h>

enum ms_status {
    MS_STATUS_FINDING = 23,
    MS_STATUS_FAILED = 125,
    MS_STATUS_CANNOT_RUN = 126,
    MS_STATUS_NOT_FOUND = 127,
};

enum { MS_ANALYZER_PRIORITY = 100, MS_SINK_PRIORITY = 0 };

struct ms_stage {
    const ms_plugin *plugin; /* fields past its own size read as zero */
    char *name;              /* shown in messages and as a finding's analyzer */
    char *path;              /* absolute */
    void *state;             /* state_size bytes, with the options filled in */
    int priority;
};

struct ms_pipeline {
    char *output;
    char *probe_runtime;      /* absolute path of the library that all probes share */
    struct ms_stage **stages; /* sources, analyzers, then sinks, each in the order written */
    size_t stage_count;
    struct ms_settings settings;
    ms_list fail_on;      /* kinds of finding */
    uint64_t peak_budget; /* bytes that no pool's peak may pass; 0 for none */
    bool quiet;
};

#endif
