/* SPDX-License-Identifier: Apache-2.0 */
/* The collector's loop. */
#include "capture/collector.h"
#include "capture/environment.h"
#include "report/report.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAMPLE_INTERVAL (250 * MS_NS_PER_MS)
#define FLUSH_INTERVAL (500 * MS_NS_PER_MS)
/* With fewer records in a round, sleep: reading close behind a writer slows it down. */
#define BUSY_ROUND 1024
/* The rest wait in the backlog, so that a crowd leaves the collector descriptors to serve it. */
#define ACCEPTS_PER_ROUND 32
#define SHORT_SLEEP_MS 4
#define LONG_SLEEP_MS 128

enum { SUPERVISOR, DOORBELL, LISTENER, FIRST_CONNECTION };

struct loop {
    struct ms_collector *collector;
    struct pollfd *polled;
    size_t polled_count;
    size_t polled_capacity;
    struct ms_news news; /* the latest */
    uint64_t sample_due;
    uint64_t flush_due;
};

static void watch(struct loop *loop, int fd)
{
    loop->polled =
        ms_grow(loop->polled, &loop->polled_capacity, loop->polled_count + 1, sizeof *loop->polled);
    loop->polled[loop->polled_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static void hear_news(struct loop *loop)
{
    struct ms_news news;
    if (recv(loop->polled[SUPERVISOR].fd, &news, sizeof news, 0) == sizeof news)
        loop->news = news;
    else /* The supervisor was killed, which kills the program. */
        loop->news = (struct ms_news){MS_NEWS_ENDED, loop->news.pid, W_EXITCODE(0, SIGKILL)};
}

static void wait_for_work(struct loop *loop, int timeout_ms)
{
    struct ms_session *session = loop->collector->session;
    if (timeout_ms)
        atomic_store(&session->asleep, 1);
    poll(loop->polled, loop->polled_count, timeout_ms);
    if (timeout_ms)
        atomic_store(&session->asleep, 0);

    struct signalfd_siginfo ring;
    if (loop->polled[DOORBELL].revents && read(loop->polled[DOORBELL].fd, &ring, sizeof ring) < 0)
        loop->polled[DOORBELL].revents = 0;
    if (loop->polled[SUPERVISOR].revents)
        hear_news(loop);
    for (int count = 0; loop->polled[LISTENER].revents && count < ACCEPTS_PER_ROUND; count++) {
        int fd = ms_request_accept(loop->collector, loop->polled[LISTENER].fd);
        if (fd < 0)
            break;
        watch(loop, fd);
    }
}

/* A round has run since these requests came, so all that their senders did before is known. */
static void serve_requests(struct loop *loop)
{
    for (size_t at = loop->polled_count; at-- > FIRST_CONNECTION;) {
        if (!loop->polled[at].revents)
            continue;
        ms_request_serve(loop->collector, loop->polled[at].fd);
        close(loop->polled[at].fd);
        loop->polled[at] = loop->polled[--loop->polled_count];
    }
}

static void do_chores(struct loop *loop)
{
    struct ms_collector *collector = loop->collector;
    uint64_t now = collector->clock.monotonic.ticks;
    ms_vitals_beat(ms_host_vitals(collector->host));
    if (now >= loop->sample_due) {
        loop->sample_due = now + SAMPLE_INTERVAL;
        atomic_fetch_add(&collector->session->heartbeat, 1);
        ms_peers_sample(collector);
    }
    if (now >= loop->flush_due) {
        loop->flush_due = now + FLUSH_INTERVAL;
        ms_host_flush(collector->host);
    }
}

static void follow_program(void *context)
{
    struct loop *loop = context;
    uint64_t start = loop->collector->clock.monotonic.ticks;
    loop->sample_due = start + SAMPLE_INTERVAL / 8;
    loop->flush_due = start + FLUSH_INTERVAL;
    for (int timeout_ms = SHORT_SLEEP_MS; loop->news.type == MS_NEWS_STARTED;) {
        wait_for_work(loop, timeout_ms);
        size_t records = ms_merge_round(loop->collector);
        ms_peers_settle(loop->collector, false);
        serve_requests(loop);
        do_chores(loop);
        timeout_ms = records >= BUSY_ROUND        ? 0
                     : records || !timeout_ms     ? SHORT_SLEEP_MS
                     : timeout_ms < LONG_SLEEP_MS ? timeout_ms * 2
                                                  : LONG_SLEEP_MS;
    }
}

static void end_capture(void *context)
{
    struct loop *loop = context;
    struct ms_collector *collector = loop->collector;
    struct ms_peer *root = ms_peer_find(collector, loop->news.pid);
    if (root)
        ms_peer_died(root, loop->news.status);
    ms_peers_sample(collector);
    ms_merge_round(collector);
    atomic_store(&collector->session->closed, 1);
    ms_peers_settle(collector, true);
    ms_expect_no_more(collector);
}

static int open_doorbell(void)
{
    sigset_t doorbell;
    sigemptyset(&doorbell);
    sigaddset(&doorbell, MS_DOORBELL);
    return signalfd(-1, &doorbell, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void announce_readiness(const struct ms_host *host, int supervisor)
{
    ms_list variables = ms_host_environment(host);
    for (size_t at = 0; at < variables.count; at++)
        send(supervisor, variables.items[at], strlen(variables.items[at]) + 1, MSG_NOSIGNAL);
    send(supervisor, "", 1, MSG_NOSIGNAL);
}

/* False if the program never started. */
static bool run_capture(struct ms_collector *collector, const struct ms_charge *charge)
{
    struct loop loop = {.collector = collector};
    watch(&loop, charge->supervisor);
    watch(&loop, open_doorbell());
    watch(&loop, charge->listener);
    announce_readiness(collector->host, charge->supervisor);
    hear_news(&loop);
    bool started = loop.news.type == MS_NEWS_STARTED;
    if (started) {
        ms_host_vitals(collector->host)->program_runs = true;
        collector->program = loop.news.pid;
        ms_host_point_latest(collector->host);
        ms_host_read(collector->host);
        ms_expect(collector, loop.news.pid, charge->program);
        while (!ms_host_guard(collector->host, follow_program, &loop))
            continue;
        ms_host_vitals(collector->host)->program_runs = false;
        /* Those that come too late to join need not wait for the outputs. */
        for (size_t at = LISTENER; at < loop.polled_count; at++)
            close(loop.polled[at].fd);
        while (!ms_host_guard(collector->host, end_capture, &loop))
            continue;
    }
    free(loop.polled);
    return started;
}

struct ms_collector *ms_collector_new(struct ms_host *host, ms_list probes)
{
    struct ms_collector *collector = ms_checked(aligned_alloc(64, sizeof *collector));
    *collector = (struct ms_collector){host, ms_host_core(host), ms_host_backlog(host)};
    collector->symbols = ms_symbols_new(collector->core, probes);
    ms_clock_start(&collector->clock);
    return collector;
}

void ms_collector_free(struct ms_collector *collector)
{
    ms_symbols_free(collector->symbols);
    ms_map_free(&collector->allocators, NULL);
    ms_map_free(&collector->labels, NULL);
    ms_map_free(&collector->sources, NULL);
    free(collector->peers);
    free(collector->turns);
    free(collector);
}

int ms_collect(const struct ms_charge *charge)
{
    struct ms_host *host = ms_host_open(charge->pipeline, (ms_list){0}, true, charge->vitals);
    if (!host)
        return MS_STATUS_FAILED;
    ms_list probes = ms_probe_paths(charge->pipeline);
    struct ms_collector *collector = ms_collector_new(host, probes);
    collector->session = charge->session;
    collector->session_fd = charge->session_fd;

    bool started = run_capture(collector, charge);

    ms_collector_free(collector);
    ms_probe_paths_free(probes);
    if (started)
        return ms_run_finish(host);
    ms_host_abandon(host);
    return MS_STATUS_FAILED;
}
