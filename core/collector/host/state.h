/* SPDX-License-Identifier: Apache-2.0 */
/* The inside of a host, for the files of this folder alone. */
#ifndef MS_HOST_STATE_H
#define MS_HOST_STATE_H

#include "host/host.h"

enum ms_process_class { MS_SMALL_PROCESS, MS_LARGE_PROCESS };

struct ms_kept_count {
    uint64_t processes;
    uint64_t sites;
};

struct ms_folding {
    ms_map highest; /* the most of each measure that an ended process had, plus 1 */
    struct ms_kept_count kept[MS_LARGE_PROCESS + 1];
};

struct ms_host {
    struct ms_ledger ledger;
    struct ms_heartbeat *heartbeat;
    ms_instance core;
    struct ms_pipeline *pipeline;
    ms_list inputs;
    size_t input_position; /* of the one that a reader plays now */
    bool live;
    ms_ending last_ending;    /* of the processes that the host itself ends */
    struct ms_moment *moment; /* while the inputs are read up to it; else NULL */
    struct ms_folder folder;
    MS_ARRAY(char *) environment;
    struct ms_results results;
    struct ms_results *draft; /* where findings and notices go while they are not final */
    bool asking;              /* the draft is for ms_ask(), so a muted analyzer answers too */
    struct ms_heartbeat own_heartbeat;
    struct ms_folding folding;
    struct ms_backlog backlog;
    struct ms_split *split;   /* of a replay with several inputs, or NULL */
    uint32_t collector_count; /* of a live run */
    bool has_merged;          /* the results of a live run's other collectors */
};

/* ---- host.c ---- */

/* Tells the supervisor whose code runs. */
void ms_host_enter(const ms_instance *instance);
/* `function` may be NULL. Returns false if it crashed or hung. */
bool ms_host_call(ms_instance *instance, void (*function)(ms_instance *self, void *state));

/* ---- moment.c ---- */

/* Whether what happens at `time` still belongs to the replay. Once false, it stays so. */
bool ms_moment_admits_time(struct ms_host *host, uint64_t time);
bool ms_moment_admits(struct ms_host *host, const ms_event *event);

/* ---- output.c ---- */

void ms_host_refresh_sink(ms_instance *sink);

/* ---- intake.c ---- */

void ms_take_other(struct ms_host *host, ms_event *event);

/* Keeps time from running backwards, hides what lies outside the window, and applies the event. */
static inline void ms_take(struct ms_host *host, ms_event *event)
{
    ms_heartbeat_tick(host->heartbeat);
    host->ledger.now = event->time =
        event->time > host->ledger.now ? event->time : host->ledger.now;
    if (ms_likely(event->process))
        event->flags |= ms_state_of(event->process)->hidden_kinds >> event->kind & MS_EVENT_HIDDEN;
    if (event->kind == MS_ALLOC)
        ms_ledger_alloc(&host->ledger, event);
    else if (event->kind == MS_FREE)
        ms_ledger_free(&host->ledger, event);
    else
        ms_take_other(host, event);
}

void ms_intake_queued(void *host, ms_event *event);

/* ---- reporting.c ---- */

/* Takes each plugin's last report on the process, or with NULL on the run. */
void ms_report_finally(struct ms_host *host, ms_process *process);

/* ---- folding.c ---- */

/* Once for each process, after its last report. */
bool ms_should_fold(struct ms_host *host, const ms_process *process);
/* After the plugins have forgotten it and the ledger has released it. */
void ms_fold(struct ms_host *host, ms_process *process);

/* ---- findings.c ---- */

/* A shallow copy, with zeroed room for its details and charts. */
struct ms_result *ms_result_new(const ms_finding *given);
void ms_result_free(struct ms_result *result);
void ms_notice_count_add(ms_instance *self, struct ms_results *results,
                         struct ms_notice_count notice);
void ms_notice_add(ms_instance *self, struct ms_results *results, const char *topic,
                   const char *text, const ms_process *process);

/* ---- shards/live.c ---- */

/* Counts a notice that a shard has begun or was started. False for any other. */
bool ms_count_shard_notice(struct ms_host *host, const ms_event *notice);

/* ---- shards/split.c ---- */

void ms_split_free(struct ms_split *split);

#endif
