/* SPDX-License-Identifier: Apache-2.0 */
/* Starts the collector and the program, and keeps either's troubles from the other. */
#include "capture/collector.h"
#include "capture/descriptors.h"
#include "capture/environment.h"
#include "capture/run.h"
#include "capture/signals.h"
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_MS 250
#define PATIENCE_SECONDS 10
#define GRACE_MS 1000 /* a Ctrl-C this soon after the program's end was meant for the program */
#define CORE_PATIENCE_FACTOR 6 /* the core may sit in one long read of debug information */

struct supervisor {
    struct ms_charge charge;
    struct ms_signals signals;
    char socket_name[32];
    int collector_socket;
    pid_t collector; /* 0 once it has ended */
    int collector_status;
    bool collector_stopped;
    pid_t program; /* 0 once it has ended */
    int program_status;
    bool program_stopped;
    uint64_t program_end_time;
    uint32_t last_beats;
    uint32_t silent_ticks; /* counted, not timed, so that a suspended job is not taken for hung */
    uint32_t patience_ticks;
    uint64_t tick_due;
};

static bool listen_for_probes(struct supervisor *self)
{
    uint64_t secret;
    if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return false;
    snprintf(self->socket_name, sizeof self->socket_name, "memscope-%016" PRIx64, secret);
    struct sockaddr_un address;
    socklen_t size = ms_socket_address(&address, self->socket_name);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    self->charge.listener = listener;
    return listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0 &&
           listen(listener, SOMAXCONN) == 0;
}

static _Noreturn void become_collector(struct supervisor *self)
{
    close(self->collector_socket);
    if (self->signals.witness_socket >= 0)
        close(self->signals.witness_socket);
    /* Out of the job's group and with signals blocked, it outlives whatever ends the job. */
    setsid();
    ms_descriptors_let_go();
    exit(ms_collect(&self->charge));
}

