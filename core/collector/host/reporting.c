/* SPDX-License-Identifier: Apache-2.0 */
/* Asks the plugins for their reports: at any moment, for one another, and for the last time. */
#include "host/state.h"

#include <string.h>

struct callback {
    ms_instance *instance;
    void (*function)(ms_instance *self, void *state, ms_process *process);
    ms_process *process;
};

static void run_callback(void *context)
{
    const struct callback *callback = context;
    ms_host_enter(callback->instance);
    callback->function(callback->instance, callback->instance->state, callback->process);
}

/* It may interrupt a dispatch, which a crash here must leave as it was. Its findings are queued. */
static void call(struct callback callback)
{
    /* A plugin that has failed is still closed, so it must let go of a folded process too. */
    bool is_folded = callback.process && callback.process->folded;
    if (!callback.function || (is_folded ? callback.instance->crashed : callback.instance->failed))
        return;
    struct ms_host *host = callback.instance->host;
    struct ms_bus *bus = &host->ledger.bus;
    const ms_event *event = bus->event;
    bool dispatching = bus->dispatching;
    bool draining = bus->draining;
    uint32_t calling = atomic_load(bus->calling);
    bus->event = NULL;
    bus->dispatching = true;
    ms_host_guard(host, run_callback, &callback);
    bus->event = event;
    bus->dispatching = dispatching;
    bus->draining = draining;
    atomic_store(bus->calling, calling);
}

static void report_all(struct ms_host *host, ms_process *process)
{
    for (ms_instance *instance = host->core.next; instance; instance = instance->next)
        if (!instance->muted)
            call((struct callback){instance, instance->stage->plugin->report, process});
}

void ms_report_finally(struct ms_host *host, ms_process *process)
{
    host->results.reporting_run = !process;
    /* A plugin's crash may have cut the first attempt short. */
    if (!process || !ms_state_of(process)->reported)
        report_all(host, process);
    *(process ? &ms_state_of(process)->reported : &host->results.finished) = true;
    ms_bus_drain(&host->ledger.bus);
    host->results.reporting_run = false;
    if (!process || ms_state_of(process)->forgotten)
        return;
    process->folded = ms_should_fold(host, process);
    for (ms_instance *at = host->core.next; at; at = at->next)
        call((struct callback){at, at->stage->plugin->forget, process});
    ms_state_of(process)->forgotten = true;
    ms_bus_drain(&host->ledger.bus);
}

const struct ms_results *ms_host_final_results(const struct ms_host *host)
{
    return &host->results;
}

struct ms_results ms_host_current_results(struct ms_host *host)
{
    const struct ms_results *final = &host->results;
    struct ms_results draft = *final;
    memset(&draft.findings, 0, sizeof draft.findings);
    memset(&draft.notices, 0, sizeof draft.notices);
    for (draft.borrowed = 0; draft.borrowed < final->findings.count; draft.borrowed++)
        *MS_ARRAY_PUSH(draft.findings) = final->findings.items[draft.borrowed];
    for (size_t at = 0; at < final->notices.count; at++)
        *MS_ARRAY_PUSH(draft.notices) = final->notices.items[at];
    if (final->finished || host->draft)
        return draft;
    host->draft = &draft;
    for (ms_process *process = host->ledger.first_process; process; process = process->next)
        if (!ms_state_of(process)->reported)
            report_all(host, process);
    host->results.reporting_run = true;
    report_all(host, NULL);
    host->results.reporting_run = false;
    host->draft = NULL;
    return draft;
}

void ms_ask(ms_instance *self, const char *analyzer, const ms_process *process,
            void (*visit)(const ms_finding *finding, void *context), void *context)
{
    struct ms_host *host = self->host;
    ms_instance *asked = host->core.next;
    while (asked && strcmp(asked->stage->plugin->name, analyzer) != 0)
        asked = asked->next;
    /* Calls of ms_ask() do not nest, so two analyzers cannot ask each other forever. */
    if (!asked || host->asking || (process && ms_state_of(process)->reported))
        return;
    struct ms_results answer = {0};
    struct ms_results *outer = host->draft;
    host->draft = &answer;
    host->asking = true;
    call((struct callback){asked, asked->stage->plugin->report, (ms_process *)process});
    host->asking = false;
    host->draft = outer;
    for (size_t at = 0; at < answer.findings.count; at++)
        visit(&answer.findings.items[at]->finding, context);
    ms_results_free(&answer);
}
