/* SPDX-License-Identifier: Apache-2.0 */
/* The traced processes, from joining to their end. */
#include "capture/collector.h"
#include "capture/procfs.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>

struct ms_peer *ms_peer_find(const struct ms_collector *collector, pid_t pid)
{
    for (size_t at = collector->peer_count; at--;)
        if (collector->peers[at]->process->pid == (uint32_t)pid)
            return collector->peers[at];
    return NULL;
}

struct ms_settings ms_peers_inherited_settings(const struct ms_collector *collector, pid_t pid)
{
    struct ms_proc_stat stat;
    for (int generation = 0; collector->peer_count && generation < MS_MAX_ANCESTORS; generation++) {
        const struct ms_peer *peer = ms_peer_find(collector, pid);
        if (peer)
            return *ms_process_settings(peer->process);
        if (!ms_proc_stat(pid, &stat))
            break;
        pid = stat.parent;
    }
    return collector->outer_settings;
}

static bool is_valid(const struct ms_settings *settings)
{
    return settings->device_count <= MS_MAX_DEVICE_FILTERS &&
           settings->step_count <= MS_MAX_STEP_RANGES;
}

static void publish_with_limit(const struct ms_peer *peer, ms_event event)
{
    ms_instance *core = peer->collector->core;
    event.process = peer->process;
    event.id = peer->memory_limit->bytes;
    event.free_bytes = peer->memory_limit->room;
    event.category = peer->memory_limit->of_container ? ms_intern(core, MS_CONTAINER) : NULL;
    ms_publish(core, &event);
}

static void check_for_oom_kill(struct ms_peer *peer)
{
    const struct ms_collector *collector = peer->collector;
    bool by_sigkill = peer->ending == MS_ENDING_SIGNAL && peer->status == SIGKILL;
    if (!(by_sigkill || ms_ended_without_exit(peer)) || peer->process->killer_pid ||
        !ms_limit_claim_kill(peer->memory_limit, collector->clock.monotonic.ticks))
        return;
    ms_peer_died(peer, W_EXITCODE(0, SIGKILL));
    publish_with_limit(
        peer, (ms_event){.kind = MS_SYSTEM, .name = ms_intern(collector->core, MS_OOM_KILLED)});
}

static void end_peer(struct ms_peer *peer)
{
    struct ms_collector *collector = peer->collector;
    ms_untraced_note_peer_end(collector, peer->process);
    check_for_oom_kill(peer);
    ms_event end = ms_endings_event(peer);
    ms_publish(collector->core, &end);
    size_t at = 0;
    while (collector->peers[at] != peer)
        at++;
    memmove(collector->peers + at, collector->peers + at + 1,
            (--collector->peer_count - at) * sizeof(void *));
    ms_symbols_view_free(peer->symbols);
    atomic_store(&peer->region->ended, MS_REGION_ENDED);
    munmap(peer->region, ms_region_size(&peer->layout));
    free(peer->pending.items);
    free(peer->ready);
    free(peer->readers);
    free(peer);
}

void ms_peers_note_join(struct ms_collector *collector, pid_t pid, const struct ms_request *hello,
                        const struct ms_proc_stat *stat)
{
    struct ms_peer *before = ms_peer_find(collector, pid);
    if (before) {
        if (!before->dead && before->start_time == stat->start_time)
            before->ending = MS_ENDING_EXEC;
        else
            ms_endings_read_own_status(before);
        end_peer(before);
    }
    if (!hello->forked)
        ms_untraced_joined(collector, pid, stat->parent);
}

struct ms_peer *ms_peer_add(struct ms_collector *collector, pid_t pid,
                            const struct ms_request *hello, struct ms_region *region,
                            struct ms_layout layout)
{
    ms_instance *core = collector->core;
    struct ms_settings settings = hello->forked && is_valid(&hello->settings)
                                      ? hello->settings
                                      : ms_peers_inherited_settings(collector, pid);
    struct ms_proc_stat stat = {0};
    ms_proc_stat(pid, &stat);
    ms_peers_note_join(collector, pid, hello, &stat);

