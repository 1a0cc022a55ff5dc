/* SPDX-License-Identifier: Apache-2.0 */
/* The end of a run: the last reports, fail_on, and the outputs. */
#include "config/names.h"
#include "report/builder.h"
#include "wire/protocol.h"

#include <stdlib.h>
#include <string.h>

#define SIGNAL_STATUS_BASE 128 /* by custom, a process that signal N stops exits with 128 + N */
#define MAX_SENDERS 16         /* in a chain of signals, which may be a cycle */

static bool judge_peak(struct ms_host *host, const ms_pool *pool)
{
    uint64_t budget = ms_host_pipeline(host)->peak_budget;
    if (!budget || pool->peak_bytes <= budget || pool->allocator->level == MS_LEVEL_FOREIGN)
        return false;
    char *message =
        ms_format("Pool %s peaked at %s, which is %s over the budget of %s.",
                  pool->allocator->name->text, ms_bytes_text(pool->peak_bytes).text,
                  ms_bytes_text(pool->peak_bytes - budget).text, ms_bytes_text(budget).text);
    ms_detail detail = {.key = "budget_bytes", .integer = (int64_t)budget};
    ms_report(ms_host_core(host), &(ms_finding){.kind = "peak",
                                                .severity = MS_PROBLEM,
                                                .message = message,
                                                .pool = pool,
                                                .bytes = pool->peak_bytes,
                                                .details = &detail,
                                                .detail_count = 1,
                                                .time = pool->peak_time});
    free(message);
    return true;
}

/* The digest may have no room for the finding, and --quiet has no digest, so this prints it. */
static bool judge_kind(struct ms_host *host, const char *kind)
{
    const ms_finding *largest = NULL;
    size_t count = 0;
    const struct ms_results *results = ms_host_final_results(host);
    for (size_t at = 0; at < results->findings.count; at++) {
        const ms_finding *finding = &results->findings.items[at]->finding;
        if (strcmp(finding->kind, kind) != 0 || results->findings.items[at]->intended)
            continue;
        count++;
        largest = largest && largest->bytes >= finding->bytes ? largest : finding;
    }
    if (!largest)
        return false;
    ms_progress_clear();
    ms_error("fail_on matched %s '%s' finding%s: %s", ms_count_text(count).text, kind,
             count > 1 ? "s, the largest" : "", largest->message);
    return true;
}

/* A gate that has matched nothing passes only if the capture is complete and not empty. */
static bool capture_is_usable(struct ms_host *host)
{
    const struct ms_results *results = ms_host_final_results(host);
    if (!results->incomplete && !ms_traced_any_memory(ms_host_core(host))) {
        char *cause =
            ms_format("no memory was traced: %s",
                      ms_notice_find(results, "untraced")
                          ?: "the job used none that the sources and the capture window cover");
        ms_publish(ms_host_core(host), &(ms_event){.kind = MS_LOSS, .text = cause});
        free(cause);
    }
    const char *loss = ms_notice_find(results, "loss");
    if (loss) {
        ms_progress_clear();
        ms_error("fail_on could not check the job: %s", loss);
    }
    return !results->incomplete;
}

/* A plugin's notice about the whole run, under its own name, says that it could judge nothing. */
static const char *reason_not_judged(struct ms_host *host, const char *kind)
{
    const struct ms_results *results = ms_host_final_results(host);
    for (const ms_instance *instance = ms_host_core(host)->next; instance;
         instance = instance->next) {
        const ms_plugin *plugin = instance->stage->plugin;
        if (ms_name_position(plugin->findings, kind) < 0)
            continue;
        for (size_t at = 0; at < results->notices.count; at++) {
            const struct ms_notice_count *notice = &results->notices.items[at];
            if (!notice->process && strcmp(notice->topic->text, plugin->name) == 0)
                return notice->text->text;
        }
    }
    return NULL;
}

static bool judged_all_kinds(struct ms_host *host)
{
    ms_list kinds = ms_host_pipeline(host)->fail_on;
    for (size_t at = 0; at < kinds.count; at++) {
        const char *reason = reason_not_judged(host, kinds.items[at]);
        if (reason) {
            ms_progress_clear();
            ms_error("fail_on could not check '%s': %s", kinds.items[at], reason);
            return false;
        }
    }
    return true;
}

