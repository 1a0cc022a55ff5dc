/* SPDX-License-Identifier: Apache-2.0 */
/* Opens the plugins of a run, and finishes and closes them in order. */
#include "host/state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ms_host_enter(const ms_instance *instance)
{
    ms_heartbeat_tick(instance->host->heartbeat);
    atomic_store_explicit(&instance->host->heartbeat->calling, instance->number,
                          memory_order_relaxed);
}

struct callback {
    ms_instance *instance;
    void (*function)(ms_instance *self, void *state);
};

static void run_callback(void *context)
{
    const struct callback *callback = context;
    ms_host_enter(callback->instance);
    callback->function(callback->instance, callback->instance->state);
    ms_host_enter(&callback->instance->host->core);
    ms_backlog_clear(&callback->instance->host->backlog);
}

bool ms_host_call(ms_instance *instance, void (*function)(ms_instance *, void *))
{
    return !function || instance->crashed ||
           ms_host_guard(instance->host, run_callback, &(struct callback){instance, function});
}

static bool is_source(const ms_instance *instance)
{
    return instance->stage->plugin->role == MS_SOURCE;
}

static void add_instance(struct ms_host *host, ms_instance *instance)
{
    for (const ms_instance *known = &host->core; known; known = known->next)
        instance->number++;
    ms_instance **link = &host->core.next;
    while (*link &&
           (is_source(*link) != is_source(instance) ? is_source(*link)
                                                    : ms_instance_precedes(*link, instance)))
        link = &(*link)->next;
    instance->next = *link;
    *link = instance;
    if (instance->number < MS_NAMED_INSTANCES)
        snprintf(host->heartbeat->names[instance->number], sizeof host->heartbeat->names[0], "%s",
                 instance->stage->name);
}

static ms_instance *open_stage(struct ms_host *host, const struct ms_stage *stage)
{
    const ms_plugin *plugin = stage->plugin;
    ms_instance *instance = ms_alloc(1, sizeof *instance);
    const ms_struct_sizes *sizes = stage->sizes ?: &host->core.sizes;
    *instance = (ms_instance){
        .host = host,
        .ledger = &host->ledger,
        .stage = stage,
        .state = stage->state,
        .priority = stage->priority,
        .sees_hidden = plugin->role != MS_SINK || plugin->flags & MS_PLUGIN_SEES_HIDDEN,
        .converts_events = sizes->event != sizeof(ms_event) || sizes->tensor != sizeof(ms_tensor),
        .muted = stage->only_needed,
        .sizes = *sizes,
    };
    add_instance(host, instance);
    ms_host_call(instance, plugin->open);
    return instance;
}

struct ms_host *ms_host_open(struct ms_pipeline *pipeline, ms_list inputs, bool live,
                             struct ms_heartbeat *heartbeat)
{
    struct ms_host *host = ms_alloc(1, sizeof *host);
    struct ms_ledger *ledger = &host->ledger;
    host->pipeline = pipeline;
    host->inputs = inputs;
    host->live = live;
    host->collector_count = 1;
    host->heartbeat = heartbeat ? heartbeat : &host->own_heartbeat;
    host->core = (ms_instance){host, ledger, .sees_hidden = true, .sizes = MS_STRUCT_SIZES};
    host->backlog.host = host;
    ledger->core = &host->core;
    ledger->now = live ? ms_clock_ns(CLOCK_REALTIME) : 0;
    ms_bus_init(&ledger->bus, &host->heartbeat->calling, ms_intake_queued, host);
    if (pipeline->output &&
        !(pipeline->shard
              ? ms_folder_make_for_shard(&host->folder, pipeline->output, pipeline->shard)
              : ms_folder_make(&host->folder, pipeline->output, !live)))
        ms_fail(&host->core, "cannot write to the output folder %s: %s", pipeline->output,
                strerror(errno));
    else if (pipeline->output && live)
        ms_folder_reserve(&host->folder);

    ms_refusal refusal = ms_pipeline_add_needed(pipeline);
    if (refusal)
        ms_fail(&host->core, "%s", refusal);
    free(refusal);

    /* What a plugin publishes as it opens waits until all have subscribed. */
    ledger->bus.dispatching = true;
    for (size_t at = 0; at < pipeline->stage_count && !host->results.failed; at++)
        open_stage(host, pipeline->stages[at]);
    ledger->bus.dispatching = false;
    if (host->results.failed) {
        ms_host_abandon(host);
        return NULL;
    }
    ms_bus_drain(&ledger->bus);
    return host;
}

static void send_restated(void *context, const ms_event *event)
{
    ms_instance *instance = context;
    ms_bus_tell(&instance->ledger->bus, instance, event);
}

