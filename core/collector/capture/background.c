/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A launch script leaves its ranks running, and any job may leave a daemon. Both are traced until
 * they have done no work for some time. That time is long for a process that looks like a rank,
 * which may wait minutes for other hosts, and short for one that looks like a daemon.
 */
#include "capture/collector.h"
#include "capture/environment.h"
#include "capture/procfs.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define SECOND MS_NS_PER_SECOND
#define SAMPLE_INTERVAL (SECOND / 2)
#define START_UP_TIME SECOND    /* a daemon, too, works for a moment as it starts */
#define HELPER_EXIT_TIME SECOND /* helpers end this soon after the program */
#define JOIN_TIME (3 * SECOND)  /* from an exec; libraries may load from a slow disk */
#define KILLED_EXIT_TIME (3 * SECOND)
#define KILL_SPREAD_TIME (SECOND / 5) /* the processes of a job are killed one after another */
#define BUSY_CPU_PERCENT 10
#define STARVED_CPU_PERCENT 2 /* counts as busy in a process that waits for a core */
#define LARGE_PROCESS_BYTES (UINT64_C(64) << 20)

#define IDLE_LIMIT_OF_DAEMON (3 * SECOND)
#define IDLE_LIMIT_OF_SCRIPT (10 * SECOND) /* it polls, or waits for a child */
#define IDLE_LIMIT_OF_RANK_IN_OWN_SESSION (30 * SECOND)
#define IDLE_LIMIT_OF_RANK (600 * SECOND)

struct activity {
    pid_t pid;
    struct ms_proc_stat stat;
    uint64_t own_cpu;  /* in nanoseconds */
    uint64_t progress; /* changes with traced work */
    uint64_t sample_time;
    uint64_t work_time;
    uint64_t wake_time;     /* when it last ran at all */
    uint64_t untraced_time; /* when it started a program that has not joined; or 0 */
    bool has_rank_or_device;
    bool has_child;
    /* What the shards have last told of it. */
    uint64_t untraced_time_in_shard;
    bool has_rank_or_device_in_shard;
};

static uint64_t time_now(void)
{
    return ms_clock_ns(CLOCK_BOOTTIME);
}

void ms_background_init(struct ms_background *background, const char *socket_name, pid_t session)
{
    *background = (struct ms_background){
        .marker = ms_format(MS_SOCKET_VARIABLE "=%s", socket_name),
        .session = session,
        .given_idle_limit = ms_seconds_from_environment("MEMSCOPE_IDLE", 0) * SECOND,
    };
    struct ms_proc_stat own = {0};
    ms_proc_stat(getpid(), &own);
    background->begin_time = own.start_time;
}

void ms_background_free(struct ms_background *background)
{
    ms_map_free(&background->processes, free);
    free(background->marker);
}

void ms_background_program_ended(struct ms_background *background, bool failed)
{
    background->program_end_time = time_now();
    background->program_failed = failed;
}

static uint64_t own_cpu_of(pid_t pid)
{
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
}

/* An idle daemon allocates and frees on the heap too, so there only a new peak counts. */
static uint64_t progress_of(const ms_process *process)
{
    uint64_t progress = process->step;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        progress += ms_is_job_pool(pool) ? pool->allocations : pool->peak_bytes;
    return progress;
}

void ms_background_track(struct ms_background *background, pid_t pid)
{
    struct ms_proc_stat stat;
    if (ms_map_get(&background->processes, (uint64_t)pid) || !ms_proc_stat(pid, &stat) ||
        stat.zombie)
        return;
    /* Starting a process does not count as work, or a loop around `sleep` would never be idle. */
    uint64_t latest = background->program_end_time
                          ? MAX(background->program_end_time, background->work_time)
                          : UINT64_MAX;
    struct activity *activity = ms_alloc(1, sizeof *activity);
    *activity = (struct activity){.pid = pid,
                                  .stat = stat,
                                  .own_cpu = own_cpu_of(pid),
                                  .sample_time = time_now(),
                                  .work_time = MIN(stat.start_time, latest),
                                  .wake_time = stat.start_time};
    /* An older process has not been sampled yet, so it may be working now. */
    if (activity->sample_time - stat.start_time > START_UP_TIME && stat.cpu_time)
        activity->work_time = MIN(activity->sample_time, latest);
    ms_map_put(&background->processes, (uint64_t)pid, activity);
}

