/* SPDX-License-Identifier: Apache-2.0 */
/* A shard's end of its channel to the first collector. */
#include "capture/collector.h"
#include "capture/descriptors.h"
#include "control/control.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* The first collector may be asleep or busy, and its launcher may be slow to wait for a rank. */
#define MAX_WAIT_FOR_ENDING (2 * MS_NS_PER_SECOND)

struct receipt {
    struct ms_collector *collector;
    int channel;
    struct {
        struct ms_shard_message header;
        char text[MS_MAX_REQUEST + 1];
    } message;
};

static void note_gone(struct ms_collector *collector, pid_t pid, uint64_t time)
{
    struct ms_peer *peer = ms_peer_find(collector, pid);
    if (peer)
        ms_endings_note_ended_by(peer, time);
}

static void act_on_message(void *context)
{
    const struct receipt *receipt = context;
    const struct ms_shard_message *message = &receipt->message.header;
    struct ms_collector *collector = receipt->collector;
    switch (message->type) {
    case MS_SHARD_CONNECTION:
        if (message->pid)
            collector->outer_settings = message->settings;
        break;
    case MS_SHARD_COUNT:
        ms_host_set_collector_count(collector->host, (uint32_t)message->value);
        break;
    case MS_SHARD_REQUEST:
        ms_merge_round(collector); /* a new plugin gets no event from before the request */
        free(ms_control_apply_to_run(collector->host, receipt->message.text));
        break;
    case MS_SHARD_EXIT:
        /* Its last records may tell of an exec. */
        ms_merge_round(collector);
        ms_peers_note_reaped(collector, message->pid, message->other_pid, message->value,
                             message->time);
        break;
    case MS_SHARD_KILL:
        ms_peers_note_kill(collector, message->pid, message->other_pid);
        break;
    case MS_SHARD_JOINED:
        ms_merge_round(collector); /* its start comes first */
        ms_untraced_joined(collector, message->pid, message->other_pid);
        break;
    case MS_SHARD_PROGRAM_ENDED:
        collector->background.program_end_time = message->time;
        break;
    case MS_SHARD_STOP_SIGNAL:
        ms_endings_note_stop_signal(collector, message->signal);
        break;
    case MS_SHARD_GONE:
        note_gone(collector, message->pid, message->time);
        break;
    case MS_SHARD_CATCH_UP:
        ms_merge_round(collector);
        ms_background_refresh(collector);
        send(receipt->channel, "", 1, MSG_NOSIGNAL);
    }
}

int ms_shard_accept(struct ms_collector *collector, int channel, bool *ended)
{
    struct receipt receipt = {collector, channel};
    struct iovec room = {&receipt.message, sizeof receipt.message};
    int fds[2] = {-1};
    ssize_t size = 1;
    while (fds[0] < 0 && (size = ms_descriptors_receive(channel, room, fds)) > 0)
        while (!ms_host_guard(collector->host, act_on_message, &receipt))
            continue;
    *ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    return fds[0];
}

bool ms_shard_awaits_ending(struct ms_peer *peer)
{
    const struct ms_collector *collector = peer->collector;
    const ms_process *process = peer->process;
    /* The signal's number is its status. */
    bool failed_unseen = peer->status && !process->killer_pid && !peer->reaped;
    bool vanished =
        peer->ending == MS_ENDING_UNKNOWN && !ms_peer_find(collector, (pid_t)process->parent_pid);
    if (!ms_is_shard(collector) || !(failed_unseen || vanished))
        return false;
    uint64_t now = collector->clock.monotonic.ticks;
    peer->ending_due = peer->ending_due ?: now + MAX_WAIT_FOR_ENDING;
    return now < peer->ending_due;
}

void ms_shard_send_news(const struct ms_shard_news *news)
{
    (void)!write(STDERR_FILENO, news, sizeof *news);
}