    struct utsname machine;
    uname(&machine);
    char *command = ms_proc_command(pid, !settings.full_command_line);
    ms_process facts = {.host = ms_intern(core, machine.nodename),
                        .command = ms_bounded_command(core, &collector->names, command),
                        .pid = (uint32_t)pid,
                        .parent_pid = (uint32_t)stat.parent,
                        .rank = hello->rank,
                        .forked = hello->forked};
    free(command);

    bool use_counter = collector->clock.counter_usable && hello->counter == MS_OWN_COUNTER;
    struct ms_peer *peer = ms_alloc(1, sizeof *peer);
    *peer = (struct ms_peer){
        .collector = collector,
        .process = ms_process_begin_with(collector->host, &facts, &settings),
        .memory_limit = ms_limit_of(&collector->memory_limits, "/proc", (uint32_t)pid),
        .region = region,
        .layout = layout,
        .scale = use_counter ? &collector->clock.counter : &collector->clock.monotonic,
        .ready = ms_alloc(MS_RINGS, sizeof *peer->ready),
        .readers = ms_alloc(MS_RINGS, sizeof *peer->readers),
        .start_time = stat.start_time,
        .group = stat.group,
        .ignored_signals = stat.ignored_signals,
        .shares_pids = hello->pid == (uint32_t)pid,
    };
    peer->symbols = ms_symbols_view_new(collector->symbols, peer->process);
    collector->peers = ms_grow(collector->peers, &collector->peer_capacity,
                               collector->peer_count + 1, sizeof(void *));
    return collector->peers[collector->peer_count++] = peer;
}

void ms_peer_check_probes(struct ms_peer *peer, ms_list probes)
{
    /* A script may replace LD_PRELOAD, and keep or load only some of memscope's libraries. */
    size_t size;
    char *maps = ms_proc_read((pid_t)peer->process->pid, "maps", &size);
    char *missing = NULL;
    for (size_t at = 0; size && at < probes.count; at++) {
        const char *name = basename(probes.items[at]);
        if (memmem(maps, size, name, strlen(name)))
            continue;
        char *real = realpath(probes.items[at], NULL); /* the name may be that of a link */
        if (real && !memmem(maps, size, real, strlen(real)))
            ms_append(&missing, ", ", "%s", name);
        free(real);
    }
    if (missing) {
        char *cause = ms_format("joined without the probes %s, as LD_PRELOAD was changed", missing);
        ms_untraced_add(peer->collector, peer->process, cause);
        free(cause);
    }
    free(missing);
    free(maps);
}

void ms_peer_died(struct ms_peer *peer, int wait_status)
{
    peer->dead = true;
    peer->ending = WIFSIGNALED(wait_status) ? MS_ENDING_SIGNAL : MS_ENDING_EXIT;
    peer->status = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void ms_peers_note_exit(struct ms_collector *collector, pid_t pid, int wait_status)
{
    /* Linux gives no way to see a filter that was installed without libc, or to read one. */
    if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGSYS)
        ms_notice(collector->core, NULL, "seccomp",
                  "a process died of SIGSYS. If that happens only under memscope, its seccomp "
                  "filter forbids a system call of the probes: start that program with "
                  "`env -u LD_PRELOAD`");
    struct ms_peer *peer = ms_peer_find(collector, pid);
    if (peer)
        ms_peer_died(peer, wait_status);
}

void ms_peers_note_reaped(struct ms_collector *collector, pid_t pid, pid_t parent, int wait_status,
                          uint64_t time)
{
    struct ms_peer *peer = ms_peer_find(collector, pid);
    if (peer) {
        peer->reaped = true;
        ms_endings_note_ended_by(peer, time);
    }
    ms_peers_note_exit(collector, pid, wait_status);
    ms_untraced_ended(collector, pid, parent, WIFSIGNALED(wait_status));
}