static void update(struct ms_collector *collector, struct activity *activity,
                   const struct ms_proc_stat *stat, uint64_t now)
{
    const struct ms_peer *peer = ms_peer_find(collector, activity->pid);
    uint64_t progress = peer ? progress_of(peer->process) : 0;
    uint64_t own_cpu = own_cpu_of(activity->pid);
    uint64_t one_percent = (now - activity->sample_time) / 100;
    bool starved =
        stat->state == 'R' && own_cpu - activity->own_cpu >= STARVED_CPU_PERCENT * one_percent;
    bool blocked = stat->state == activity->stat.state && (stat->state == 'D' || starved);
    bool busy =
        blocked || stat->cpu_time - activity->stat.cpu_time >= BUSY_CPU_PERCENT * one_percent;
    bool progressed = progress != activity->progress && now - stat->start_time > START_UP_TIME;
    if ((busy || progressed) && !activity->untraced_time)
        collector->background.work_time = activity->work_time = now;
    activity->work_time = MAX(activity->work_time, ms_shards_work_time(collector, activity->pid));
    atomic_store(&collector->session->work_time, collector->background.work_time);
    activity->stat = *stat;
    activity->own_cpu = own_cpu;
    activity->progress = progress;
    activity->sample_time = now;
}

/* The first collector decides when the job has ended, so a shard tells it of each change. */
static void update_untraced_time(const struct ms_collector *collector, struct activity *activity)
{
    const struct ms_untraced *entry =
        ms_map_get(&collector->untraced.by_pid, (uint64_t)activity->pid);
    uint64_t time = entry ? entry->begin_time : activity->untraced_time_in_shard;
    if (time != activity->untraced_time && ms_is_shard(collector))
        ms_shard_send_news(&(struct ms_shard_news){
            .type = MS_NEWS_UNTRACED, .target = activity->pid, .untraced_time = time});
    activity->untraced_time = time;
}

/* Likewise. */
static void update_rank_or_device(const struct ms_collector *collector, struct activity *activity)
{
    const struct ms_peer *peer = ms_peer_find(collector, activity->pid);
    bool has = peer ? peer->process->rank >= 0 || ms_has_job_pool(peer->process)
                    : activity->has_rank_or_device_in_shard;
    if (has != activity->has_rank_or_device && ms_is_shard(collector))
        ms_shard_send_news(&(struct ms_shard_news){
            .type = MS_NEWS_RANK_OR_DEVICE, .target = activity->pid, .has_rank_or_device = has});
    activity->has_rank_or_device = has;
}

void ms_background_take_news(struct ms_background *background, const struct ms_shard_news *news)
{
    ms_background_track(background, news->target);
    struct activity *activity = ms_map_get(&background->processes, (uint64_t)news->target);
    if (activity && news->type == MS_NEWS_UNTRACED)
        activity->untraced_time_in_shard = news->untraced_time;
    else if (activity)
        activity->has_rank_or_device_in_shard = news->has_rank_or_device;
}

void ms_background_refresh(struct ms_collector *collector)
{
    ms_map *processes = &collector->background.processes;
    for (size_t at = 0; at < collector->peer_count; at++)
        ms_background_track(&collector->background, (pid_t)collector->peers[at]->process->pid);
    size_t cursor = 0;
    for (const struct ms_untraced *next;
         (next = ms_map_next(&collector->untraced.by_pid, &cursor));)
        ms_background_track(&collector->background, next->pid);
    ms_map alive = {0};
    cursor = 0;
    for (struct activity *activity; (activity = ms_map_next(processes, &cursor));) {
        struct ms_proc_stat stat;
        if (!ms_proc_stat(activity->pid, &stat) || stat.zombie ||
            stat.start_time != activity->stat.start_time) {
            if (collector->background.program_end_time)
                ms_untraced_ended(collector, activity->pid, activity->stat.parent, false);
            free(activity);
            continue;
        }
        uint64_t now = time_now();
        update_untraced_time(collector, activity);
        update_rank_or_device(collector, activity);
        /* At once, or a script would look idle between the end of a child and its next command. */
        if (stat.state == 'R' || own_cpu_of(activity->pid) != activity->own_cpu)
            activity->wake_time = now;
        if (now - activity->sample_time >= SAMPLE_INTERVAL)
            update(collector, activity, &stat, now);
        activity->stat.parent = stat.parent;
        activity->stat.ignored_signals = stat.ignored_signals;
        activity->stat.killed = stat.killed;
        activity->has_child = false;
        ms_map_put(&alive, (uint64_t)activity->pid, activity);
    }
    ms_map_free(processes, NULL);
    *processes = alive;
    cursor = 0;
    for (const struct activity *child; (child = ms_map_next(processes, &cursor));) {
        struct activity *parent = ms_map_get(processes, (uint64_t)child->stat.parent);
        if (parent)
            parent->has_child = true;
    }
    collector->background.sample_time = time_now();
}

