/* SPDX-License-Identifier: Apache-2.0 */
/* The first collector's side of its shards: starts them, talks to them, and takes their results. */
#include "capture/contact.h"
#include "capture/descriptors.h"
#include "capture/shard_set.h"
#include "capture/watchdog.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

/* A rank whose host work never pauses takes about a tenth of a collector. */
#define RANKS_FOR_ONE_COLLECTOR 8
#define MAX_PRINTED_BYTES 16384 /* at once */
#define DESCRIPTOR_SHARE 4      /* the shards may take one in so many of those that can be open */

uint64_t ms_collectors_wanted(const struct ms_pipeline *pipeline, uint64_t ranks)
{
    if (pipeline->jobs)
        return pipeline->jobs;
    uint64_t cores = ms_core_count();
    return ranks <= RANKS_FOR_ONE_COLLECTOR || cores <= ranks ? 1 : MIN(ranks, cores - ranks);
}

static struct shard *add_shard(struct ms_shards *shards, int channel, struct ms_session *session)
{
    struct shard *shard = ms_alloc(1, sizeof *shard);
    *shard = (struct shard){(unsigned)shards->all.count, channel, session};
    return *MS_ARRAY_PUSH(shards->all) = shard;
}

/* A send that times out is repeated, with a heartbeat. */
static bool open_channel(int ends[2])
{
    struct timeval tick = {.tv_usec = MS_WATCHDOG_TICK_MS * 1000L};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &tick, sizeof tick);
    return true;
}

struct ms_shards *ms_shards_new(const struct ms_collector_setup *setup)
{
    const struct ms_pipeline *pipeline = setup->pipeline;
    int ends[2];
    if (pipeline->shard || !pipeline->output ||
        ms_collectors_wanted(pipeline, RANKS_FOR_ONE_COLLECTOR + 1) == 1 || !open_channel(ends))
        return NULL;
    ms_clock_epoch_offset(); /* the shards inherit it, so their times compare exactly */
    pid_t supervisor = fork();
    if (supervisor == 0) {
        close(ends[0]);
        ms_supervise_shards(*setup, ends[1]);
    }
    close(ends[1]);
    struct ms_shards *shards = ms_alloc(1, sizeof *shards);
    *shards = (struct ms_shards){supervisor, ends[0], .may_start_more = supervisor > 0};
    add_shard(shards, -1, NULL);
    return shards;
}

/* ---- Talking to them ---- */

int ms_shards_fd(const struct ms_collector *collector)
{
    return collector->shards ? collector->shards->socket : -1;
}

struct delivery {
    struct ms_collector *collector;
    union {
        struct ms_shard_news news;
        char text[MAX_PRINTED_BYTES];
    } message;
};

static void take_news(void *context)
{
    const struct delivery *delivery = context;
    const struct ms_shard_news *news = &delivery->message.news;
    struct ms_collector *collector = delivery->collector;
    if (news->type == MS_NEWS_END) {
        ms_untraced_add_evidence(&collector->untraced, &news->untraced);
    } else if (news->type == MS_NEWS_KILL) {
        ms_peers_note_kill(collector, news->target, news->killer);
        ms_shards_note_kill(collector, news->target, news->killer);
    } else if (news->type == MS_NEWS_STOP_SIGNAL) {
        ms_endings_note_stop_signal(collector, news->signal);
    } else if (news->type == MS_NEWS_UNTRACED || news->type == MS_NEWS_RANK_OR_DEVICE) {
        ms_background_take_news(&collector->background, news);
    } else if (collector->refresh) {
        ms_refresh_note_failed_request(collector->refresh);
    }
}

bool ms_shards_read(struct ms_collector *collector)
{
    struct delivery delivery;
    delivery.collector = collector;
    char *text = delivery.message.text;
    struct pollfd socket = {collector->shards->socket, POLLIN};
    /* What was sent before the hang-up is read below. */
    bool hung_up = poll(&socket, 1, 0) > 0 && socket.revents & POLLHUP;
    for (ssize_t size; (size = recv(socket.fd, text, MAX_PRINTED_BYTES, MSG_DONTWAIT)) > 0;)
        if (size != sizeof delivery.message.news || *text)
            (void)!write(STDERR_FILENO, text, (size_t)size);
        else
            while (!ms_host_guard(collector->host, take_news, &delivery))
                continue;
    return !hung_up;
}

/* The shard supervisor ends a shard that hangs, so no wait for one lasts for ever. */
static void keep_waiting(struct ms_collector *collector)
{
    ms_heartbeat_tick(ms_host_heartbeat(collector->host));
    if (!ms_host_final_results(collector->host)->frozen)
        ms_shards_read(collector);
}

