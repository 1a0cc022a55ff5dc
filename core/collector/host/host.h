/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One run of a pipeline, live or replayed. An event from a source enters at ms_intake(), is judged
 * against the capture window, changes the state of its process and blocks, and goes out on the bus.
 */
#ifndef MS_HOST_HOST_H
#define MS_HOST_HOST_H

#include "blocks/table.h"
#include "bus/bus.h"
#include "config/pipeline.h"
#include "host/folder.h"
#include "host/intern.h"
#include "host/vitals.h"

struct ms_instance {
    struct ms_host *host;
    const struct ms_stage *stage; /* NULL for the core's own */
    struct ms_seat seat;
    bool failed;
    bool crashed;  /* or hung: none of its code runs again */
    bool muted;    /* an analyzer that the program's choice left out: it reports nothing */
    bool attached; /* a source whose probe found something to trace */
};

/* Something that was not seen, or went wrong. Equal ones are counted, not repeated. */
struct ms_remark {
    const ms_name *topic;
    const ms_name *text;
    const ms_process *process; /* the first that it concerned, or NULL */
    uint64_t count;
};

struct ms_backlog {
    size_t count;
    size_t taken;
    ms_event events[128];
};

struct ms_host {
    struct ms_bus bus;
    struct ms_vitals *vitals;
    uint64_t now;
    uint64_t event_count;
    uint64_t last_block_id;
    bool draining;
    struct ms_store store;
    ms_table sites;
    struct ms_interned interned;
    ms_instance core;

    struct ms_pipeline *pipeline;
    ms_list inputs;
    bool live;
    bool program_runs;
    ms_instance **instances;
    size_t instance_count;
    size_t instance_capacity;
    struct ms_folder folder;
    const ms_name *page;        /* the file in it for people to open, or NULL */
    bool analysis_chosen;       /* by the program */
    bool output_chosen;         /* by the program */
    char **program_environment; /* NAME=VALUE */
    size_t variable_count;
    size_t variable_capacity;

    ms_process *first_process;
    ms_process *last_process;
    uint32_t process_count;
    uint32_t thread_count;
    uint32_t pool_count;
    uint32_t site_count;

    ms_finding **findings;
    size_t finding_count;
    size_t finding_capacity;
    struct ms_remark *remarks;
    size_t remark_count;
    size_t remark_capacity;
    uint64_t lost;
    bool incomplete;
    bool failed;
    bool finished; /* every plugin has had its last chance to report */
    struct json_t *summary;
    uint64_t summary_edition;
    char *summary_text;
    uint64_t progress_due;
    bool progress_on_screen;
    struct ms_vitals own_vitals;
    struct ms_backlog backlog;
};

/* The host's side of each public object starts with that object. */

struct ms_open_call {
    const ms_name *name;
    const ms_name *category;
    ms_device device;
    uint16_t kind;
    uint16_t flags;
    bool dropped;
};

struct ms_thread_state {
    ms_thread public;
    struct ms_open_call *calls; /* operators and kernels, outermost first */
    size_t call_count;
    size_t call_capacity;
    const ms_name **scopes;
    size_t scope_count;
    size_t scope_capacity;
};

struct ms_family {
    struct ms_space space;
    const ms_name *name;
    uint32_t level;
    struct ms_family *next; /* in the order to search them for an address */
};

struct ms_pool_state {
    ms_pool public;
    struct ms_family *family; /* NULL once the process has ended */
    struct ms_pool_state *next;
    ms_map sites;
    uint32_t size_site_count;
    bool excluded; /* on a device that was not chosen: tracked, and shown to nobody */
};

struct ms_process_state {
    ms_process public;
    uint64_t hidden_kinds;
    uint64_t dropped_kinds;
    struct ms_family *families;
    struct ms_pool_state *pools; /* excluded ones too */
    ms_map threads;
    ms_map hidden_ranges;
    bool in_step;
    bool step_hidden;
    bool end_announced;
    bool ended;
    struct ms_settings settings;
};

static inline struct ms_process_state *ms_state_of(const ms_process *process)
{
    return (struct ms_process_state *)process;
}

/* NULL until the process has used an allocator of that family. */
static inline struct ms_family *ms_family_find(const ms_process *process,
                                               const ms_allocator *allocator)
{
    struct ms_family *family = ms_state_of(process)->families;
    while (family && family->name != allocator->family)
        family = family->next;
    return family;
}

/* ---- host.c: the life of a run ---- */

/* Makes the output folder and opens the plugins. NULL after a refusal. `vitals` may be NULL. */
struct ms_host *ms_host_open(struct ms_pipeline *pipeline, ms_list inputs, bool live,
                             struct ms_vitals *vitals);
