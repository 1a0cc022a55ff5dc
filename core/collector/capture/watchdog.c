/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/watchdog.h"
#include "capture/descriptors.h"
#include "capture/environment.h"
#include "report/report.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLUGIN_TIMEOUT_FACTOR 2 /* after the first timeout, MS_HANG_SIGNAL may end the call */
#define CORE_TIMEOUT_FACTOR 6   /* the core may be in one long read of debug information */

struct ms_watchdog ms_watchdog_of(pid_t collector, struct ms_heartbeat *heartbeat,
                                  struct ms_session *session)
{
    uint32_t seconds = ms_patience_seconds();
    return (struct ms_watchdog){heartbeat, session, collector,
                                .timeout_ticks = seconds * 1000 / MS_WATCHDOG_TICK_MS};
}

/* What runs in the collector now. The caller frees it. */
static char *running_part(const struct ms_heartbeat *heartbeat)
{
    uint32_t plugin = atomic_load(&heartbeat->calling);
    if (!plugin || plugin >= MS_COUNT(heartbeat->names))
        return ms_format("the collector");
    return ms_format("plugin '%.*s'", (int)sizeof heartbeat->names[plugin],
                     heartbeat->names[plugin]);
}

/* Takes over `cause`. */
static void report_lost_collector(struct ms_watchdog *self, char *cause)
{
    const struct ms_heartbeat *heartbeat = self->heartbeat;
    char *part = running_part(heartbeat);
    char *message =
        self->shard
            ? ms_format(MS_SHARD_FOLDER ": %s %s; its ranks are no longer traced", self->shard,
                        part, cause)
            : ms_format("%s %s; %sthe outputs hold only what was written before", part, cause,
                        heartbeat->program_runs ? "the program continues untraced, and " : "");
    ms_error("%s", message);
    if (*heartbeat->folder && !atomic_load(&heartbeat->done))
        ms_report_write_lost(heartbeat, message);
    free(message);
    free(part);
    free(cause);
    self->status = MS_STATUS_FAILED;
}

static void close_session(struct ms_watchdog *self)
{
    self->collector = 0;
    atomic_store(&self->session->closed, 1);
}

void ms_watchdog_note_status(struct ms_watchdog *self, int status)
{
    self->collector_stopped = WIFSTOPPED(status);
    if (!WIFEXITED(status) && !WIFSIGNALED(status))
        return;
    close_session(self);
    if (WIFEXITED(status) && atomic_load(&self->heartbeat->done)) {
        self->status = WEXITSTATUS(status);
        return;
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        atomic_store(&self->heartbeat->calling, 0); /* that came from outside */
    report_lost_collector(self, WIFEXITED(status)
                                    ? ms_format("exited with status %d", WEXITSTATUS(status))
                                    : ms_format("was ended by signal %d (%s)", WTERMSIG(status),
                                                strsignal(WTERMSIG(status))));
}

void ms_watchdog_check(struct ms_watchdog *self)
{
    uint64_t now = ms_clock_ns(CLOCK_MONOTONIC);
    pid_t collector = self->collector;
    if (!collector || now < self->tick_due)
        return;
    self->tick_due = now + MS_WATCHDOG_TICK_MS * MS_NS_PER_MS;
    atomic_fetch_add(&self->session->heartbeat, 1);

    uint32_t beats = atomic_load(&self->heartbeat->beats);
    self->silent_ticks = beats == self->last_beats ? self->silent_ticks + 1 : 0;
    self->last_beats = beats;
    bool in_plugin = atomic_load(&self->heartbeat->calling);
    if (atomic_load(&self->heartbeat->done))
        return;
    if (in_plugin && self->silent_ticks == self->timeout_ticks)
        kill(collector, MS_HANG_SIGNAL);
    uint32_t factor = self->collector_stopped ? 1
                      : in_plugin             ? PLUGIN_TIMEOUT_FACTOR
                                              : CORE_TIMEOUT_FACTOR;
    if (self->silent_ticks < self->timeout_ticks * factor)
        return;
    close_session(self);
    kill(collector, SIGKILL); /* it is not waited for, as it may be stuck in the kernel */
    report_lost_collector(self, ms_format("hung for %u s and was ended",
                                          self->silent_ticks * MS_WATCHDOG_TICK_MS / 1000));
}

void ms_watchdog_detach(struct ms_watchdog *self, int socket)
{
    if (fork() != 0) {
        self->collector = 0;
        return;
    }
    setsid();
    ms_descriptors_redirect_output(-1);
    struct pollfd hang_up = {.fd = socket};
    while (self->collector && poll(&hang_up, 1, MS_WATCHDOG_TICK_MS) <= 0)
        ms_watchdog_check(self);
    if (self->collector && !atomic_load(&self->heartbeat->done)) {
        close_session(self);
        report_lost_collector(self, ms_format("ended early"));
    }
    _exit(0);
}
