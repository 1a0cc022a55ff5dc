/* SPDX-License-Identifier: Apache-2.0 */
/* Decides which workers of a job have failed, for the digest and for fail_on. */
#include "report/builder.h"
#include "wire/protocol.h"

#include <string.h>

#define MAX_SENDERS 16 /* in a chain of signals, which may be a cycle */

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
    int number = process->status - (process->ending == MS_ENDING_EXIT ? MS_STATUS_SIGNAL_BASE : 0);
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

const ms_process *ms_failed_in_background(const ms_process *first)
{
    const ms_process *program = first;
    for (const ms_process *process = first; process; process = process->next)
        if (program->ending == MS_ENDING_EXEC && process->pid == program->pid)
            program = process;
    for (const ms_process *process = first; process; process = process->next)
        if (is_failed_worker(process, first) &&
            ms_state_of(process)->ended_by > ms_state_of(program)->ended_by)
            return process;
    return NULL;
}