/* Opens one more plugin and tells it of the processes and live blocks. The stage is borrowed. */
bool ms_host_add_stage(struct ms_host *host, const struct ms_stage *stage);
void ms_host_point_latest(struct ms_host *host);
/* Runs the `read` of each source. */
void ms_host_read(struct ms_host *host);
void ms_host_flush(struct ms_host *host);
/* Ends the run, writes the reports and frees the host. Returns 0 or an ms_status. */
int ms_host_finish(struct ms_host *host);
/* Frees the host of a run that did not happen, and leaves no folder. */
void ms_host_abandon(struct ms_host *host);
/* These two enclose a callback other than a handler. */
void ms_host_enter(const ms_instance *instance);
void ms_host_leave(struct ms_host *host);

/* ---- guard.c ---- */

/* Returns false if a plugin crashed or hung, which cuts the work short. */
bool ms_host_guard(struct ms_host *host, void (*work)(void *context), void *context);

/* ---- backlog.c ---- */

void ms_backlog_take_in(struct ms_host *host);

/* Comes before any other event, and before any look at the blocks. */
static inline void ms_backlog_clear(struct ms_host *host)
{
    if (host->backlog.count && !host->backlog.taken)
        ms_backlog_take_in(host);
}

/* Room for a well-formed MS_ALLOC or MS_FREE, which the caller fills in at once. */
static inline ms_event *ms_backlog_add(struct ms_host *host)
{
    if (ms_unlikely(host->backlog.count == MS_COUNT(host->backlog.events)))
        ms_backlog_take_in(host);
    return &host->backlog.events[host->backlog.count++];
}

/* ---- intake.c ---- */

/* Keeps time from running backwards, and hides what lies outside the window. */
static inline void ms_admit(struct ms_host *host, ms_event *event)
{
    ms_vitals_beat(host->vitals);
    host->now = event->time = event->time > host->now ? event->time : host->now;
    if (ms_likely(event->process))
        event->flags |= ms_state_of(event->process)->hidden_kinds >> event->kind & MS_EVENT_HIDDEN;
}

/* As ms_publish(), for an event that is well formed and does not come from a subscriber. */
void ms_intake(struct ms_host *host, ms_event *event);
void ms_intake_queued(struct ms_host *host);

/* Sends the event to its subscribers, then whatever they published. */
static inline void ms_deliver(struct ms_host *host, const ms_event *event)
{
    ms_bus_dispatch(&host->bus, event);
    if (ms_unlikely(host->bus.first_queued))
        ms_intake_queued(host);
}

/* ---- ledger.c: pools, sites and blocks ---- */

void ms_ledger_alloc(struct ms_host *host, ms_event *event);
void ms_ledger_free(struct ms_host *host, ms_event *event);
void ms_ledger_move(struct ms_host *host, ms_event *event);
/* Sets the event's pool from its allocator and device. False if that pool is excluded. */
bool ms_ledger_attach_pool(struct ms_host *host, ms_event *event);
/* Sets the event's block and pool from its address. False if that pool is excluded. */
bool ms_ledger_attach_block(struct ms_host *host, ms_event *event);
void ms_ledger_drop_blocks(struct ms_process_state *process);

/* ---- process.c: processes, threads, steps and the capture window ---- */

/* After a change, call ms_process_apply_settings(). */
struct ms_settings *ms_process_settings(ms_process *process);
void ms_process_apply_settings(ms_process *process);
/* As ms_process_begin(), with settings other than the pipeline's. */
ms_process *ms_process_begin_with(struct ms_host *host, const ms_process *facts,
                                  const struct ms_settings *settings);
void ms_process_step(ms_event *event);
void ms_process_end(struct ms_host *host, ms_event *event);
void ms_processes_free(struct ms_host *host);

/* ---- calls.c: what is open on a thread ---- */

void ms_call_begin(struct ms_host *host, ms_event *event, bool dropped);
void ms_call_end(struct ms_host *host, ms_event *event);
void ms_calls_close(struct ms_host *host, struct ms_thread_state *thread, size_t keep);
void ms_scope_change(ms_event *event);

/* ---- restate.c ---- */

void ms_restate(ms_instance *instance);

/* ---- findings.c ---- */

void ms_remark_add(struct ms_host *host, const ms_name *topic, const char *text,
                   const ms_process *process);
void ms_findings_free(struct ms_host *host);

/* ---- progress.c ---- */

void ms_progress_clear(struct ms_host *host);

#endif