void ms_background_sample(struct ms_collector *collector)
{
    if (time_now() - collector->background.sample_time >= SAMPLE_INTERVAL)
        ms_background_refresh(collector);
}

/* A large server has thousands of them, and this is far cheaper than reading their state. */
static bool is_kernel_thread(const struct ms_background *background, pid_t pid)
{
    /* A session that began outside the container has the number 0 as well. */
    return background->session && getsid(pid) == 0;
}

void ms_background_search(struct ms_collector *collector)
{
    struct ms_background *background = &collector->background;
    DIR *listing = opendir("/proc");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct ms_proc_stat stat;
        if (pid <= 0 || is_kernel_thread(background, pid) || !ms_proc_stat(pid, &stat) ||
            stat.start_time < background->begin_time)
            continue;
        size_t size;
        char *variables = ms_proc_read(pid, "environ", &size);
        if (size && memmem(variables, size, background->marker, strlen(background->marker)))
            ms_background_track(background, pid);
        free(variables);
    }
    if (listing)
        closedir(listing);
    /* A process in the middle of exec shows no environment, but it has announced the exec. */
    ms_merge_round(collector);
    ms_shards_catch_up(collector);
}

static uint64_t idle_limit(const struct ms_background *background, const struct activity *activity,
                           uint64_t now)
{
    if (background->given_idle_limit)
        return background->given_idle_limit;
    if (activity->untraced_time && now - activity->untraced_time >= JOIN_TIME)
        return IDLE_LIMIT_OF_DAEMON;
    if (activity->stat.session != background->session)
        return activity->has_rank_or_device ? IDLE_LIMIT_OF_RANK_IN_OWN_SESSION
                                            : IDLE_LIMIT_OF_DAEMON;
    if (activity->has_rank_or_device || activity->stat.resident_bytes >= LARGE_PROCESS_BYTES)
        return IDLE_LIMIT_OF_RANK;
    bool wakes = now - activity->wake_time < IDLE_LIMIT_OF_DAEMON;
    return wakes || activity->has_child ? IDLE_LIMIT_OF_SCRIPT : IDLE_LIMIT_OF_DAEMON;
}

static enum ms_background_state judge(const struct ms_background *background,
                                      const struct activity *activity, uint64_t now)
{
    const struct ms_proc_stat *stat = &activity->stat;
    if (stat->killed && now - background->program_end_time < KILLED_EXIT_TIME)
        return MS_BACKGROUND_UNKNOWN;
    /* The workers that a crashed program leaves must not delay the report of the crash. */
    bool forked_worker = stat->forked && stat->resident_bytes >= LARGE_PROCESS_BYTES;
    bool may_yet_run_nohup = !forked_worker && now - stat->start_time < START_UP_TIME;
    bool may_yet_be_killed = now - background->program_end_time < KILL_SPREAD_TIME;
    /* As after nohup, or after & in a script. */
    bool in_background = stat->ignored_signals & (MS_SIGNAL_BIT(SIGHUP) | MS_SIGNAL_BIT(SIGINT));
    if (background->program_failed && (!in_background || forked_worker))
        return may_yet_run_nohup || may_yet_be_killed ? MS_BACKGROUND_UNKNOWN : MS_BACKGROUND_IDLE;
    uint64_t limit = idle_limit(background, activity, now);
    if (now - activity->work_time >= limit)
        return MS_BACKGROUND_IDLE;
    uint64_t settled = MAX(stat->start_time + START_UP_TIME, background->program_end_time);
    bool in_session = stat->session == background->session;
    bool runs = limit > IDLE_LIMIT_OF_SCRIPT || activity->work_time > settled ||
                (in_session && (activity->has_child || activity->wake_time > settled));
    runs = runs && !activity->untraced_time;
    return runs && now - background->program_end_time >= HELPER_EXIT_TIME ? MS_BACKGROUND_RUNNING
                                                                          : MS_BACKGROUND_UNKNOWN;
}

enum ms_background_state ms_background_judge(struct ms_collector *collector)
{
    ms_background_refresh(collector);
    const struct ms_background *background = &collector->background;
    enum ms_background_state state = MS_BACKGROUND_IDLE;
    uint64_t now = time_now();
    size_t cursor = 0;
    for (const struct activity *next; (next = ms_map_next(&background->processes, &cursor));) {
        enum ms_background_state own = judge(background, next, now);
        state = MAX(state, own);
    }
    return state;
}
