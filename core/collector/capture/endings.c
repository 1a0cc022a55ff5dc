/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/collector.h"
#include "capture/procfs.h"

#include <sys/param.h>
#include <sys/wait.h>

/* A process that lives longer after a signal has not been stopped by it. */
#define MAX_SHUTDOWN_TIME (30 * MS_NS_PER_SECOND)
/* A later look at the processes does not show which of them outlived the program. */
#define MAX_DELAY_AT_PROGRAM_END (MS_NS_PER_SECOND / 2)

bool ms_is_gone(pid_t pid, uint64_t start_time)
{
    struct ms_proc_stat stat;
    return !ms_proc_stat(pid, &stat) || stat.zombie || stat.killed || stat.start_time != start_time;
}

void ms_endings_note_ended_by(struct ms_peer *peer, uint64_t time)
{
    if (!peer->has_exit_time)
        peer->ended_by = MIN(peer->ended_by ?: time, time);
}

static bool tells_exit(uint32_t word)
{
    return (word & ~(uint32_t)UINT8_MAX) == MS_REGION_EXITED;
}

static uint64_t exit_time_of(const struct ms_peer *peer)
{
    return ms_scale_time(peer->scale, peer->region->exit_ticks);
}

void ms_endings_read_own_status(struct ms_peer *peer)
{
    uint32_t word = atomic_load(&peer->region->exit_status);
    /* What its parent has learned comes first: a process may be killed while it exits. */
    if (!tells_exit(word) || peer->ending == MS_ENDING_SIGNAL)
        return;
    /* Only once, as the same ticks give a slightly different time in each round. */
    if (!peer->has_exit_time)
        peer->ended_by = exit_time_of(peer);
    peer->has_exit_time = true;
    if (peer->ending == MS_ENDING_UNKNOWN)
        ms_peer_died(peer, W_EXITCODE((uint8_t)word, 0));
}

bool ms_ended_without_exit(const struct ms_peer *peer)
{
    /* In another pid namespace, its execs and the job's signals are not followed. */
    return peer->ending == MS_ENDING_UNKNOWN && peer->shares_pids && !peer->execs &&
           atomic_load(&peer->region->exit_status) == MS_REGION_REPORTS_EXIT;
}

ms_event ms_endings_event(const struct ms_peer *peer)
{
    bool stopped = peer->ended_by < peer->stop_signal.time + MAX_SHUTDOWN_TIME;
    return (ms_event){.kind = MS_PROCESS_END,
                      .flags = ms_ended_without_exit(peer) ? MS_EVENT_NO_EXIT : 0,
                      .process = peer->process,
                      .id = peer->ending,
                      .status = peer->status,
                      .size = peer->ended_by,
                      .stream = stopped ? (uint64_t)peer->stop_signal.sender : 0};
}

void ms_endings_note_stop_signal(struct ms_collector *collector, struct ms_stop_signal signal)
{
    for (size_t at = 0; at < collector->peer_count; at++) {
        struct ms_peer *peer = collector->peers[at];
        pid_t pid = (pid_t)peer->process->pid;
        bool receives = pid == signal.target || peer->group == -signal.target;
        if (receives && pid != signal.sender &&
            !(peer->ignored_signals & MS_SIGNAL_BIT(signal.number)))
            peer->stop_signal = signal;
    }
    struct ms_untraced *untraced = ms_map_get(&collector->untraced.by_pid, (uint64_t)signal.target);
    if (untraced)
        untraced->stopped = true;
    ms_shards_share_stop_signal(collector, signal);
}

bool ms_program_has_just_exited(const struct ms_collector *collector)
{
    const struct ms_peer *program = ms_peer_find(collector, collector->program);
    return program && tells_exit(atomic_load(&program->region->exit_status)) &&
           collector->clock.monotonic.time < exit_time_of(program) + MAX_DELAY_AT_PROGRAM_END;
}

void ms_endings_note_program_end(struct ms_collector *collector)
{
    ms_clock_anchor(&collector->clock);
    if (!ms_program_has_just_exited(collector))
        return;
    struct ms_peer *program = ms_peer_find(collector, collector->program);
    ms_endings_read_own_status(program);
    uint64_t time = program->ended_by ?: exit_time_of(program);
    for (size_t at = 0; at < collector->peer_count; at++) {
        struct ms_peer *peer = collector->peers[at];
        /* Without /proc, it has no start time. */
        if (peer->start_time && ms_is_gone((pid_t)peer->process->pid, peer->start_time))
            ms_endings_note_ended_by(peer, time);
    }
    ms_shards_note_gone(collector, time);
}
