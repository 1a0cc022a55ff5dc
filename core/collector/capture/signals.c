/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The program stays in memscope's process group, so the terminal and the shell treat both as one
 * job. A signal to that group, or to each pid of the job in turn, reaches the program by itself. It
 * must not be passed on: a second SIGINT can abort the saving of a checkpoint.
 *
 * A signal does not tell who else got it. So memscope waits a moment, and asks two idle processes
 * whether they got it too. One is in the group, and the other is outside it.
 */
#include "capture/signals.h"

#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* How long after memscope, and how long before it, a job manager may signal a witness. */
#define FORWARD_DELAY (200 * MS_NS_PER_MS)
#define LOOK_BACK MS_NS_PER_SECOND
/* timeout(1) signals its child and at once the group. The kernel would merge those two. */
#define MERGE_INTERVAL (20 * MS_NS_PER_MS)

struct ms_received_signal {
    int number; /* 0 if it was cancelled */
    bool has_value;
    union sigval value;
    uint64_t time;
};

void ms_signals_block(struct ms_signals *signals)
{
    *signals = (struct ms_signals){0};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &signals->original_mask);
    /* If it were ignored, children would leave no status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &signals->original_child_action);
}

void ms_signals_restore(const struct ms_signals *signals)
{
    sigaction(SIGCHLD, &signals->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &signals->original_mask, NULL);
}

void ms_signals_start(struct ms_signals *signals, char *const argv[])
{
    ms_witness_start(&signals->in_group, argv, false);
    ms_witness_start(&signals->out_of_group, argv, true);
}

void ms_signals_stop(struct ms_signals *signals)
{
    ms_witness_stop(&signals->in_group);
    ms_witness_stop(&signals->out_of_group);
    free(signals->queue.items);
    memset(&signals->queue, 0, sizeof signals->queue);
}

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

void ms_signals_receive(struct ms_signals *signals, const siginfo_t *info, pid_t program)
{
    int number = info->si_signo;
    if (is_stop(number) || number == SIGCONT)
        signals->stop_signal = number == SIGCONT ? 0 : number;
    /* As in the kernel, SIGCONT and a stop signal cancel each other while they are pending. */
    for (size_t at = 0; at < signals->queue.count; at++) {
        int *queued = &signals->queue.items[at].number;
        if (number == SIGCONT ? is_stop(*queued) : is_stop(number) && *queued == SIGCONT)
            *queued = 0;
    }
    uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
    bool from_a_process = info->si_code <= 0;
    if (from_a_process && (info->si_pid == program || info->si_pid == getpid())) {
        ms_witness_take(&signals->in_group, number, now - MERGE_INTERVAL);
        return;
    }
    *MS_ARRAY_PUSH(signals->queue) =
        (struct ms_received_signal){number, info->si_code == SI_QUEUE, info->si_value, now};
}

static void cancel_repeats(struct ms_signals *signals, const struct ms_received_signal *first)
{
    for (size_t at = 0; at < signals->queue.count; at++)
        if (signals->queue.items[at].number == first->number &&
            signals->queue.items[at].time - first->time < MERGE_INTERVAL)
            signals->queue.items[at].number = 0;
}

static bool program_got_it(struct ms_signals *signals, const struct ms_received_signal *received,
                           pid_t program)
{
    uint64_t since = received->time > LOOK_BACK ? received->time - LOOK_BACK : 0;
    if (!ms_witness_take(&signals->in_group, received->number, since))
        return false;
    if (ms_witness_take(&signals->out_of_group, received->number, since))
        return true;
    cancel_repeats(signals, received);
    return getpgid(program) == getpgrp();
}

uint64_t ms_signals_forward(struct ms_signals *signals, pid_t program)
{
    while (signals->queue.count) {
        struct ms_received_signal oldest = signals->queue.items[0];
        uint64_t age = ms_clock_ns(CLOCK_MONOTONIC) - oldest.time;
        if (age < FORWARD_DELAY)
            return FORWARD_DELAY - age;
        memmove(signals->queue.items, signals->queue.items + 1,
                --signals->queue.count * sizeof oldest);
        if (!oldest.number || program_got_it(signals, &oldest, program))
            continue;
        if (oldest.has_value)
            sigqueue(program, oldest.number, oldest.value);
        else
            kill(program, oldest.number);
    }
    return UINT64_MAX;
}

static void raise_unblocked(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

void ms_signals_follow_stop(struct ms_signals *signals)
{
    int number = signals->stop_signal;
    signals->stop_signal = 0;
    if (number)
        raise_unblocked(number);
}

void ms_signals_die(int number)
{
    signal(number, SIG_DFL);
    raise_unblocked(number);
}

int ms_signal_fd(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    return signalfd(-1, &only, SFD_CLOEXEC | SFD_NONBLOCK);
}