ms_instance *ms_host_add_stage(struct ms_host *host, const struct ms_stage *stage)
{
    ms_instance *instance = open_stage(host, stage);
    /* It has missed what a replay would show it, and the other shards may not have it. */
    instance->allows_shards = false;
    instance->run_transfer = NULL;
    instance->pool_transfer = NULL;
    ms_host_enter(instance);
    ms_restate(instance, NULL, send_restated, instance);
    ms_bus_drain(&host->ledger.bus);
    ms_host_enter(&host->core);
    return instance;
}

void ms_host_point_latest(struct ms_host *host)
{
    snprintf(host->heartbeat->folder, sizeof host->heartbeat->folder, "%s",
             host->folder.path ?: "");
    if (host->folder.path && !ms_folder_point_latest(&host->folder))
        ms_notice(&host->core, NULL, "output", "%s/latest does not point at this run: %s",
                  host->folder.parent, strerror(errno));
}

void ms_host_read(struct ms_host *host)
{
    for (ms_instance *instance = host->core.next; instance; instance = instance->next) {
        if (is_source(instance) && !instance->failed &&
            !ms_host_call(instance, instance->stage->plugin->read)) {
            instance->crashed = true; /* its state was left in mid-read */
            ms_publish(&host->core, &(ms_event){.kind = MS_LOSS, .text = "reading was cut short"});
        }
    }
}

void ms_host_flush(struct ms_host *host)
{
    atomic_store(&host->heartbeat->events, host->ledger.event_count);
    ms_publish(&host->core, &(ms_event){.kind = MS_FLUSH, .flags = MS_EVENT_DERIVED});
}

static void end_processes(void *context)
{
    struct ms_host *host = context;
    ms_bus_drain(&host->ledger.bus);
    for (ms_process *process = host->ledger.first_process; process; process = process->next)
        ms_publish(
            &host->core,
            &(ms_event){.kind = MS_PROCESS_END, .process = process, .id = host->last_ending});
    if (!host->results.finished)
        ms_report_finally(host, NULL);
}

void ms_host_finish(struct ms_host *host)
{
    while (!ms_host_guard(host, end_processes, host))
        continue;
    for (ms_instance *instance = host->core.next; instance; instance = instance->next)
        if (!instance->failed)
            ms_host_call(instance, instance->stage->plugin->finish);
}

static void close_plugins(struct ms_host *host, bool with_last_refresh)
{
    for (ms_instance *instance = host->core.next; instance; instance = instance->next) {
        ms_unsubscribe(instance, MS_ALL_KINDS, NULL);
        if (instance->stage->plugin->flags & MS_PLUGIN_MAKES_PAGE)
            ms_folder_release(&host->folder, 1);
        /* The first collector writes that sink's file for all shards. */
        if (with_last_refresh && !(host->pipeline->shard && instance->allows_shards))
            ms_host_refresh_sink(instance);
        ms_host_call(instance, instance->stage->plugin->close);
    }
    ms_folder_release(&host->folder, 0);
    ms_progress_clear();
}

void ms_host_close_plugins(struct ms_host *host)
{
    close_plugins(host, true);
}

int ms_host_free(struct ms_host *host)
{
    if (!ms_folder_settle(&host->folder, host->heartbeat))
        ms_fail(&host->core, "cannot move the output from %s to %s: %s", host->folder.origin,
                host->folder.path, strerror(errno));
    ms_split_free(host->split);
    atomic_store(&host->heartbeat->done, true);
    int status = host->results.failed || host->results.incomplete ? MS_STATUS_FAILED : 0;
    for (ms_instance *next, *instance = host->core.next; instance; instance = next) {
        next = instance->next;
        ms_table_free(&instance->saved_pools);
        free(instance);
    }
    for (size_t at = 0; at < host->environment.count; at++)
        free(host->environment.items[at]);
    free(host->environment.items);
    if (host->core.free_state)
        host->core.free_state(host->core.state);
    ms_results_free(&host->results);
    ms_map_free(&host->folding.highest, NULL);
    ms_ledger_close(&host->ledger);
    ms_folder_free(&host->folder);
    free(host);
    return status;
}

void ms_host_abandon(struct ms_host *host)
{
    host->results.finished = true;
    close_plugins(host, false);
    ms_folder_remove(&host->folder);
    ms_host_free(host);
}

ms_instance *ms_host_core(struct ms_host *host)
{
    return &host->core;
}

struct ms_pipeline *ms_host_pipeline(const struct ms_host *host)
{
    return host->pipeline;
}

struct ms_heartbeat *ms_host_heartbeat(const struct ms_host *host)
{
    return host->heartbeat;
}

struct ms_folder *ms_host_folder(struct ms_host *host)
{
    return &host->folder;
}

struct ms_backlog *ms_host_backlog(struct ms_host *host)
{
    return &host->backlog;
}

ms_list ms_host_environment(const struct ms_host *host)
{
    return (ms_list){(const char *const *)host->environment.items, host->environment.count};
}

void ms_program_setenv(ms_instance *self, const char *name, const char *value)
{
    *MS_ARRAY_PUSH(self->host->environment) = ms_format("%s=%s", name, value);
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