static bool start_collector(struct supervisor *self)
{
    struct ms_charge *charge = &self->charge;
    int ends[2];
    charge->session =
        ms_shared_create("memscope-session", sizeof *charge->session, &charge->session_fd);
    charge->vitals = mmap(NULL, sizeof *charge->vitals, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!charge->session || charge->vitals == MAP_FAILED || !listen_for_probes(self) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    self->collector_socket = ends[0];
    charge->supervisor = ends[1];
    fflush(NULL);
    self->collector = fork();
    if (self->collector == 0)
        become_collector(self);
    /* If the collector dies, nobody must be left listening. */
    close(charge->supervisor);
    close(charge->listener);
    close(charge->session_fd);
    return self->collector > 0;
}

/* What runs in the collector. The caller frees it. */
static char *culprit(const struct ms_vitals *vitals)
{
    uint32_t instance = atomic_load(&vitals->calling);
    if (!instance || instance >= MS_NAMED_INSTANCES)
        return ms_format("the collector");
    return ms_format("plugin '%.*s'", (int)sizeof vitals->names[instance], vitals->names[instance]);
}

static void lose_collector(struct supervisor *self, const char *cause)
{
    const struct ms_vitals *vitals = self->charge.vitals;
    char *who = culprit(vitals);
    char *message = ms_format("%s %s; %sthe outputs hold only what was written before", who, cause,
                              self->program ? "the program runs on untraced, and " : "");
    ms_error("%s", message);
    if (*vitals->folder && !atomic_load(&vitals->done))
        ms_report_write_lost(vitals, message);
    free(message);
    free(who);
    self->collector_status = MS_STATUS_FAILED;
}

static void reap_collector(struct supervisor *self)
{
    int status;
    if (!self->collector ||
        waitpid(self->collector, &status, WNOHANG | WUNTRACED | WCONTINUED) <= 0)
        return;
    self->collector_stopped = WIFSTOPPED(status);
    if (!WIFEXITED(status) && !WIFSIGNALED(status))
        return;
    self->collector = 0;
    atomic_store(&self->charge.session->closed, 1);
    if (WIFEXITED(status) && atomic_load(&self->charge.vitals->done)) {
        self->collector_status = WEXITSTATUS(status);
        return;
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        atomic_store(&self->charge.vitals->calling, 0); /* that came from outside */
    char *cause = WIFEXITED(status) ? ms_format("exited with status %d", WEXITSTATUS(status))
                                    : ms_format("was ended by signal %d (%s)", WTERMSIG(status),
                                                strsignal(WTERMSIG(status)));
    lose_collector(self, cause);
    free(cause);
}

static void check_collector(struct supervisor *self)
{
    uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
    if (!self->collector || now < self->tick_due)
        return;
    self->tick_due = now + TICK_MS * MS_NS_PER_MS;
    atomic_fetch_add(&self->charge.session->heartbeat, 1);

    struct ms_vitals *vitals = self->charge.vitals;
    uint32_t beats = atomic_load(&vitals->beats);
    self->silent_ticks = beats == self->last_beats ? self->silent_ticks + 1 : 0;
    self->last_beats = beats;
    bool in_plugin = atomic_load(&vitals->calling);
    if (atomic_load(&vitals->done))
        return;
    if (in_plugin && self->silent_ticks == self->patience_ticks)
        kill(self->collector, MS_HANG_SIGNAL);
    uint32_t factor = self->collector_stopped ? 1 : in_plugin ? 2 : CORE_PATIENCE_FACTOR;
    if (self->silent_ticks < self->patience_ticks * factor)
        return;
    atomic_store(&self->charge.session->closed, 1);
    kill(self->collector, SIGKILL);
    self->collector = 0; /* not waited for: it may be stuck in the kernel */
    char *cause = ms_format("hung for %u s and was ended", self->silent_ticks * TICK_MS / 1000);
    lose_collector(self, cause);
    free(cause);
}

/* Takes the variables that the sources ask for. False if the collector did not get ready. */
static bool await_collector(struct supervisor *self)
{
    struct pollfd socket = {.fd = self->collector_socket, .events = POLLIN};
    while (self->collector) {
        if (poll(&socket, 1, TICK_MS) <= 0) {
            check_collector(self);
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

static void tell_collector(const struct supervisor *self, struct ms_news news)
{
    send(self->collector_socket, &news, sizeof news, MSG_NOSIGNAL);
}

static void reap_program(struct supervisor *self)
{
    int status;
    if (!self->program || waitpid(self->program, &status, WNOHANG | WUNTRACED | WCONTINUED) <= 0)
        return;
    self->program_stopped = WIFSTOPPED(status);
    if (!WIFEXITED(status) && !WIFSIGNALED(status))
        return;
    tell_collector(self, (struct ms_news){MS_NEWS_ENDED, self->program, status});
    self->program = 0;
    self->program_end_time = ms_clock_ns(CLOCK_MONOTONIC);
    self->program_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    ms_signals_end_witness(&self->signals);
}

/* Gives the user the prompt back. The collector needs nobody to finish, so nothing is lost. */
static void stop_waiting(struct supervisor *self)
{
    struct sigaction inherited;
    sigaction(SIGINT, NULL, &inherited);
    if (inherited.sa_handler == SIG_IGN ||
        ms_clock_ns(CLOCK_MONOTONIC) - self->program_end_time < GRACE_MS * MS_NS_PER_MS)
        return;
    ms_error("interrupted; process %d finishes the outputs in the background", self->collector);
    self->collector = 0;
    self->collector_status = 128 + SIGINT;
}

static void supervise(struct supervisor *self)
{
    sigset_t all;
    sigfillset(&all);
    while (self->program || self->collector) {
        siginfo_t info;
        int signal = sigtimedwait(&all, &info, &(struct timespec){0, TICK_MS * MS_NS_PER_MS});
        if (signal > 0 && signal != SIGCHLD && self->program)
            ms_signals_forward(&self->signals, &info, self->program);
        else if (signal == SIGINT)
            stop_waiting(self);
        reap_program(self);
        reap_collector(self);
        if (self->program && self->program_stopped)
            ms_signals_follow_stop(&self->signals);
        check_collector(self);
    }
}

static uint32_t patience_ticks(void)
{
    const char *given = getenv("MEMSCOPE_PATIENCE");
    unsigned long seconds = given ? strtoul(given, NULL, 10) : 0;
    return (uint32_t)(seconds && seconds < 1000000 ? seconds : PATIENCE_SECONDS) * 1000 / TICK_MS;
}

int ms_run_program(struct ms_pipeline *pipeline, char *const argv[])
{
    struct supervisor self = {.charge = {.pipeline = pipeline, .program = argv[0]},
                              .patience_ticks = patience_ticks()};
    ms_signals_hold(&self.signals);
    ms_signals_start_witness(&self.signals, argv);
    int refusal = MS_STATUS_FAILED;
    if (!start_collector(&self)) {
        ms_error("cannot start the collector: %s", strerror(errno));
        ms_signals_end_witness(&self.signals);
        return refusal;
    }
    if (await_collector(&self) && ms_environment_prepare(pipeline, self.socket_name))
        refusal = start_program(&self, argv);
    ms_descriptors_let_go();
    tell_collector(
        &self, (struct ms_news){refusal ? MS_NEWS_NOT_STARTED : MS_NEWS_STARTED, self.program, 0});
    supervise(&self);
    ms_signals_end_witness(&self.signals);
    return refusal ? refusal : self.program_status ? self.program_status : self.collector_status;
}
