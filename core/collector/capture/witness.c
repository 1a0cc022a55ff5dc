/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/witness.h"
#include "capture/descriptors.h"
#include "util/util.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITNESS_NAME "signal-witness"
#define ANSWER_TIMEOUT_MS 1000

struct query {
    int64_t number;
    uint64_t since;
};

/* The latest signals, in a ring. */
struct log {
    struct {
        int64_t number; /* 0 once it is taken */
        uint64_t time;
    } entries[256];
    size_t count;
};

/*
 * Otherwise `pkill memscope` would hit the witness, and look like a signal to the whole job. The
 * program's arguments stay, as `pkill -f train.py` hits both memscope and the program.
 */
static void take_another_name(char *const argv[])
{
    prctl(PR_SET_NAME, WITNESS_NAME);
    char *start = program_invocation_name;
    if (start < argv[0] && argv[0] - start < sysconf(_SC_ARG_MAX))
        strncpy(start, WITNESS_NAME, (size_t)(argv[0] - start - 1));
}

static void log_signals(struct log *log, int signals)
{
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        size_t at = log->count++ % MS_COUNT(log->entries);
        log->entries[at].number = info.ssi_signo;
        log->entries[at].time = ms_clock_ns(CLOCK_MONOTONIC);
    }
}

static bool take_oldest(struct log *log, struct query query)
{
    for (size_t age = 0; age < MS_COUNT(log->entries); age++) {
        size_t at = (log->count + age) % MS_COUNT(log->entries);
        if (log->entries[at].number == query.number && log->entries[at].time >= query.since) {
            log->entries[at].number = 0;
            return true;
        }
    }
    return false;
}

static _Noreturn void answer_queries(int socket)
{
    sigset_t all;
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    struct pollfd polled[] = {{.fd = socket, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    for (struct log log = {0};;) {
        poll(polled, MS_COUNT(polled), -1);
        log_signals(&log, signals);
        if (!polled[0].revents)
            continue;
        struct query query;
        if (recv(socket, &query, sizeof query, 0) != sizeof query)
            _exit(0);
        bool got = take_oldest(&log, query);
        send(socket, &got, sizeof got, MSG_NOSIGNAL);
    }
}

void ms_witness_start(struct ms_witness *witness, char *const argv[], bool own_group)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t pid = fork();
    if (pid == 0) {
        /* Later children hold copies of the other end, so the socket alone would not end it. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        take_another_name(argv);
        ms_descriptors_close_inherited();
        answer_queries(ends[1]);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return;
    }
    if (own_group)
        setpgid(pid, pid);
    *witness = (struct ms_witness){pid, ends[0]};
}

void ms_witness_stop(struct ms_witness *witness)
{
    if (!witness->pid)
        return;
    /* If it was reaped before, its pid may now belong to another process. */
    if (waitpid(witness->pid, NULL, WNOHANG) == 0) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    close(witness->socket);
    witness->pid = 0;
}

bool ms_witness_take(struct ms_witness *witness, int number, uint64_t since)
{
    if (!witness->pid)
        return false;
    struct pollfd answer = {.fd = witness->socket, .events = POLLIN};
    bool got = false;
    if (send(answer.fd, &(struct query){number, since}, sizeof(struct query), MSG_NOSIGNAL) < 0 ||
        poll(&answer, 1, ANSWER_TIMEOUT_MS) != 1 || recv(answer.fd, &got, sizeof got, 0) < 0)
        ms_witness_stop(witness);
    return got;
}