static bool send_to(struct ms_collector *collector, struct shard *shard, struct iovec bytes,
                    int connection)
{
    while (shard->channel >= 0 &&
           !ms_descriptors_send(shard->channel, bytes, (int[]){connection, -1})) {
        if (errno == ETOOMANYREFS)
            return false;
        if (errno != EAGAIN && errno != EINTR) {
            close(shard->channel);
            shard->channel = -1;
        }
        keep_waiting(collector);
    }
    return shard->channel >= 0;
}

bool ms_shards_tell(struct ms_collector *collector, struct shard *shard,
                    struct ms_shard_message message, int connection)
{
    return send_to(collector, shard, (struct iovec){&message, sizeof message}, connection);
}

static void tell_all(struct ms_collector *collector, struct ms_shard_message message)
{
    for (size_t at = 1; collector->shards && at < collector->shards->all.count; at++)
        ms_shards_tell(collector, collector->shards->all.items[at], message, -1);
}

void ms_shards_share_stop_signal(struct ms_collector *collector, struct ms_stop_signal signal)
{
    tell_all(collector, (struct ms_shard_message){MS_SHARD_STOP_SIGNAL, .signal = signal});
}

void ms_shards_share_program_end(struct ms_collector *collector)
{
    uint64_t time = collector->background.program_end_time;
    if (time)
        tell_all(collector, (struct ms_shard_message){MS_SHARD_PROGRAM_ENDED, .time = time});
}

/* False if the shard has ended. */
static bool await_byte(struct ms_collector *collector, int channel)
{
    while (poll(&(struct pollfd){channel, POLLIN}, 1, MS_WATCHDOG_TICK_MS) <= 0)
        keep_waiting(collector);
    return recv(channel, &(char){0}, 1, 0) == 1;
}

void ms_shards_catch_up(struct ms_collector *collector)
{
    tell_all(collector, (struct ms_shard_message){MS_SHARD_CATCH_UP});
    for (size_t at = 1; collector->shards && at < collector->shards->all.count; at++) {
        int channel = collector->shards->all.items[at]->channel;
        if (channel >= 0 && await_byte(collector, channel))
            ms_shards_read(collector);
    }
}

void ms_shards_copy_control_word(struct ms_collector *collector)
{
    for (size_t at = 1; collector->shards && at < collector->shards->all.count; at++)
        atomic_store(&collector->shards->all.items[at]->session->control,
                     atomic_load(&collector->session->control));
}

void ms_shards_share_request(struct ms_collector *collector, const char *request)
{
    struct ms_shards *shards = collector->shards;
    if (!shards)
        return;
    size_t size = sizeof(struct ms_shard_message) + strlen(request) + 1;
    struct ms_shard_message *message = ms_alloc(1, size);
    message->type = MS_SHARD_REQUEST;
    stpcpy((char *)(message + 1), request);
    for (size_t at = 1; at < shards->all.count; at++)
        send_to(collector, shards->all.items[at], (struct iovec){message, size}, -1);
    free(message);
    shards->may_start_more = false; /* a later one would miss the request */
}

/* ---- Starting them ---- */

static void announce_count(struct ms_collector *collector)
{
    size_t count = collector->shards->all.count;
    ms_host_set_collector_count(collector->host, (uint32_t)count);
    tell_all(collector, (struct ms_shard_message){MS_SHARD_COUNT, .value = (int)count});
}

static struct shard *start_shard(struct ms_collector *collector)
{
    struct ms_shards *shards = collector->shards;
    int ends[2], session_fd;
    if (!open_channel(ends))
        return NULL;
    struct ms_shard_start start = {(unsigned)shards->all.count};
    snprintf(start.run_folder, sizeof start.run_folder, "%s",
             ms_host_folder(collector->host)->path);
    struct ms_session *session = ms_shared_create("memscope-session", sizeof *session, &session_fd);
    bool asked =
        session && ms_descriptors_send(shards->socket, (struct iovec){&start, sizeof start},
                                       (int[]){ends[1], session_fd});
    close(ends[1]);
    if (session)
        close(session_fd);
    if (asked && await_byte(collector, ends[0]))
        return add_shard(shards, ends[0], session);
    close(ends[0]);
    if (session)
        munmap(session, sizeof *session);
    return NULL;
}

