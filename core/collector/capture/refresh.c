/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/refresh.h"

#include "capture/collector.h"
#include "capture/descriptors.h"
#include "capture/environment.h"
#include "capture/procfs.h"
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The interval is a quarter of the job's age, between these two. */
#define SHORTEST_INTERVAL (2 * MS_NS_PER_SECOND)
#define LONGEST_INTERVAL_SECONDS 15
#define INTERVALS_IN_AGE 4
/* The pause after a report, in multiples of its CPU time: reports take 2% of a core at most. */
#define PAUSE_FACTOR 50
/* The first few failed allocations get a report at once. Later ones wait for that pause. */
#define PROMPT_FAILURE_REPORTS 4
#define TIMEOUT_FACTOR 6 /* times ms_patience_seconds() */
#define MAX_CLIENTS 64

struct clients {
    int connections[MAX_CLIENTS];
    size_t count;
};

struct ms_refresh {
    struct ms_collector *collector;
    struct ms_announced *announced; /* shared with each child */
    struct clients waiting;         /* for the next child */
    struct clients served;          /* by this one */
    pid_t child;
    bool timed_out;
    uint64_t fork_cost;
    uint64_t begin_time;
    uint64_t longest_interval;
    uint64_t timeout;
    uint64_t deadline;
    uint64_t due;
    uint64_t pause_end;
    uint64_t failed_requests;
    unsigned failure_reports;
    bool has_new_failure;
};

static void answer_all(const struct clients *clients, bool agreed, const char *text)
{
    for (size_t at = 0; at < clients->count; at++)
        ms_request_reply(clients->connections[at], NULL, agreed, text);
}

static void close_all(struct clients *clients)
{
    while (clients->count)
        close(clients->connections[--clients->count]);
}

/* ---- In the child ---- */

static void isolate(const struct ms_refresh *refresh, pid_t collector)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != collector)
        _exit(EXIT_FAILURE);
    ms_host_freeze(refresh->collector->host);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* If memory runs out, the kernel ends this process before any of the job's. */
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) {
        (void)!write(score, "1000", strlen("1000"));
        close(score);
    }
}

static _Noreturn void report_and_exit(const struct ms_refresh *refresh, pid_t collector)
{
    struct ms_host *host = refresh->collector->host;
    isolate(refresh, collector);
    ms_refusal fault = ms_shards_merge_running(refresh->collector);
    ms_descriptors_close_channels(refresh->served.connections, refresh->served.count);
    /* An error here does not fail the run, so it is kept out of the job's log. */
    int log = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ms_descriptors_redirect_output(-1);
    bool reports = !fault && !ms_is_shard(refresh->collector);
    fault = fault ?: reports ? ms_report_refresh(host) : ms_host_save_running_results(host);
    char *folder = realpath(ms_host_folder(host)->path, NULL);
    char *path = ms_format("%s/" MS_SUMMARY_NAME, folder ?: ms_host_folder(host)->path);
    answer_all(&refresh->served, !fault, fault ?: path);
    if (reports && refresh->announced && !ms_host_pipeline(host)->quiet &&
        dup2(log, STDERR_FILENO) >= 0)
        ms_report_announce(host, refresh->announced);
    _exit(EXIT_SUCCESS);
}

/* ---- In the collector ---- */

/* While the child lives, each page that the collector changes is copied. */
static bool has_room_for_child(const struct ms_collector *collector)
{
    uint64_t room = UINT64_MAX;
    for (size_t at = 0; at < collector->peer_count; at++)
        if (collector->peers[at]->memory_limit->bytes)
            room = MIN(room, collector->peers[at]->memory_limit->room);
    struct ms_proc_stat own;
    return !ms_proc_stat(getpid(), &own) || own.resident_bytes <= room;
}

static void schedule(struct ms_refresh *refresh, uint64_t now, uint64_t cost)
{
    uint64_t interval = MAX((now - refresh->begin_time) / INTERVALS_IN_AGE, SHORTEST_INTERVAL);
    refresh->pause_end = now + cost * PAUSE_FACTOR;
    refresh->due = MAX(now + MIN(interval, refresh->longest_interval), refresh->pause_end);
}

/* Takes over `cause`. A client that the child has answered ignores a second reply. */
static void end_report(struct ms_refresh *refresh, uint64_t now, uint64_t cost, char *cause)
{
    if (cause)
        answer_all(&refresh->served, false, cause);
    free(cause);
    close_all(&refresh->served);
    refresh->child = 0;
    schedule(refresh, now, cost);
}