/* A rank's child processes inherit its rank, but they are no workers. */
static bool is_worker(const ms_process *process, const ms_process *first)
{
    if (process->forked || process->steps)
        return !process->forked;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (ms_pool_holds_tensors(pool) || ms_device_is_accelerator(pool->device))
            return true;
    bool own_rank = process->rank >= 0 && process->rank != first->rank;
    bool is_later = false;
    for (const ms_process *parent = first; own_rank && parent; parent = parent->next) {
        is_later |= parent == process;
        /* A forked process joins at its first event, which may come after its child has. */
        if (!is_later || parent->forked)
            own_rank = parent->pid != process->parent_pid || parent->rank != process->rank;
    }
    return own_rank;
}

/* The last program of the process of the job that signalled this one. NULL if it was folded. */
static const ms_process *sender_to(const ms_process *process, uint32_t pid, const ms_process *first)
{
    for (const ms_process *at = first; at; at = at->next)
        if (at->pid == pid && at->host == process->host && at->ending != MS_ENDING_EXEC &&
            (!at->end_time || at->end_time >= process->begin_time))
            return at;
    return NULL;
}

/* As a script stops its server. A sender that failed itself, as `timeout` does, excuses nothing. */
static bool was_stopped_on_purpose(const ms_process *process, const ms_process *first)
{
    int number = process->status - (process->ending == MS_ENDING_EXIT ? SIGNAL_STATUS_BASE : 0);
    if (number != SIGKILL && !ms_is_stop_signal(number) &&
        !ms_state_of(process)->ended_without_exit)
        return false;
    for (int count = 0; count < MAX_SENDERS; count++) {
        uint32_t pid = process->killer_pid ?: ms_state_of(process)->stopper_pid;
        if (!pid)
            return false;
        process = sender_to(process, pid, first);
        if (!process || !ms_process_failed(process))
            return true;
    }
    return false;
}

static bool is_failed_worker(const ms_process *process, const ms_process *first)
{
    return ms_process_failed(process) && is_worker(process, first) &&
           !was_stopped_on_purpose(process, first);
}

bool ms_worker_failed(const ms_process *process, const ms_process *first)
{
    bool killed_by_job = ms_process_was_killed(process) && process->killer_pid;
    return !killed_by_job && is_failed_worker(process, first);
}

char *ms_failed_ending_text(const ms_process *process)
{
    if (process->ending == MS_ENDING_EXIT)
        return ms_format("exited with status %d", process->status);
    if (process->ending == MS_ENDING_SIGNAL)
        return ms_format("was ended by signal %d (%s)", process->status,
                         strsignal(process->status));
    return ms_format("ended without an exit status (it probably crashed or was killed)");
}

/* The launch script has exited by then, so no other status tells of such a failure. */
static bool background_ranks_succeeded(struct ms_host *host)
{
    const ms_process *first = ms_processes(ms_host_core(host));
    const ms_process *program = first;
    for (const ms_process *process = first; process; process = process->next)
        if (program->ending == MS_ENDING_EXEC && process->pid == program->pid)
            program = process;
    for (const ms_process *process = first; process; process = process->next) {
        if (!is_failed_worker(process, first) ||
            ms_state_of(process)->ended_by <= ms_state_of(program)->ended_by)
            continue;
        char *ending = ms_failed_ending_text(process);
        ms_progress_clear();
        ms_error("fail_on could not check the job: %s %s in the background",
                 ms_process_text(process).text, ending);
        free(ending);
        return false;
    }
    return true;
}

/* Returns 0 or an ms_status. */
static int judge_gates(struct ms_host *host)
{
    bool over_budget = false;
    for (const ms_process *process = ms_processes(ms_host_core(host)); process;
         process = process->next)
        for (const ms_pool *pool = process->pools; pool; pool = pool->next)
            over_budget |= judge_peak(host, pool);
    bool fails = over_budget && judge_kind(host, "peak");
    ms_list kinds = ms_host_pipeline(host)->fail_on;
    for (size_t at = 0; at < kinds.count; at++)
        fails |= judge_kind(host, kinds.items[at]);
    if (fails || !ms_pipeline_has_gate(ms_host_pipeline(host)))
        return fails ? MS_STATUS_FINDING : 0;
    bool checked = capture_is_usable(host) &&
                   (!ms_is_live(ms_host_core(host)) || background_ranks_succeeded(host)) &&
                   judged_all_kinds(host);
    return checked ? 0 : MS_STATUS_FAILED;
}

int ms_run_finish(struct ms_host *host)
{
    ms_host_check_shards(host);
    ms_host_finish(host);
    ms_host_save_results(host);
    int gate_status = judge_gates(host);
    ms_host_close_plugins(host);
    ms_report_write(host);
    return ms_host_free(host) ?: gate_status;
}
