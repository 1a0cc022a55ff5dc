/* SPDX-License-Identifier: Apache-2.0 */
/* Starts the collector and the program, and keeps a failure of one from harming the other. */
#include "capture/collector.h"
#include "capture/descriptors.h"
#include "capture/environment.h"
#include "capture/run.h"
#include "capture/signals.h"
#include "capture/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK (MS_WATCHDOG_TICK_MS * MS_NS_PER_MS)
/* A repeated Ctrl-C this soon after the program's end was still meant for the program. */
#define INTERRUPT_GRACE MS_NS_PER_SECOND

struct supervisor {
    struct ms_collector_setup setup;
    struct ms_signals signals;
    struct ms_watchdog watchdog;
    char socket_name[32];
    int collector_socket;
    pid_t program; /* 0 once it has ended */
    int program_status;
    bool program_stopped;
    bool program_got_sigint;
    bool interrupted; /* memscope is to die of SIGINT */
    enum ms_after_program after_program;
    uint64_t program_end_time;
};

static bool listen_for_probes(struct supervisor *self)
{
    uint64_t secret;
    if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return false;
    snprintf(self->socket_name, sizeof self->socket_name, MS_SOCKET_PREFIX "%016" PRIx64, secret);
    struct sockaddr_un address;
    socklen_t size = ms_socket_address(&address, self->socket_name);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    self->setup.listener = listener;
    return listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0 &&
           listen(listener, SOMAXCONN) == 0;
}

static _Noreturn void become_collector(struct supervisor *self)
{
    close(self->collector_socket);
    /* Out of the job's group and with signals blocked, it outlives whatever ends the job. */
    setsid();
    ms_descriptors_close_inherited();
    exit(ms_collect(&self->setup));
}

