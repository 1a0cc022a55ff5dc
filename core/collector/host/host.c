/* SPDX-License-Identifier: Apache-2.0 */
/* Opens the plugins of a run, and finishes and closes them in order. */
#include "host/host.h"
#include "report/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ms_host_enter(const ms_instance *instance)
{
    ms_vitals_beat(instance->host->vitals);
    atomic_store_explicit(&instance->host->vitals->calling, instance->seat.number,
                          memory_order_relaxed);
}

void ms_host_leave(struct ms_host *host)
{
    ms_host_enter(&host->core);
}

struct callback {
    ms_instance *instance;
    void (*function)(ms_instance *self, void *state);
};

static void run_callback(void *context)
{
    const struct callback *callback = context;
    ms_host_enter(callback->instance);
    callback->function(callback->instance, callback->instance->seat.state);
    ms_host_leave(callback->instance->host);
    ms_backlog_clear(callback->instance->host);
}

static bool call(ms_instance *instance, void (*function)(ms_instance *, void *))
{
    return !function || instance->crashed ||
           ms_host_guard(instance->host, run_callback, &(struct callback){instance, function});
}

static ms_instance *open_stage(struct ms_host *host, const struct ms_stage *stage)
{
    const ms_plugin *plugin = stage->plugin;
    ms_instance *instance = ms_alloc(1, sizeof *instance);
    uint32_t number = (uint32_t)host->instance_count + 1;
    bool sees_hidden = plugin->role != MS_SINK || plugin->flags & MS_PLUGIN_SEES_HIDDEN;
    *instance = (ms_instance){
        .host = host,
        .stage = stage,
        .seat = {instance, stage->state, stage->priority, number, sees_hidden},
    };
    host->instances = ms_grow(host->instances, &host->instance_capacity, number, sizeof(void *));
    host->instances[host->instance_count++] = instance;
    if (number < MS_NAMED_SEATS)
        snprintf(host->vitals->names[number], sizeof host->vitals->names[0], "%s", stage->name);
    call(instance, plugin->open);
    return instance;
}

struct ms_host *ms_host_open(struct ms_pipeline *pipeline, ms_list inputs, bool live,
                             struct ms_vitals *vitals)
{
    struct ms_host *host = ms_alloc(1, sizeof *host);
    host->pipeline = pipeline;
    host->inputs = inputs;
    host->live = live;
    host->vitals = vitals ? vitals : &host->own_vitals;
    host->core = (ms_instance){.host = host, .seat = {.self = &host->core, .sees_hidden = true}};
    host->now = live ? ms_clock_ns(CLOCK_REALTIME) : 0;
    ms_bus_init(&host->bus, &host->vitals->calling);
    if (pipeline->output && !ms_folder_make(&host->folder, pipeline->output, !live))
        ms_fail(&host->core, "cannot write to the output folder %s: %s", pipeline->output,
                strerror(errno));

    /* What a plugin publishes as it opens waits until all have subscribed. */
    host->bus.dispatching = true;
    for (size_t at = 0; at < pipeline->stage_count && !host->failed; at++)
        open_stage(host, pipeline->stages[at]);
    host->bus.dispatching = false;
    if (host->failed) {
        ms_host_abandon(host);
        return NULL;
    }
    ms_intake_queued(host);
    return host;
}

bool ms_host_add_stage(struct ms_host *host, const struct ms_stage *stage)
{
    ms_instance *instance = open_stage(host, stage);
    ms_host_enter(instance);
    ms_restate(instance);
    ms_host_leave(host);
    return !instance->failed;
}

void ms_host_point_latest(struct ms_host *host)
{
    snprintf(host->vitals->folder, sizeof host->vitals->folder, "%s", host->folder.path ?: "");
    if (host->folder.path && !ms_folder_point_latest(&host->folder))
        ms_notice(&host->core, NULL, "output", "%s/latest does not point at this run: %s",
                  host->folder.parent, strerror(errno));
}

void ms_host_read(struct ms_host *host)
{
    for (size_t at = 0; at < host->instance_count; at++) {
        ms_instance *instance = host->instances[at];
        const ms_plugin *plugin = instance->stage->plugin;
        if (plugin->role == MS_SOURCE && !instance->failed && !call(instance, plugin->read)) {
            instance->crashed = true; /* its state was left in mid-read */
            ms_publish(&host->core, &(ms_event){.kind = MS_LOSS, .text = "reading was cut short"});
        }
    }
}

