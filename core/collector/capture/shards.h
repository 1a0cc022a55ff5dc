/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Spreads the ranks of a live job over several collectors. Every process connects to the first
 * one, which passes the connections of some ranks and their descendants on to a shard. A shard is
 * a collector with its own plugins, session page and folder. The first one merges their results.
 *
 * A collector whose plugins are open cannot be copied, so the shards are forked from a process
 * that is set aside before that: the shard supervisor. It also watches them.
 */
#ifndef MS_CAPTURE_SHARDS_H
#define MS_CAPTURE_SHARDS_H

#include "capture/endings.h"
#include "capture/untraced.h"
#include "config/pipeline.h"
#include "wire/protocol.h"

#include <limits.h>

struct ms_collector;
struct ms_collector_setup;
struct ms_peer;
struct ms_shards;

/* To the shard supervisor, with the shard's end of its channel and its session page. */
struct ms_shard_start {
    unsigned number;
    char run_folder[PATH_MAX];
};

/* On a shard's channel. The shard sends one byte when it is ready, and ends with the channel. */
struct ms_shard_message {
    enum {
        MS_SHARD_CONNECTION,
        MS_SHARD_COUNT,
        MS_SHARD_REQUEST, /* a control request's text follows */
        MS_SHARD_EXIT,
        MS_SHARD_KILL,
        MS_SHARD_JOINED, /* another collector has taken an orphan */
        MS_SHARD_PROGRAM_ENDED,
        MS_SHARD_GONE, /* the process had ended by that time */
        MS_SHARD_STOP_SIGNAL,
        MS_SHARD_CATCH_UP, /* it sends its news, and then one byte */
    } type;
    pid_t pid;                   /* that the message is about, or 0 */
    pid_t other_pid;             /* its parent or its killer */
    int value;                   /* the wait status, or the number of collectors */
    struct ms_settings settings; /* that a joining process inherits */
    uint64_t time;               /* when it happened; for the program's end, as in ms_background */
    struct ms_stop_signal signal;
};

/* From a shard, on its standard error. All else there is text for the user. */
struct ms_shard_news {
    char no_text; /* 0 */
    enum {
        MS_NEWS_FAILED_REQUEST,
        MS_NEWS_KILL,
        MS_NEWS_STOP_SIGNAL,
        MS_NEWS_UNTRACED,
        MS_NEWS_RANK_OR_DEVICE,
        MS_NEWS_END,
    } type;
    pid_t target;
    pid_t killer;
    struct ms_stop_signal signal;
    uint64_t untraced_time;               /* of the target */
    bool has_rank_or_device;              /* likewise */
    struct ms_untraced_evidence untraced; /* at the end */
};

/* ---- shards.c, in the first collector. Each does nothing in a run that can have no shards. ----
 */

/* Before the plugins are opened. NULL if one collector will do for any number of ranks. */
struct ms_shards *ms_shards_new(const struct ms_collector_setup *setup);
/* It is readable when a shard has printed something, or has news. Or -1. */
int ms_shards_fd(const struct ms_collector *collector);
/* False once nothing more can come. */
bool ms_shards_read(struct ms_collector *collector);
void ms_shards_copy_control_word(struct ms_collector *collector);
/* Has each shard do what a control request asks of the whole run. */
void ms_shards_share_request(struct ms_collector *collector, const char *request);
void ms_shards_share_stop_signal(struct ms_collector *collector, struct ms_stop_signal signal);
/* If the program has ended, tells each shard when. */
void ms_shards_share_program_end(struct ms_collector *collector);
/* Returns with the news of all that their processes have done so far. */
void ms_shards_catch_up(struct ms_collector *collector);
/* In a frozen copy of the collector: adds the present results of the shards. */
ms_refusal ms_shards_merge_running(struct ms_collector *collector);
/* Ends the shards, and waits for them. */
void ms_shards_end(struct ms_collector *collector);
/* Then saves this collector's own results, and adds theirs. */
void ms_shards_merge_ended(struct ms_collector *collector);
/* It may be NULL. */
void ms_shards_free(struct ms_shards *shards);

/* ---- shard_routing.c, likewise ---- */

bool ms_shards_have(const struct ms_collector *collector, pid_t pid);
/* Each is true if a shard now has the connection, with its request unread. */
bool ms_shards_pass_hello(struct ms_collector *collector, pid_t pid, const struct ms_request *hello,
                          int connection);
bool ms_shards_pass_request(struct ms_collector *collector, pid_t pid, int connection);
/* These tell a shard what a process of another collector has done to one of its own. */
void ms_shards_note_exit(struct ms_collector *collector, pid_t pid, pid_t parent, int wait_status,
                         uint64_t time);
void ms_shards_note_kill(struct ms_collector *collector, pid_t pid, pid_t killer);
/* Tells them that those of their processes that are gone had ended by that time. */
void ms_shards_note_gone(struct ms_collector *collector, uint64_t time);
/* When a process of the shard that has this one last worked, as in ms_background; or 0. */
uint64_t ms_shards_work_time(const struct ms_collector *collector, pid_t pid);
/* Call it often. */
void ms_shards_forget_ended(struct ms_collector *collector);

/* ---- shard_supervisor.c ---- */

/* Starts a shard for each ms_shard_start on `socket`, which is also their standard error. */
_Noreturn void ms_supervise_shards(struct ms_collector_setup setup, int socket);

/* ---- shard.c, in a shard ---- */

/* Acts on messages until one brings a connection. Else -1, and `*ended` at the channel's end. */
int ms_shard_accept(struct ms_collector *collector, int channel, bool *ended);
/* Whether the first collector may yet tell how this dead process ended. */
bool ms_shard_awaits_ending(struct ms_peer *peer);
void ms_shard_send_news(const struct ms_shard_news *news);

#endif