static bool start_collector(struct supervisor *self)
{
    struct ms_collector_setup *setup = &self->setup;
    int ends[2];
    setup->session =
        ms_shared_create("memscope-session", sizeof *setup->session, &setup->session_fd);
    setup->heartbeat = ms_shared_map(sizeof *setup->heartbeat, -1);
    if (!setup->session || !setup->heartbeat || !listen_for_probes(self) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    self->collector_socket = ends[0];
    setup->supervisor = ends[1];
    fflush(NULL);
    pid_t collector = fork();
    if (collector == 0)
        become_collector(self);
    self->watchdog = ms_watchdog_of(collector, setup->heartbeat, setup->session);
    /* If the collector dies, connecting to its socket must fail. */
    close(setup->supervisor);
    close(setup->listener);
    close(setup->session_fd);
    return collector > 0;
}

/* Takes the variables that the sources ask for. False if the collector did not get ready. */
static bool await_collector(struct supervisor *self)
{
    struct pollfd socket = {.fd = self->collector_socket, .events = POLLIN};
    while (self->watchdog.collector) {
        if (poll(&socket, 1, MS_WATCHDOG_TICK_MS) <= 0) {
            ms_watchdog_check(&self->watchdog);
            continue;
        }
        ssize_t size = recv(socket.fd, NULL, 0, MSG_PEEK | MSG_TRUNC);
        if (size <= 0)
            return false;
        char *variable = ms_alloc((size_t)size + 1, 1);
        recv(socket.fd, variable, (size_t)size, 0);
        char *equals = strchr(variable, '=');
        if (equals) {
            *equals = '\0';
            setenv(variable, equals + 1, 1);
        }
        free(variable);
        if (size == 1)
            return true;
    }
    return false;
}

static _Noreturn void become_program(struct supervisor *self, char *const argv[], pid_t parent,
                                     int failure_pipe)
{
    /* SIGKILL cannot be passed on, yet it must end the program as it would without memscope. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    ms_signals_restore(&self->signals);
    execvp(argv[0], argv);
    int cause = errno;
    _exit(write(failure_pipe, &cause, sizeof cause) < 0);
}

/* Returns 0 or an ms_status. */
static int start_program(struct supervisor *self, char *const argv[])
{
    int failure_pipe[2];
    pid_t parent = getpid();
    pid_t child = pipe2(failure_pipe, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        ms_error("cannot start %s: %s", argv[0], strerror(errno));
        return MS_STATUS_FAILED;
    }
    if (child == 0)
        become_program(self, argv, parent, failure_pipe[1]);
    close(failure_pipe[1]);
    int cause = 0;
    bool failed = read(failure_pipe[0], &cause, sizeof cause) == sizeof cause;
    close(failure_pipe[0]);
    if (!failed) {
        self->program = child;
        return 0;
    }
    waitpid(child, NULL, 0);
    ms_error("cannot run %s: %s", argv[0], strerror(cause));
    return cause == ENOENT || cause == ENOTDIR ? MS_STATUS_NOT_FOUND : MS_STATUS_CANNOT_RUN;
}

static void tell_collector(const struct supervisor *self, struct ms_program_update update)
{
    send(self->collector_socket, &update, sizeof update, MSG_NOSIGNAL);
}

/* If PID 1 exits, the kernel kills every other process, and so the collector. */
static bool is_init(void)
{
    return getpid() == 1;
}

static enum ms_after_program choose_after_program(const struct supervisor *self)
{
    bool succeeded = self->program_status == 0;
    if (succeeded && ms_pipeline_has_gate(self->setup.pipeline))
        return MS_AFTER_WAIT;
    if (is_init())
        return MS_AFTER_FINISH;
    if (ms_environment_needs_supervisor())
        return succeeded ? MS_AFTER_WAIT : MS_AFTER_FINISH;
    return MS_AFTER_DETACH;
}

static void note_program_status(struct supervisor *self, int status)
{
    self->program_stopped = WIFSTOPPED(status);
    if (!WIFEXITED(status) && !WIFSIGNALED(status))
        return;
    self->program_end_time = ms_clock_ns(CLOCK_MONOTONIC);
    self->program_status =
        WIFEXITED(status) ? WEXITSTATUS(status) : MS_STATUS_SIGNAL_BASE + WTERMSIG(status);
    self->interrupted = WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
    self->after_program = choose_after_program(self);
    tell_collector(self, (struct ms_program_update){MS_PROGRAM_ENDED, self->program, status,
                                                    self->after_program});
    self->program = 0;
    ms_signals_stop(&self->signals);
}

/* As PID 1, memscope is also the parent of every orphan. */
static void reap_children(struct supervisor *self)
{
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (child == self->program)
            note_program_status(self, status);
        else if (child == self->watchdog.collector)
            ms_watchdog_note_status(&self->watchdog, status);
    }
}

static void handle_signal_after_program(struct supervisor *self, int number)
{
    struct sigaction inherited;
    sigaction(number, NULL, &inherited);
    if (inherited.sa_handler == SIG_IGN)
        return;
    bool soon = ms_clock_ns(CLOCK_MONOTONIC) - self->program_end_time < INTERRUPT_GRACE;
    bool interrupts = number == SIGINT && !(soon && self->program_got_sigint);
    bool ends_wait = self->after_program == MS_AFTER_WAIT &&
                     (number == SIGTERM || number == SIGHUP || number == SIGQUIT);
    if (interrupts || ends_wait)
        tell_collector(self, (struct ms_program_update){.type = MS_STOP_WAITING});
    self->interrupted |= interrupts;
    if (!interrupts || soon || is_init())
        return;
    /* The user gets the prompt back. The collector can finish alone, so nothing is lost. */
    ms_error("interrupted; process %d finishes the outputs in the background",
             self->watchdog.collector);
    self->watchdog.collector = 0;
}

static void handle_signal(struct supervisor *self, const siginfo_t *info)
{
    if (info->si_signo == SIGCHLD)
        return;
    if (!self->program) {
        handle_signal_after_program(self, info->si_signo);
        return;
    }
    self->program_got_sigint |= info->si_signo == SIGINT;
    ms_signals_receive(&self->signals, info, self->program);
}

static void supervise(struct supervisor *self)
{
    sigset_t all;
    sigfillset(&all);
    while (self->program || self->watchdog.collector) {
        uint64_t due = ms_signals_forward(&self->signals, self->program);
        siginfo_t info;
        if (sigtimedwait(&all, &info, &(struct timespec){0, (long)(due < TICK ? due : TICK)}) > 0)
            handle_signal(self, &info);
        reap_children(self);
        if (self->program && self->program_stopped)
            ms_signals_follow_stop(&self->signals);
        ms_watchdog_check(&self->watchdog);
        char detached;
        if (!self->program && self->watchdog.collector &&
            recv(self->collector_socket, &detached, 1, MSG_DONTWAIT) == 1)
            ms_watchdog_detach(&self->watchdog, self->collector_socket);
    }
}

int ms_run_program(struct ms_pipeline *pipeline, char *const argv[])
{
    struct supervisor self = {
        .setup = {.pipeline = pipeline, .program = argv[0], .job_session = getsid(0)}};
    self.setup.socket_name = self.socket_name;
    ms_signals_block(&self.signals);
    ms_signals_start(&self.signals, argv);
    int start_status = MS_STATUS_FAILED;
    if (!start_collector(&self)) {
        ms_error("cannot start the collector: %s", strerror(errno));
        ms_signals_stop(&self.signals);
        return start_status;
    }
    if (await_collector(&self) && ms_environment_prepare(pipeline, self.socket_name))
        start_status = start_program(&self, argv);
    ms_descriptors_close_inherited();
    tell_collector(&self,
                   (struct ms_program_update){
                       start_status ? MS_PROGRAM_NOT_STARTED : MS_PROGRAM_STARTED, self.program});
    supervise(&self);
    ms_signals_stop(&self.signals);
    /* A shell stops its script after Ctrl-C only if the command died of that signal. */
    if (self.interrupted) {
        ms_signals_die(SIGINT);
        return MS_STATUS_SIGNAL_BASE + SIGINT;
    }
    return start_status ?: self.program_status ?: self.watchdog.status;
}