void ms_peers_note_kill(struct ms_collector *collector, pid_t pid, pid_t killer)
{
    const struct ms_peer *peer = ms_peer_find(collector, pid);
    if (peer && !peer->process->killer_pid)
        ms_publish(collector->core,
                   &(ms_event){.kind = MS_SYSTEM,
                               .process = peer->process,
                               .id = (uint64_t)killer,
                               .name = ms_intern(collector->core, MS_KILLED_BY_JOB)});
}

static void report_loss(const struct ms_peer *peer, uint64_t events, const char *cause)
{
    ms_publish(
        peer->collector->core,
        &(ms_event){.kind = MS_LOSS, .process = peer->process, .size = events, .text = cause});
}

void ms_peer_report_damage(struct ms_peer *peer)
{
    if (!peer->damaged)
        report_loss(peer, 0, "the program wrote over memscope's buffers, and events were lost");
    peer->damaged = true;
}

static void take_sample(struct ms_peer *peer, const struct ms_proc_stat *stat)
{
    peer->group = stat->group;
    peer->ignored_signals = stat->ignored_signals;
    if (stat->resident_bytes && stat->resident_bytes != peer->process->resident_bytes)
        publish_with_limit(peer, (ms_event){.kind = MS_RESIDENT, .size = stat->resident_bytes});
}

void ms_peers_sample(struct ms_collector *collector)
{
    for (size_t at = 0; at < collector->peer_count; at++) {
        struct ms_peer *peer = collector->peers[at];
        pid_t pid = (pid_t)peer->process->pid;
        struct ms_proc_stat stat;
        if (peer->dead)
            continue;
        ms_limit_update(peer->memory_limit, collector->clock.monotonic.ticks);
        if (!ms_proc_stat(pid, &stat)) /* /proc may be hidden, or not mounted */
            peer->dead = pid != collector->program && kill(pid, 0) != 0;
        else if (stat.start_time != peer->start_time)
            peer->dead = true;
        else if (stat.zombie)
            ms_peer_died(peer, stat.exit_status);
        else
            take_sample(peer, &stat);
    }
}

static void report_losses(struct ms_peer *peer)
{
    if (peer->damaged)
        return;
    uint32_t lost = atomic_load(&peer->region->lost);
    if (lost > peer->lost) {
        report_loss(peer, lost - peer->lost, "a thread found no free buffer for its events");
        peer->lost = lost;
    }
    if (!peer->gave_up && atomic_load(&peer->region->gave_up)) {
        report_loss(peer, 0, "memscope stopped responding, so the program continued untraced");
        peer->gave_up = true;
    }
    if (!peer->had_unjoined_children && atomic_load(&peer->region->unjoined_children)) {
        ms_notice(peer->collector->core, peer->process, "untraced",
                  "a child that '%s' forked was not traced: it was at its limit of open files, "
                  "under a seccomp filter, or had changed its user or network namespace",
                  peer->process->command->text);
        peer->had_unjoined_children = true;
    }
}

void ms_peers_after_round(struct ms_collector *collector, bool all)
{
    if (!all && ms_program_has_just_exited(collector))
        return;
    for (size_t at = 0; at < collector->peer_count;) {
        struct ms_peer *peer = collector->peers[at];
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): end_peer() takes its peer off the list */
        report_losses(peer);
        ms_bound_new_stacks(peer);
        if (peer->dead) {
            ms_endings_note_ended_by(peer, collector->clock.monotonic.time);
            ms_endings_read_own_status(peer);
        } else if (all) {
            peer->ending = MS_ENDING_RUNNING;
            ms_notice(collector->core, peer->process, "outlived",
                      "'%s' outlived the program, and was not traced to its end",
                      peer->process->command->text);
        }
        if (all || (peer->drained && !ms_shard_awaits_ending(peer)))
            end_peer(peer);
        else
            at++;
    }
}