void ms_shards_add(struct ms_collector *collector)
{
    struct ms_shards *shards = collector->shards;
    if (!shards->may_start_more ||
        shards->all.count >= (size_t)sysconf(_SC_OPEN_MAX) / DESCRIPTOR_SHARE)
        return;
    const ms_instance *plugin = ms_host_unshardable_plugin(collector->host);
    struct shard *shard = plugin ? NULL : start_shard(collector);
    shards->may_start_more = shard;
    if (plugin && ms_host_pipeline(collector->host)->jobs)
        ms_notice(collector->core, NULL, "jobs",
                  "-j started no more collectors, as the plugin %s needs the events of all ranks",
                  plugin->stage->name);
    if (!shard)
        return;
    ms_shards_copy_control_word(collector);
    announce_count(collector);
    ms_shards_share_program_end(collector);
    ms_host_note_shard(collector->host, shard->number, ms_clock_anchor(&collector->clock));
}

/* ---- Their results ---- */

/* Returns the connection on which the answer will come, or -1. */
static int ask_for_results(struct ms_collector *collector, struct shard *shard)
{
    int ends[2];
    if (!open_channel(ends))
        return -1;
    ms_contact_send(ends[0], MS_REPORT_REQUEST);
    ms_shards_tell(collector, shard, (struct ms_shard_message){MS_SHARD_CONNECTION}, ends[1]);
    close(ends[1]);
    return ends[0];
}

ms_refusal ms_shards_merge_running(struct ms_collector *collector)
{
    const struct ms_shards *shards = collector->shards;
    if (!shards || shards->all.count == 1)
        return NULL;
    int *connections = ms_alloc(shards->all.count, sizeof *connections);
    for (size_t at = 1; at < shards->all.count; at++)
        connections[at] = ask_for_results(collector, shards->all.items[at]);
    MS_ARRAY(unsigned) answered = {0};
    ms_refusal refusal = NULL;
    for (unsigned at = 1; at < shards->all.count && !refusal; at++) {
        char *text = NULL;
        enum ms_answer answer = ms_contact_receive(connections[at], &text);
        if (answer == MS_AGREED)
            *MS_ARRAY_PUSH(answered) = at;
        if (answer == MS_REFUSED)
            refusal = text;
        else
            free(text);
    }
    if (!refusal) {
        ms_host_merge_shards(collector->host, answered.items, answered.count, false);
        ms_host_check_shards(collector->host);
    }
    free(answered.items);
    free(connections);
    return refusal;
}

/* Returns whether all went well. One that is stuck in the kernel may keep the socket open. */
static bool await_shards(struct ms_collector *collector)
{
    struct ms_shards *shards = collector->shards;
    int status = 0;
    bool exited = false;
    while (!(exited && WIFEXITED(status)) && ms_shards_read(collector)) {
        ms_heartbeat_tick(ms_host_heartbeat(collector->host));
        poll(&(struct pollfd){shards->socket, POLLIN}, 1, MS_WATCHDOG_TICK_MS);
        exited = exited || waitpid(shards->supervisor, &status, WNOHANG) > 0;
    }
    if (!exited && shards->supervisor > 0)
        waitpid(shards->supervisor, &status, 0);
    ms_shards_read(collector);
    return !WIFEXITED(status) || !WEXITSTATUS(status);
}

void ms_shards_end(struct ms_collector *collector)
{
    struct ms_shards *shards = collector->shards;
    if (!shards)
        return;
    for (size_t at = 1; at < shards->all.count; at++)
        shutdown(shards->all.items[at]->channel, SHUT_WR);
    shutdown(shards->socket, SHUT_WR);
    shards->one_failed = !await_shards(collector);
}

void ms_shards_merge_ended(struct ms_collector *collector)
{
    const struct ms_shards *shards = collector->shards;
    if (!shards || shards->all.count == 1)
        return;
    size_t count = shards->all.count - 1;
    unsigned *numbers = ms_alloc(count, sizeof *numbers);
    for (unsigned at = 0; at < count; at++)
        numbers[at] = at + 1;
    ms_host_save_results(collector->host);
    ms_host_merge_shards(collector->host, numbers, count, shards->one_failed);
    free(numbers);
}

void ms_shards_free(struct ms_shards *shards)
{
    if (!shards)
        return;
    for (size_t at = 0; at < shards->all.count; at++) {
        struct shard *shard = shards->all.items[at];
        if (shard->channel >= 0)
            close(shard->channel);
        if (shard->session)
            munmap(shard->session, sizeof *shard->session);
        free(shard);
    }
    close(shards->socket);
    free(shards->all.items);
    ms_map_free(&shards->by_rank, NULL);
    ms_map_free(&shards->members, free);
    free(shards);
}
