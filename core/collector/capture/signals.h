/* SPDX-License-Identifier: Apache-2.0 */
/* Makes signals sent to memscope reach the program as if it had been started in its place. */
#ifndef MS_CAPTURE_SIGNALS_H
#define MS_CAPTURE_SIGNALS_H

#include "capture/witness.h"
#include "util/util.h"

#include <signal.h>

struct ms_signals {
    sigset_t original_mask;
    struct sigaction original_child_action;
    struct ms_witness in_group;     /* in the job's process group */
    struct ms_witness out_of_group; /* gets only what is sent to its pid */
    int stop_signal; /* the stop that memscope was last asked for, until it is continued */
    MS_ARRAY(struct ms_received_signal) queue; /* oldest first */
};

/* Blocks every signal, to be taken with sigtimedwait(). */
void ms_signals_block(struct ms_signals *signals);
/* For the program, between fork and exec. */
void ms_signals_restore(const struct ms_signals *signals);

/* `argv` is the end of memscope's own. */
void ms_signals_start(struct ms_signals *signals, char *const argv[]);
/* Ends the witnesses and empties the queue. It may be called again. */
void ms_signals_stop(struct ms_signals *signals);

/* Queues a signal that memscope got while the program runs. */
void ms_signals_receive(struct ms_signals *signals, const siginfo_t *info, pid_t program);
/*
 * Sends the queued signals that are due and that the program did not get by itself. Returns the
 * nanoseconds until the next one is due, or UINT64_MAX.
 */
uint64_t ms_signals_forward(struct ms_signals *signals, pid_t program);
/* The program has stopped: stops memscope too, if the same job control asked for that. */
void ms_signals_follow_stop(struct ms_signals *signals);
/* Ends memscope by the signal. It returns only as PID 1, which cannot be ended so. */
void ms_signals_die(int number);

/* A descriptor that is readable while this blocked signal is pending. */
int ms_signal_fd(int number);

#endif