static void start_child(struct ms_refresh *refresh, uint64_t now)
{
    refresh->served = refresh->waiting;
    refresh->waiting.count = 0;
    refresh->failure_reports += refresh->has_new_failure;
    refresh->has_new_failure = refresh->timed_out = false;
    refresh->deadline = now + refresh->timeout;
    if (!has_room_for_child(refresh->collector)) {
        end_report(refresh, now, 0,
                   ms_format("the job is too near its memory limit to make a report safely"));
        return;
    }
    pid_t collector = getpid();
    uint64_t before = ms_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    refresh->child = fork();
    if (refresh->child == 0)
        report_and_exit(refresh, collector);
    if (refresh->child < 0)
        end_report(refresh, now, 0, ms_format("cannot start the report: %s", strerror(errno)));
    refresh->fork_cost = ms_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
}

static uint64_t nanoseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * MS_NS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

static void reap_child(struct ms_refresh *refresh, uint64_t now)
{
    int status = 0;
    struct rusage used = {0};
    if (wait4(refresh->child, &status, WNOHANG, &used) == 0) {
        if (now >= refresh->deadline && !refresh->timed_out)
            refresh->timed_out = kill(refresh->child, SIGKILL) == 0;
        return;
    }
    end_report(refresh, now,
               refresh->fork_cost + nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime),
               refresh->timed_out ? ms_format("the report took too long; the capture goes on")
               : status           ? ms_format("the report crashed; the capture goes on")
                                  : NULL);
}

static void note_failed_requests(struct ms_refresh *refresh)
{
    const struct ms_collector *collector = refresh->collector;
    uint64_t count = 0;
    for (size_t at = 0; at < collector->peer_count; at++)
        count += collector->peers[at]->process->failed_requests;
    bool has_more = count > refresh->failed_requests;
    if (has_more && ms_is_shard(collector))
        ms_shard_send_news(&(struct ms_shard_news){.type = MS_NEWS_FAILED_REQUEST});
    refresh->has_new_failure |= has_more;
    refresh->failed_requests = count;
}

void ms_refresh_note_failed_request(struct ms_refresh *refresh)
{
    refresh->has_new_failure = true;
}

static bool is_due(const struct ms_refresh *refresh, uint64_t now)
{
    bool for_failure =
        refresh->has_new_failure &&
        (refresh->failure_reports < PROMPT_FAILURE_REPORTS || now >= refresh->pause_end);
    return !ms_is_shard(refresh->collector) && (for_failure || now >= refresh->due);
}

void ms_refresh_poll(struct ms_refresh *refresh)
{
    uint64_t now = refresh->collector->clock.monotonic.ticks;
    note_failed_requests(refresh);
    if (refresh->child)
        reap_child(refresh, now);
    if (!refresh->child && (refresh->waiting.count || is_due(refresh, now)))
        start_child(refresh, now);
}

void ms_refresh_request(struct ms_refresh *refresh, int connection)
{
    int copy = refresh->waiting.count < MAX_CLIENTS ? fcntl(connection, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy >= 0)
        refresh->waiting.connections[refresh->waiting.count++] = copy;
    else
        ms_request_reply(connection, NULL, false, "too many are waiting for a report");
}

struct ms_refresh *ms_refresh_new(struct ms_collector *collector)
{
    struct ms_refresh *refresh = ms_alloc(1, sizeof *refresh);
    *refresh = (struct ms_refresh){
        .collector = collector,
        .announced = ms_shared_map(sizeof *refresh->announced, -1),
        .begin_time = ms_clock_ns(CLOCK_MONOTONIC),
        .longest_interval =
            ms_seconds_from_environment("MEMSCOPE_REFRESH", LONGEST_INTERVAL_SECONDS) *
            MS_NS_PER_SECOND,
        .timeout = ms_patience_seconds() * MS_NS_PER_SECOND * TIMEOUT_FACTOR,
    };
    schedule(refresh, refresh->begin_time, 0);
    return refresh;
}

void ms_refresh_free(struct ms_refresh *refresh)
{
    if (refresh->child) {
        kill(refresh->child, SIGKILL);
        waitpid(refresh->child, NULL, 0);
    }
    ms_folder_remove_drafts(ms_host_folder(refresh->collector->host));
    close_all(&refresh->served);
    close_all(&refresh->waiting);
    if (refresh->announced)
        munmap(refresh->announced, sizeof *refresh->announced);
    free(refresh);
}
