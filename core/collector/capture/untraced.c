/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Jobs run static helpers such as ldconfig, and those must not fail a gate. But if a launcher was
 * traced and the job was not, the gate has checked nothing.
 */
#include "capture/collector.h"
#include "capture/procfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MAX_UNANNOUNCED 4096
#define SHELL_PEAK_BYTES (1 << 20)              /* a shell holds less than this */
#define LAUNCHER_EXIT_TIME (250 * MS_NS_PER_MS) /* a launcher ends this soon after its job */

bool ms_is_job_pool(const ms_pool *pool)
{
    return pool->device != MS_CPU || pool->allocator->level != MS_LEVEL_SYSTEM;
}

bool ms_has_job_pool(const ms_process *process)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        if (ms_is_job_pool(pool))
            return true;
    return false;
}

/* The Python package runs it for its offline checks, and keeps it out of the capture. */
static bool is_memscope(const char *program)
{
    struct stat own, other;
    return stat("/proc/self/exe", &own) == 0 && stat(program, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

static void free_entry(void *item)
{
    struct ms_untraced *entry = item;
    if (entry)
        free(entry->message);
    free(entry);
}

static void report(struct ms_collector *collector, struct ms_untraced *entry, ms_process *process)
{
    if (!entry || entry->reported)
        return;
    entry->reported = true;
    ms_notice(collector->core, process, "untraced", "%s", entry->message);
}

/* Takes over `message`. */
static struct ms_untraced *add_entry(struct ms_collector *collector, pid_t pid, char *message)
{
    struct ms_untraced *earlier = ms_map_remove(&collector->untraced.by_pid, (uint64_t)pid);
    struct ms_untraced *entry = ms_alloc(1, sizeof *entry);
    *entry = (struct ms_untraced){pid, message, ms_clock_ns(CLOCK_BOOTTIME)};
    ms_map_put(&collector->untraced.by_pid, (uint64_t)pid, entry);
    report(collector, earlier, NULL);
    free_entry(earlier);
    return entry;
}

void ms_untraced_expect(struct ms_collector *collector, pid_t pid, pid_t parent,
                        const char *program, bool sandboxed)
{
    if (is_memscope(program))
        return;
    const char *cause = sandboxed ? "its seccomp filter forbids a system call that memscope needs"
                                  : "it is static, setuid or sandboxed, or lost LD_PRELOAD or the "
                                    "rest of memscope's environment";
    add_entry(collector, pid, ms_format("'%s' was not traced: %s", program, cause))->parent =
        parent;
}

void ms_untraced_expect_spawned(struct ms_collector *collector, pid_t pid, pid_t parent,
                                const char *program, bool sandboxed)
{
    /* The child may join before its parent has announced it. */
    ms_map *unannounced = collector->untraced.unannounced;
    if (!ms_map_remove(&unannounced[0], (uint64_t)pid) &&
        !ms_map_remove(&unannounced[1], (uint64_t)pid))
        ms_untraced_expect(collector, pid, parent, program, sandboxed);
}

void ms_untraced_forget(struct ms_collector *collector, pid_t pid)
{
    free_entry(ms_map_remove(&collector->untraced.by_pid, (uint64_t)pid));
}

/* Children of system() and popen() are never announced, so the older half is dropped. */
static void add_unannounced(struct ms_untraced_set *set, pid_t pid)
{
    if (set->unannounced[0].count == MAX_UNANNOUNCED) {
        ms_map_free(&set->unannounced[1], NULL);
        set->unannounced[1] = set->unannounced[0];
        set->unannounced[0] = (ms_map){0};
    }
    ms_map_put(&set->unannounced[0], (uint64_t)pid, set);
}

void ms_untraced_joined(struct ms_collector *collector, pid_t pid, pid_t parent)
{
    struct ms_untraced_set *set = &collector->untraced;
    struct ms_untraced *entry = ms_map_remove(&set->by_pid, (uint64_t)pid);
    if (!entry)
        add_unannounced(set, pid);
    free_entry(entry);
    /* A static launcher, such as `uv run`, passes the environment on to the job. */
    struct ms_proc_stat stat;
    for (int generation = 0; set->by_pid.count && generation < MS_MAX_ANCESTORS; generation++) {
        struct ms_untraced *ancestor = ms_map_get(&set->by_pid, (uint64_t)parent);
        if (ancestor && !ancestor->reported)
            ancestor->launcher = true;
        if (!ms_proc_stat(parent, &stat))
            break;
        parent = stat.parent;
    }
}

void ms_untraced_add(struct ms_collector *collector, ms_process *process, const char *cause)
{
    char *message = ms_format("'%s' %s", process->command->text, cause);
    report(collector, add_entry(collector, (pid_t)process->pid, message), process);
}

static bool is_in_traced_job(const struct ms_collector *collector, pid_t pid)
{
    for (int generation = 0; generation < MS_MAX_ANCESTORS; generation++) {
        const struct ms_peer *peer = ms_peer_find(collector, pid);
        if (!peer)
            break;
        if (ms_has_job_pool(peer->process))
            return true;
        pid = (pid_t)peer->process->parent_pid;
    }
    return false;
}

void ms_untraced_note_peer_end(struct ms_collector *collector, const ms_process *ending)
{
    struct ms_untraced_set *set = &collector->untraced;
    set->evidence.saw_job_pool |= ms_has_job_pool(ending);
    for (const ms_pool *pool = ending->pools; pool; pool = pool->next)
        set->evidence.largest_peak = MAX(set->evidence.largest_peak, pool->peak_bytes);
    size_t cursor = 0;
    for (struct ms_untraced *entry; (entry = ms_map_next(&set->by_pid, &cursor));)
        if (entry->parent == (pid_t)ending->pid)
            entry->outlived_job |= is_in_traced_job(collector, entry->parent);
}

void ms_untraced_add_evidence(struct ms_untraced_set *set, const struct ms_untraced_evidence *more)
{
    struct ms_untraced_evidence *all = &set->evidence;
    if (more->longest_duration > all->longest_duration) {
        memcpy(all->longest, more->longest, sizeof all->longest);
        all->longest_duration = more->longest_duration;
    }
    if (*more->last && more->last_end_time >= all->last_end_time) {
        memcpy(all->last, more->last, sizeof all->last);
        all->last_end_time = more->last_end_time;
    }
    all->saw_job_pool |= more->saw_job_pool;
    all->largest_peak = MAX(all->largest_peak, more->largest_peak);
}

static void note_end(struct ms_collector *collector, const struct ms_untraced *entry, bool killed)
{
    uint64_t now = ms_clock_ns(CLOCK_BOOTTIME);
    /* A monitor runs as long as the job, but is killed or left behind. */
    struct ms_untraced_evidence end = {.longest_duration = killed ? 0 : now - entry->begin_time,
                                       .last_end_time = now};
    snprintf(end.last, sizeof end.last, "%s", entry->message);
    memcpy(end.longest, end.last, sizeof end.longest);
    ms_untraced_add_evidence(&collector->untraced, &end);
}

void ms_untraced_ended(struct ms_collector *collector, pid_t pid, pid_t parent, bool killed)
{
    struct ms_untraced *entry = ms_map_remove(&collector->untraced.by_pid, (uint64_t)pid);
    if (!entry)
        return;
    bool started_by_job = entry->outlived_job || is_in_traced_job(collector, parent) ||
                          (!entry->reported && is_in_traced_job(collector, pid));
    if (!entry->launcher && !started_by_job)
        note_end(collector, entry, killed || entry->stopped);
    report(collector, entry, NULL);
    free_entry(entry);
}

static bool saw_only_shells(const struct ms_untraced_set *set)
{
    return !set->evidence.saw_job_pool && set->evidence.largest_peak < SHELL_PEAK_BYTES;
}

void ms_untraced_finish(struct ms_collector *collector)
{
    struct ms_untraced_set *set = &collector->untraced;
    size_t cursor = 0;
    for (struct ms_untraced *entry; (entry = ms_map_next(&set->by_pid, &cursor));) {
        bool launched_last =
            entry->begin_time + LAUNCHER_EXIT_TIME >= collector->background.program_end_time;
        if ((saw_only_shells(set) || launched_last) && !entry->launcher)
            note_end(collector, entry, true);
        report(collector, entry, NULL);
    }
    ms_map_free(&set->by_pid, free_entry);
    ms_map_free(&set->unannounced[0], NULL);
    ms_map_free(&set->unannounced[1], NULL);
    set->finish_time = ms_clock_ns(CLOCK_BOOTTIME);
}

/* The message of an untraced process that seems to be the job, or "". */
static const char *untraced_job(const struct ms_collector *collector)
{
    const struct ms_untraced_set *set = &collector->untraced;
    const struct ms_untraced_evidence *seen = &set->evidence;
    if (seen->longest_duration * 2 >= set->finish_time - collector->background.begin_time)
        return seen->longest;
    bool saw_only_launchers =
        !seen->saw_job_pool && set->finish_time < seen->last_end_time + LAUNCHER_EXIT_TIME;
    return saw_only_shells(set) || saw_only_launchers ? seen->last : "";
}

void ms_untraced_judge(struct ms_collector *collector)
{
    const char *job = untraced_job(collector);
    if (*job && ms_pipeline_has_gate(ms_host_pipeline(collector->host)))
        ms_publish(collector->core, &(ms_event){.kind = MS_LOSS, .text = job});
}
