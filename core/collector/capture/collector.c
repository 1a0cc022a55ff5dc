/* SPDX-License-Identifier: Apache-2.0 */
/* The collector's loop. */
#include "capture/collector.h"
#include "capture/contact.h"
#include "capture/descriptors.h"
#include "capture/environment.h"
#include "capture/signals.h"
#include "report/report.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAMPLE_INTERVAL (250 * MS_NS_PER_MS)
#define FIRST_SAMPLE_DELAY (SAMPLE_INTERVAL / 8)
#define FLUSH_INTERVAL (500 * MS_NS_PER_MS)
/* With fewer records in a round, sleep: reading close behind a writer slows it down. */
#define BUSY_ROUND 1024
#define ACCEPTS_PER_ROUND 32
#define SHORT_SLEEP_MS 4
#define LONG_SLEEP_MS 128
/* After the program's end, memscope checks this often whether the rest of the job has ended. */
#define END_CHECK_INTERVAL (25 * MS_NS_PER_MS)
#define LOG_NAME "memscope.log"

enum { SUPERVISOR, WAKEUP, SHARDS, LISTENER, FIRST_CONNECTION };

struct loop {
    struct ms_collector *collector;
    MS_ARRAY(struct pollfd) polled;
    /* More connections wait in the queue, so that slow senders do not use up the descriptors. */
    size_t most_polled;
    struct ms_program_update program; /* the latest */
    bool end_noted;
    bool stop_waiting;
    bool outlived; /* the job goes on after the program, and the user has been told */
    bool finished;
    uint64_t end_check_due;
    uint64_t sample_due;
    uint64_t flush_due;
};

static void watch(struct loop *loop, int fd)
{
    *MS_ARRAY_PUSH(loop->polled) = (struct pollfd){.fd = fd, .events = POLLIN};
}

static void read_update(struct loop *loop)
{
    struct ms_program_update update;
    bool received =
        recv(loop->polled.items[SUPERVISOR].fd, &update, sizeof update, 0) == sizeof update;
    if (received && update.type != MS_STOP_WAITING)
        loop->program = update;
    else if (loop->program.type != MS_PROGRAM_ENDED) /* a killed supervisor kills the program */
        loop->program = (struct ms_program_update){MS_PROGRAM_ENDED, loop->program.pid,
                                                   W_EXITCODE(0, SIGKILL), MS_AFTER_FINISH};
    else if (loop->outlived && loop->program.after == MS_AFTER_DETACH)
        loop->polled.items[SUPERVISOR].fd =
            -1; /* poll() skips it; the watchdog waits for its close */
    else
        loop->stop_waiting = true;
}

static bool has_room_for_connection(const struct loop *loop)
{
    return loop->polled.count < loop->most_polled;
}

static void accept_connections(struct loop *loop)
{
    for (int count = 0; count < ACCEPTS_PER_ROUND && has_room_for_connection(loop); count++) {
        int listener = loop->polled.items[LISTENER].fd;
        int fd = ms_is_shard(loop->collector)
                     ? ms_shard_accept(loop->collector, listener, &loop->finished)
                     : ms_request_accept(loop->collector, listener);
        if (fd < 0)
            break;
        watch(loop, fd);
    }
}

static void wait_for_work(struct loop *loop, int timeout_ms)
{
    struct ms_session *session = loop->collector->session;
    loop->polled.items[LISTENER].events = has_room_for_connection(loop) ? POLLIN : 0;
    if (timeout_ms)
        atomic_store(&session->asleep, 1);
    poll(loop->polled.items, loop->polled.count, timeout_ms);
    if (timeout_ms)
        atomic_store(&session->asleep, 0);

    struct signalfd_siginfo info;
    if (loop->polled.items[WAKEUP].revents)
        (void)!read(loop->polled.items[WAKEUP].fd, &info, sizeof info);
    if (loop->polled.items[SUPERVISOR].revents)
        read_update(loop);
    if (loop->polled.items[SHARDS].revents && !ms_shards_read(loop->collector))
        loop->polled.items[SHARDS].fd = -1;
    if (loop->polled.items[LISTENER].revents)
        accept_connections(loop);
}

/* A round has run since these requests came, so all that their senders did before is known. */
static void serve_requests(struct loop *loop)
{
    for (size_t at = loop->polled.count; at-- > FIRST_CONNECTION;) {
        if (!loop->polled.items[at].revents)
            continue;
        ms_request_serve(loop->collector, loop->polled.items[at].fd);
        close(loop->polled.items[at].fd);
        loop->polled.items[at] = loop->polled.items[--loop->polled.count];
    }
}

static void do_periodic_work(struct loop *loop)
{
    struct ms_collector *collector = loop->collector;
    uint64_t now = collector->clock.monotonic.ticks;
    ms_heartbeat_tick(ms_host_heartbeat(collector->host));
    if (now >= loop->sample_due) {
        loop->sample_due = now + SAMPLE_INTERVAL;
        atomic_fetch_add(&collector->session->heartbeat, 1);
        ms_peers_sample(collector);
        ms_background_sample(collector);
        ms_shards_forget_ended(collector);
    }
    if (now >= loop->flush_due) {
        loop->flush_due = now + FLUSH_INTERVAL;
        ms_host_flush(collector->host);
    }
}

