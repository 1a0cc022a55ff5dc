/* SPDX-License-Identifier: Apache-2.0 */
/* Makes signals sent to memscope reach the program as if it had been started in its place. */
#ifndef MS_CAPTURE_SIGNALS_H
#define MS_CAPTURE_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

struct ms_signals {
    sigset_t original_mask;
    struct sigaction original_child_action;
    pid_t witness;
    int witness_socket;
    int stop_signal; /* the stop that memscope was last asked for, until it is continued */
};

/* Blocks every signal, to be taken with sigtimedwait(). */
void ms_signals_hold(struct ms_signals *signals);
/* For the program, between fork and exec. */
void ms_signals_restore(const struct ms_signals *signals);

/* `argv` is the end of memscope's own. */
void ms_signals_start_witness(struct ms_signals *signals, char *const argv[]);
void ms_signals_end_witness(struct ms_signals *signals);

/* Passes the signal on, unless the program got it too. */
void ms_signals_forward(struct ms_signals *signals, const siginfo_t *info, pid_t program);
/* The program has stopped: stops memscope too, if the same job control asked for that. */
void ms_signals_follow_stop(struct ms_signals *signals);

#endif
