/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runs the plugins of one pipeline, live or in a replay. An event from a source enters at
 * ms_publish(), is judged against the capture window, and goes through the ledger to the bus.
 */
#ifndef MS_HOST_HOST_H
#define MS_HOST_HOST_H

#include "config/pipeline.h"
#include "host/backlog.h"
#include "host/folder.h"
#include "host/heartbeat.h"
#include "host/moment.h"
#include "host/results.h"
#include "ledger/ledger.h"

struct ms_host;

/* ---- The life of a run, in this order ---- */

/* Makes the output folder and opens the plugins. NULL after a refusal. `heartbeat` may be NULL. */
struct ms_host *ms_host_open(struct ms_pipeline *pipeline, ms_list inputs, bool live,
                             struct ms_heartbeat *heartbeat);
/* Opens one more plugin and tells it of the processes and live blocks. The stage is borrowed. */
ms_instance *ms_host_add_stage(struct ms_host *host, const struct ms_stage *stage);
void ms_host_point_latest(struct ms_host *host);
/* Runs the `read` of each source. */
void ms_host_read(struct ms_host *host);
/* In a replay: offers the inputs to the readers, and what they leave to the other sources. */
void ms_host_read_inputs(struct ms_host *host);
/* The same, up to the moment. False, after ms_fail(), if the inputs end before it. */
bool ms_host_read_until(struct ms_host *host, struct ms_moment *moment);
/* After the inputs are read: another task of mpirun or srun makes the report. */
bool ms_host_leaves_report(const struct ms_host *host);
void ms_host_flush(struct ms_host *host);
/* Ends the processes that still run, and takes the plugins' last reports. */
void ms_host_finish(struct ms_host *host);
/* Of a live job with ranks, so that the report of all its runs needs no replay. */
void ms_host_save_results(struct ms_host *host);
void ms_host_close_plugins(struct ms_host *host);
/* Returns 0, or MS_STATUS_FAILED if something failed or was lost. */
int ms_host_free(struct ms_host *host);
/* In place of those three, for a run that did not happen. It leaves no folder. */
void ms_host_abandon(struct ms_host *host);

/* ---- Its parts ---- */

/* The core's own instance, for the calls of plugin.h. The plugins' instances follow it. */
ms_instance *ms_host_core(struct ms_host *host);
struct ms_pipeline *ms_host_pipeline(const struct ms_host *host);
struct ms_heartbeat *ms_host_heartbeat(const struct ms_host *host);
struct ms_folder *ms_host_folder(struct ms_host *host);
struct ms_backlog *ms_host_backlog(struct ms_host *host);
/* The NAME=VALUE pairs that sources want in the program's environment. */
ms_list ms_host_environment(const struct ms_host *host);

/* ---- Results ---- */

/* Those that will not change. */
const struct ms_results *ms_host_final_results(const struct ms_host *host);
/* Those, and what the analyzers find now in the running processes. The caller frees them. */
struct ms_results ms_host_current_results(struct ms_host *host);

/* In a forked copy of the collector: cuts it off from the supervisor and from the subscribers. */
void ms_host_freeze(struct ms_host *host);
void ms_host_refresh_sinks(struct ms_host *host);

/* ---- The shards of a live run ---- */

/* The first plugin that needs the events of all ranks, or NULL. */
const ms_instance *ms_host_unshardable_plugin(const struct ms_host *host);
/* The shard records this, and then the first collector, so a missing shard shows in any replay. */
void ms_host_note_shard(struct ms_host *host, unsigned shard, uint64_t time);
void ms_host_set_collector_count(struct ms_host *host, uint32_t count);
/* In a frozen copy of a shard. */
ms_refusal ms_host_save_running_results(struct ms_host *host);
/* In place of the end of a run. Returns as ms_host_free(). */
int ms_host_end_shard(struct ms_host *host);
/* Adds what these shards have saved: in a frozen copy while they run, else at their end. */
void ms_host_merge_shards(struct ms_host *host, const unsigned *numbers, size_t count,
                          bool one_failed);
/* Reports a loss if the results lack a shard. */
void ms_host_check_shards(struct ms_host *host);

/* ---- Events ---- */

/* As ms_process_begin(), with settings other than the pipeline's. */
ms_process *ms_process_begin_with(struct ms_host *host, const ms_process *facts,
                                  const struct ms_settings *settings);
/* Calls the source's `receive`. */
void ms_host_send_message(ms_instance *source, const ms_message *message);
/* Returns false if a plugin crashed or hung, which cuts the work short. */
bool ms_host_guard(struct ms_host *host, void (*work)(void *context), void *context);

/* Takes the line of ms_progress() off the terminal. */
void ms_progress_clear(void);

#endif