static void note_program_end(struct loop *loop)
{
    struct ms_collector *collector = loop->collector;
    ms_peers_note_exit(collector, loop->program.pid, loop->program.status);
    ms_endings_note_program_end(collector);
    ms_background_program_ended(&collector->background, loop->program.status != 0);
    ms_shards_share_program_end(collector);
    collector->program = 0;
    ms_untraced_ended(collector, loop->program.pid, 0, false);
}

/* A caller that reads memscope's messages from a pipe waits until nobody holds that pipe. */
static void detach(struct loop *loop)
{
    ms_instance *core = loop->collector->core;
    char *path = NULL;
    int log = ms_host_folder(core->host)->path ? ms_output_create(core, LOG_NAME, &path) : -1;
    ms_error("the capture goes on in process %d, as the program left processes running; the "
             "outputs are finished when they end%s%s",
             getpid(), log >= 0 ? ", and the digest goes to " : "", log >= 0 ? path : "");
    free(path);
    ms_descriptors_redirect_output(log);
    send(loop->polled.items[SUPERVISOR].fd, "", 1, MSG_NOSIGNAL);
}

static void follow_background(struct loop *loop)
{
    struct ms_collector *collector = loop->collector;
    const struct ms_pipeline *pipeline = ms_host_pipeline(collector->host);
    if (!loop->end_noted) {
        loop->end_noted = true;
        note_program_end(loop);
    }
    uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
    loop->finished = loop->program.after == MS_AFTER_FINISH;
    if (loop->finished || (now < loop->end_check_due && !loop->stop_waiting))
        return;
    loop->end_check_due = now + (loop->outlived ? SAMPLE_INTERVAL : END_CHECK_INTERVAL);
    enum ms_background_state state = ms_background_judge(collector);
    if (state == MS_BACKGROUND_IDLE) {
        ms_background_search(collector);
        state = ms_background_judge(collector);
    }
    loop->finished = state == MS_BACKGROUND_IDLE || loop->stop_waiting;
    if (loop->stop_waiting && state != MS_BACKGROUND_IDLE && ms_pipeline_has_gate(pipeline))
        ms_publish(collector->core,
                   &(ms_event){.kind = MS_LOSS,
                               .text = "memscope was interrupted while the job still ran"});
    if (loop->finished || loop->outlived || state != MS_BACKGROUND_RUNNING)
        return;
    loop->outlived = true;
    if (loop->program.after == MS_AFTER_DETACH)
        detach(loop);
    else if (!pipeline->quiet)
        ms_error("the program has ended; memscope waits for the processes that it left running");
}

static void follow_background_in_shard(struct loop *loop)
{
    uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
    if (now < loop->end_check_due && !loop->finished)
        return;
    loop->end_check_due = now + SAMPLE_INTERVAL;
    ms_background_refresh(loop->collector);
}

/* The sleep doubles while no records come. It stays short while the job's end is awaited. */
static int next_timeout_ms(const struct loop *loop, int last_ms, size_t records)
{
    if (records >= BUSY_ROUND)
        return 0;
    if (records || !last_ms || (loop->end_noted && !loop->outlived))
        return SHORT_SLEEP_MS;
    return MIN(last_ms * 2, LONG_SLEEP_MS);
}

static void follow_program(void *context)
{
    struct loop *loop = context;
    uint64_t start = loop->collector->clock.monotonic.ticks;
    loop->sample_due = start + FIRST_SAMPLE_DELAY;
    loop->flush_due = start + FLUSH_INTERVAL;
    for (int timeout_ms = SHORT_SLEEP_MS; !loop->finished;) {
        wait_for_work(loop, timeout_ms);
        size_t records = ms_merge_round(loop->collector);
        ms_peers_after_round(loop->collector, false);
        serve_requests(loop);
        do_periodic_work(loop);
        ms_refresh_poll(loop->collector->refresh);
        if (loop->program.type == MS_PROGRAM_ENDED)
            follow_background(loop);
        else if (loop->collector->background.program_end_time)
            follow_background_in_shard(loop);
        timeout_ms = next_timeout_ms(loop, timeout_ms, records);
    }
}

static void end_capture(void *context)
{
    struct loop *loop = context;
    struct ms_collector *collector = loop->collector;
    ms_peers_sample(collector);
    ms_merge_round(collector);
    atomic_store(&collector->session->closed, 1);
    ms_peers_after_round(collector, true);
    ms_untraced_finish(collector);
}

static void announce_readiness(const struct ms_host *host, int supervisor)
{
    ms_list variables = ms_host_environment(host);
    for (size_t at = 0; at < variables.count; at++)
        send(supervisor, variables.items[at], strlen(variables.items[at]) + 1, MSG_NOSIGNAL);
    send(supervisor, "", 1, MSG_NOSIGNAL);
}

