/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Works out how and when a traced process ended. A collector may notice an end late, and only the
 * parent learns a signal, so the evidence comes from the process, its parent and /proc.
 */
#ifndef MS_CAPTURE_ENDINGS_H
#define MS_CAPTURE_ENDINGS_H

#include <memscope/event.h>

#include <sys/types.h>

struct ms_collector;
struct ms_peer;

/* A signal for which ms_is_stop_signal() holds, from a process of the job. */
struct ms_stop_signal {
    pid_t sender;
    pid_t target; /* or a process group, negated */
    int number;
    uint64_t time;
};

/* Whether the process has ended, or is dying of a signal. */
bool ms_is_gone(pid_t pid, uint64_t start_time);
void ms_endings_note_ended_by(struct ms_peer *peer, uint64_t time);
/* Call it when the peer has died, before anything is concluded from its ending. */
void ms_endings_read_own_status(struct ms_peer *peer);
/* The ending is unknown, but it was no call of exit. */
bool ms_ended_without_exit(const struct ms_peer *peer);
/* The MS_PROCESS_END. */
ms_event ms_endings_event(const struct ms_peer *peer);
/* For the processes of this collector and of its shards. */
void ms_endings_note_stop_signal(struct ms_collector *collector, struct ms_stop_signal signal);
/* Then the supervisor is about to tell so, and the ends of other processes wait for that. */
bool ms_program_has_just_exited(const struct ms_collector *collector);
/* Looks which processes of all collectors have not outlived the program. */
void ms_endings_note_program_end(struct ms_collector *collector);

#endif
