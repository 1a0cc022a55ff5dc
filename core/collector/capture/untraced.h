/* SPDX-License-Identifier: Apache-2.0 */
/* The processes of the job that are not traced, and whether they fail a `fail_on` gate. */
#ifndef MS_CAPTURE_UNTRACED_H
#define MS_CAPTURE_UNTRACED_H

#include "util/util.h"

#include <memscope/event.h>

#include <sys/types.h>

struct ms_collector;

/* A process that is yet to join, or will not. */
struct ms_untraced {
    pid_t pid;
    char *message; /* what to say if it never joins */
    uint64_t begin_time;
    pid_t parent; /* when it started, or 0 */
    bool reported;
    bool stopped;      /* the job has asked it to end */
    bool launcher;     /* a process that it started has joined */
    bool outlived_job; /* its parent was a part of the traced job, and has ended */
};

#define MS_UNTRACED_TEXT_BYTES 1024

/* What shows whether the job itself was untraced. It has no pointer, as shards send theirs. */
struct ms_untraced_evidence {
    /* Of those that have ended, and that no part of the traced job started: */
    char longest[MS_UNTRACED_TEXT_BYTES]; /* the message of the one that ran longest, or "" */
    uint64_t longest_duration;
    char last[MS_UNTRACED_TEXT_BYTES];
    uint64_t last_end_time;

    bool saw_job_pool;
    uint64_t largest_peak; /* of the traced pools */
};

struct ms_untraced_set {
    ms_map by_pid;
    ms_map unannounced[2]; /* by pid: those that joined before their parent announced them */
    struct ms_untraced_evidence evidence;
    uint64_t finish_time;
};

/* A pool of a device or a framework. Launchers and daemons have none. */
bool ms_is_job_pool(const ms_pool *pool);
bool ms_has_job_pool(const ms_process *process);

/* The process is about to run `program`, which is reported unless it joins. */
void ms_untraced_expect(struct ms_collector *collector, pid_t pid, pid_t parent,
                        const char *program, bool sandboxed);
void ms_untraced_expect_spawned(struct ms_collector *collector, pid_t pid, pid_t parent,
                                const char *program, bool sandboxed);
/* Undoes either of those. */
void ms_untraced_forget(struct ms_collector *collector, pid_t pid);
void ms_untraced_joined(struct ms_collector *collector, pid_t pid, pid_t parent);
/* Reports a process that has joined but is not traced. `cause` follows its command. */
void ms_untraced_add(struct ms_collector *collector, ms_process *process, const char *cause);
/* Any process of the job has ended. `parent` is 0 if it is not known. */
void ms_untraced_ended(struct ms_collector *collector, pid_t pid, pid_t parent, bool killed);
/* While it is still a peer. */
void ms_untraced_note_peer_end(struct ms_collector *collector, const ms_process *ending);
/* After all peers have ended. */
void ms_untraced_finish(struct ms_collector *collector);
void ms_untraced_add_evidence(struct ms_untraced_set *set, const struct ms_untraced_evidence *more);
/* With that of all shards. Under a gate, publishes a loss if the job itself was untraced. */
void ms_untraced_judge(struct ms_collector *collector);

#endif