/* False if it never started. */
static bool await_program(struct loop *loop, const struct ms_collector_setup *setup)
{
    struct ms_collector *collector = loop->collector;
    announce_readiness(collector->host, setup->supervisor);
    read_update(loop);
    if (loop->program.type != MS_PROGRAM_STARTED)
        return false;
    collector->program = loop->program.pid;
    ms_host_point_latest(collector->host);
    ms_host_heartbeat(collector->host)->program_runs = true;
    ms_host_read(collector->host);
    ms_untraced_expect(collector, collector->program, 0, setup->program, false);
    return true;
}

static bool begin_shard(struct ms_collector *collector, int channel)
{
    ms_host_heartbeat(collector->host)->program_runs = true;
    ms_host_note_shard(collector->host, ms_host_pipeline(collector->host)->shard, 0);
    return send(channel, "", 1, MSG_NOSIGNAL) == 1;
}

/* False if the program never started. */
static bool run_capture(struct ms_collector *collector, const struct ms_collector_setup *setup,
                        struct ms_contact contact)
{
    struct loop loop = {.collector = collector,
                        .most_polled = FIRST_CONNECTION + (size_t)sysconf(_SC_OPEN_MAX) / 2};
    watch(&loop, setup->supervisor);
    watch(&loop, ms_signal_fd(MS_WAKEUP_SIGNAL));
    watch(&loop, ms_shards_fd(collector));
    watch(&loop, setup->listener);
    ms_background_init(&collector->background, setup->socket_name, setup->job_session);
    bool started = ms_is_shard(collector) ? begin_shard(collector, setup->listener)
                                          : await_program(&loop, setup);
    if (started) {
        collector->refresh = ms_refresh_new(collector);
        while (!ms_host_guard(collector->host, follow_program, &loop))
            continue;
        ms_contact_stop_answering(contact);
        ms_refresh_free(collector->refresh);
        collector->refresh = NULL;
        ms_host_heartbeat(collector->host)->program_runs = false;
        /* Those that come too late to join need not wait for the outputs. */
        for (size_t at = LISTENER; at < loop.polled.count; at++)
            close(loop.polled.items[at].fd);
        while (!ms_host_guard(collector->host, end_capture, &loop))
            continue;
    }
    free(loop.polled.items);
    return started;
}

struct ms_collector *ms_collector_new(struct ms_host *host, ms_list probes)
{
    struct ms_collector *collector =
        ms_checked(aligned_alloc(_Alignof(struct ms_collector), sizeof *collector));
    *collector = (struct ms_collector){host, ms_host_core(host), ms_host_backlog(host)};
    collector->probes = probes;
    collector->outer_settings = ms_host_pipeline(host)->settings;
    collector->symbols = ms_symbols_new(collector->core, probes);
    ms_clock_start(&collector->clock);
    return collector;
}

void ms_collector_free(struct ms_collector *collector)
{
    ms_background_free(&collector->background);
    ms_shards_free(collector->shards);
    ms_symbols_free(collector->symbols);
    ms_map_free(&collector->allocators, NULL);
    ms_map_free(&collector->labels, NULL);
    ms_bounded_names_free(&collector->names);
    ms_map_free(&collector->sources, NULL);
    free(collector->peers);
    ms_limits_free(collector->memory_limits);
    free(collector->peer_heap);
    free(collector);
}

static void judge_untraced(void *collector)
{
    ms_untraced_judge(collector);
}

int ms_collect(const struct ms_collector_setup *setup)
{
    struct ms_shards *shards = ms_shards_new(setup);
    struct ms_host *host = ms_host_open(setup->pipeline, (ms_list){0}, true, setup->heartbeat);
    if (!host) {
        ms_shards_free(shards);
        return MS_STATUS_FAILED;
    }
    ms_list probes = ms_probe_paths(setup->pipeline);
    struct ms_collector *collector = ms_collector_new(host, probes);
    collector->shards = shards;
    collector->session = setup->session;
    collector->session->of_shard = setup->pipeline->shard;
    collector->session->outer_filters = (uint32_t)ms_seccomp_filter_count();
    collector->session_fd = setup->session_fd;

    bool is_shard = ms_is_shard(collector);
    struct ms_contact contact =
        is_shard ? MS_NO_CONTACT : ms_contact_publish(ms_host_folder(host), setup->socket_name);
    ms_holders_use(collector);
    bool started = run_capture(collector, setup, contact);
    ms_holders_use(NULL);
    if (is_shard) {
        ms_shard_send_news(
            &(struct ms_shard_news){.type = MS_NEWS_END, .untraced = collector->untraced.evidence});
    } else {
        ms_shards_end(collector);
        ms_host_guard(host, judge_untraced, collector);
        ms_shards_merge_ended(collector);
    }

    ms_collector_free(collector);
    ms_probe_paths_free(probes);
    int status = !started   ? MS_STATUS_FAILED
                 : is_shard ? ms_host_end_shard(host)
                            : ms_run_finish(host);
    if (!started)
        ms_host_abandon(host);
    ms_contact_remove(contact);
    return status;
}
