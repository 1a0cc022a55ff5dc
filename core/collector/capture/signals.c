/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The program stays in memscope's process group, so the terminal and the shell treat both as one
 * job. A signal to the group reaches the program by itself and must not be passed on: a second
 * SIGINT can abort the saving of a checkpoint. Nothing in a signal tells whom else it was sent to,
 * so a third member of the group, the witness, is asked whether it got the signal too.
 */
#include "capture/signals.h"
#include "capture/descriptors.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITNESS_NAME "signal-witness"
#define WITNESS_PATIENCE_MS 1000

void ms_signals_hold(struct ms_signals *signals)
{
    *signals = (struct ms_signals){.witness = -1, .witness_socket = -1};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &signals->original_mask);
    /* Were it ignored, children would leave no status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &signals->original_child_action);
}

void ms_signals_restore(const struct ms_signals *signals)
{
    sigaction(SIGCHLD, &signals->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &signals->original_mask, NULL);
}

static sigset_t only(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

/* Else `pkill memscope` would hit the witness, and pass for a signal to the whole group. */
static void take_another_name(char *const argv[])
{
    prctl(PR_SET_NAME, WITNESS_NAME);
    while (argv[1])
        argv++;
    char *start = program_invocation_name;
    char *end = *argv + strlen(*argv);
    if (start < end && end - start < sysconf(_SC_ARG_MAX))
        strncpy(start, WITNESS_NAME, (size_t)(end - start));
}

static _Noreturn void bear_witness(int socket, char *const argv[])
{
    take_another_name(argv);
    ms_descriptors_let_go();
    for (int signal; recv(socket, &signal, sizeof signal, 0) == sizeof signal;) {
        sigset_t set = only(signal);
        bool got = sigtimedwait(&set, NULL, &(struct timespec){0}) == signal;
        send(socket, &got, sizeof got, MSG_NOSIGNAL);
    }
    _exit(0);
}

void ms_signals_start_witness(struct ms_signals *signals, char *const argv[])
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    signals->witness = fork();
    if (signals->witness == 0) {
        close(ends[0]);
        bear_witness(ends[1], argv);
    }
    close(ends[1]);
    signals->witness_socket = ends[0];
}

void ms_signals_end_witness(struct ms_signals *signals)
{
    if (signals->witness > 0) {
        kill(signals->witness, SIGKILL);
        waitpid(signals->witness, NULL, 0);
    }
    if (signals->witness_socket >= 0)
        close(signals->witness_socket);
    signals->witness = signals->witness_socket = -1;
}

/* The kernel signals a group's newest members first, so the witness has it before memscope. */
static bool went_to_group(struct ms_signals *signals, int signal)
{
    struct pollfd answer = {.fd = signals->witness_socket, .events = POLLIN};
    bool got = false;
    if (send(answer.fd, &signal, sizeof signal, MSG_NOSIGNAL) < 0 ||
        poll(&answer, 1, WITNESS_PATIENCE_MS) != 1 || recv(answer.fd, &got, sizeof got, 0) < 0)
        ms_signals_end_witness(signals);
    return got;
}

void ms_signals_forward(struct ms_signals *signals, const siginfo_t *info, pid_t program)
{
    int signal = info->si_signo;
    if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU)
        signals->stop_signal = signal;
    else if (signal == SIGCONT)
        signals->stop_signal = 0;

    bool reached_it = went_to_group(signals, signal) && getpgid(program) == getpgrp();
    bool from_a_process = info->si_code <= 0;
    if (reached_it || (from_a_process && (info->si_pid == program || info->si_pid == getpid())))
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(program, signal, info->si_value);
    else
        kill(program, signal);
}

void ms_signals_follow_stop(struct ms_signals *signals)
{
    if (!signals->stop_signal)
        return;
    sigset_t stop = only(signals->stop_signal);
    raise(signals->stop_signal);
    signals->stop_signal = 0;
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}
