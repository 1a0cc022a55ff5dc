/* SPDX-License-Identifier: Apache-2.0 */
#include "control/configure.h"

#include "config/capture.h"
#include "config/names.h"
#include "config/shorthand.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum key { ANALYSIS, FORMAT, WATCH, OUTPUT, KEY_COUNT };

static const char *const key_names[] = {"analysis", "data_format", "watch", "output", NULL};

struct request {
    struct ms_settings settings;
    const char *values[KEY_COUNT]; /* NULL where not given */
};

static ms_refusal read_request(struct request *request, char *lines)
{
    ms_refusal refusal = NULL;
    for (char *value; !refusal && (value = strsep(&lines, "\n"));) {
        const char *key = strsep(&value, "=");
        int position = ms_name_position(key_names, key);
        if (position >= 0)
            request->values[position] = value;
        else if (value)
            refusal = ms_settings_apply(&request->settings, key, value);
    }
    if (request->values[ANALYSIS])
        request->settings.events |= ms_analysis_events(request->values[ANALYSIS]);
    return refusal;
}

/* No stage is removed, since other processes or the person who runs the job may want them. */
static ms_refusal add_stages(struct ms_pipeline *pipeline, const struct request *request)
{
    ms_refusal refusal = NULL;
    for (enum key key = ANALYSIS; !refusal && key < KEY_COUNT; key++) {
        if (!request->values[key])
            continue;
        struct ms_node value = ms_node_of_flag(key_names[key], request->values[key]);
        refusal = key == ANALYSIS ? ms_pipeline_analysis(pipeline, &value, false)
                  : key == FORMAT ? ms_pipeline_format(pipeline, &value, false)
                  : key == WATCH  ? ms_pipeline_watch(pipeline, &value)
                                  : ms_pipeline_set_output(pipeline, &value);
    }
    return refusal;
}

static ms_refusal check_stages(const struct ms_pipeline *real, const struct request *request)
{
    struct ms_pipeline scratch = {.search_path = real->search_path};
    ms_refusal refusal = add_stages(&scratch, request);
    ms_pipeline_free(&scratch);
    return refusal;
}

static bool is_open(struct ms_host *host, const struct ms_stage *stage)
{
    const ms_instance *instance = ms_host_core(host)->next;
    while (instance && instance->stage != stage)
        instance = instance->next;
    return instance;
}

/* If a stage fails to open, it prints the cause and the run fails. The program goes on. */
static void open_new_stages(struct ms_host *host)
{
    struct ms_pipeline *pipeline = ms_host_pipeline(host);
    free(ms_pipeline_add_needed(pipeline));
    for (size_t at = 0; at < pipeline->stage_count; at++)
        if (!is_open(host, pipeline->stages[at]))
            ms_host_add_stage(host, pipeline->stages[at]);
}

/* A script chooses among msMemScope's analyses, but cannot mute one that `fail_on` needs. */
static bool may_mute(const struct ms_pipeline *pipeline, const ms_plugin *plugin)
{
    if (plugin->role != MS_ANALYZER || !ms_has_shorthand(plugin))
        return false;
    for (size_t at = 0; at < pipeline->fail_on.count; at++)
        if (ms_name_position(plugin->findings, pipeline->fail_on.items[at]) >= 0)
            return false;
    return true;
}

static bool has_plugin(const struct ms_pipeline *pipeline, const ms_plugin *plugin)
{
    for (size_t at = 0; at < pipeline->stage_count; at++)
        if (strcmp(pipeline->stages[at]->plugin->name, plugin->name) == 0)
            return true;
    return false;
}

/* The other analyzers are only muted, as a later call or another rank may choose them. */
static void choose_analyzers(struct ms_host *host, const char *names)
{
    struct ms_pipeline *pipeline = ms_host_pipeline(host);
    struct ms_pipeline chosen = {.search_path = pipeline->search_path};
    free(add_stages(&chosen, &(struct request){.values[ANALYSIS] = names}));
    for (ms_instance *instance = ms_host_core(host)->next; instance; instance = instance->next) {
        if (has_plugin(&chosen, instance->stage->plugin))
            instance->muted = false;
        else if (!pipeline->analysis_chosen)
            instance->muted |= may_mute(pipeline, instance->stage->plugin);
    }
    pipeline->analysis_chosen = true;
    ms_pipeline_free(&chosen);
}

/* All ranks of a job may ask, and the first one wins. */
static ms_refusal choose_output(struct ms_host *host, ms_process *process, const char *parent)
{
    struct ms_folder *folder = ms_host_folder(host);
    if (folder->chosen) {
        if (!ms_folder_is_in(folder, parent))
            ms_notice(ms_host_core(host), process, "output",
                      "a run has one folder, so the output is in %s and not in %s", folder->parent,
                      parent);
        return NULL;
    }
    if (!ms_folder_move(folder, parent))
        return ms_format("output: cannot write to %s: %s", parent, strerror(errno));
    folder->chosen = true;
    ms_host_point_latest(host);
    return NULL;
}

ms_refusal ms_configure(struct ms_host *host, ms_process *process, const char *lines)
{
    struct ms_pipeline *pipeline = ms_host_pipeline(host);
    struct request request = {process ? *ms_process_settings(process) : pipeline->settings};
    char *text = ms_format("%s", lines);
    ms_refusal refusal = read_request(&request, text);
    if (!refusal)
        refusal = check_stages(pipeline, &request);
    if (!refusal && request.values[OUTPUT] && !pipeline->shard)
        refusal = choose_output(host, process, request.values[OUTPUT]);
    if (!refusal)
        refusal = add_stages(pipeline, &request);
    if (!refusal && process)
        *ms_process_settings(process) = request.settings;
    if (!refusal && request.values[ANALYSIS])
        choose_analyzers(host, request.values[ANALYSIS]);
    open_new_stages(host);
    free(text);
    return refusal;
}

ms_refusal ms_configure_analyzer(struct ms_host *host, const char *name)
{
    struct ms_node word = ms_node_of_flag(NULL, name);
    struct ms_stage *stage;
    ms_refusal refusal = ms_pipeline_require(ms_host_pipeline(host), &word, MS_ANALYZER, &stage);
    open_new_stages(host);
    for (ms_instance *instance = ms_host_core(host)->next; instance; instance = instance->next)
        if (!refusal && instance->stage == stage)
            instance->muted = false;
    return refusal;
}