void ms_host_flush(struct ms_host *host)
{
    atomic_store(&host->vitals->events, host->event_count);
    ms_intake(host, &(ms_event){.kind = MS_FLUSH, .flags = MS_EVENT_DERIVED});
}

static int by_finishing_order(const void *left, const void *right)
{
    const ms_instance *a = *(ms_instance *const *)left;
    const ms_instance *b = *(ms_instance *const *)right;
    int sources = (b->stage->plugin->role == MS_SOURCE) - (a->stage->plugin->role == MS_SOURCE);
    if (sources)
        return sources;
    if (a->seat.priority != b->seat.priority)
        return a->seat.priority > b->seat.priority ? -1 : 1;
    return a->seat.number < b->seat.number ? -1 : 1;
}

static void close_plugins(struct ms_host *host)
{
    for (size_t at = 0; at < host->instance_count; at++) {
        ms_unsubscribe(host->instances[at], MS_ALL_KINDS, NULL);
        call(host->instances[at], host->instances[at]->stage->plugin->close);
    }
}

static void free_host(struct ms_host *host)
{
    for (size_t at = 0; at < host->instance_count; at++)
        free(host->instances[at]);
    free(host->instances);
    for (size_t at = 0; at < host->variable_count; at++)
        free(host->program_environment[at]);
    free(host->program_environment);
    ms_summary_free(host);
    ms_bus_free(&host->bus);
    ms_findings_free(host);
    ms_processes_free(host);
    ms_table_free(&host->sites);
    ms_store_free(&host->store);
    ms_interned_free(&host->interned);
    ms_folder_free(&host->folder);
    free(host);
}

static void end_processes(void *context)
{
    struct ms_host *host = context;
    ms_intake_queued(host);
    for (ms_process *process = host->first_process; process; process = process->next)
        ms_publish(&host->core, &(ms_event){.kind = MS_PROCESS_END, .process = process});
}

int ms_host_finish(struct ms_host *host)
{
    while (!ms_host_guard(host, end_processes, host))
        continue;
    if (host->instance_count)
        qsort(host->instances, host->instance_count, sizeof(void *), by_finishing_order);
    for (size_t at = 0; at < host->instance_count; at++)
        if (!host->instances[at]->failed)
            call(host->instances[at], host->instances[at]->stage->plugin->finish);
    bool gated = ms_gate_judge(host);
    host->finished = true;
    close_plugins(host);
    ms_progress_clear(host);
    if (host->folder.path)
        ms_report_write(host);
    if (!ms_folder_settle(&host->folder, host->vitals))
        ms_fail(&host->core, "cannot move the output from %s to %s: %s", host->folder.origin,
                host->folder.path, strerror(errno));
    atomic_store(&host->vitals->done, true);
    int status = host->failed || host->incomplete ? MS_STATUS_FAILED
                 : gated                          ? MS_STATUS_FINDING
                                                  : 0;
    free_host(host);
    return status;
}

void ms_host_abandon(struct ms_host *host)
{
    close_plugins(host);
    ms_progress_clear(host);
    ms_folder_remove(&host->folder);
    atomic_store(&host->vitals->done, true);
    free_host(host);
}

int ms_output_create(ms_instance *self, const char *name, char **path)
{
    int fd = ms_folder_create_file(&self->host->folder, name, path);
    if (fd < 0)
        ms_fail(self, "cannot create %s/%s: %s", self->host->folder.path, name, strerror(errno));
    else if (self->stage && self->stage->plugin->flags & MS_PLUGIN_MAKES_PAGE && !self->host->page)
        self->host->page = ms_intern(self, name);
    return fd;
}

void ms_program_setenv(ms_instance *self, const char *name, const char *value)
{
    struct ms_host *host = self->host;
    host->program_environment = ms_grow(host->program_environment, &host->variable_capacity,
                                        host->variable_count + 1, sizeof(char *));
    host->program_environment[host->variable_count++] = ms_format("%s=%s", name, value);
}

bool ms_is_live(ms_instance *self)
{
    return self->host->live;
}

ms_list ms_inputs(ms_instance *self)
{
    return self->host->inputs;
}

const char *ms_plugin_path(ms_instance *self)
{
    return self->stage->path;
}
