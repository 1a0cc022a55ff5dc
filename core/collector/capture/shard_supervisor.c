/* SPDX-License-Identifier: Apache-2.0 */
/* Forks the shards from a collector that has opened no plugin, and ends any that hangs. */
#include "capture/collector.h"
#include "capture/descriptors.h"
#include "capture/signals.h"
#include "capture/watchdog.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STARTS, CHILD_SIGNALS };

struct shard_supervisor {
    struct ms_collector_setup setup;
    struct pollfd polled[2];
    MS_ARRAY(struct ms_watchdog) watchdogs;
};

/* If this fails, the first collector sees the channel close, and keeps the rank. */
static void start_shard(struct shard_supervisor *self, struct ms_shard_start *start,
                        const int fds[2])
{
    struct ms_collector_setup *setup = &self->setup;
    setup->listener = fds[0];
    setup->session_fd = fds[1];
    setup->session = ms_shared_map(sizeof *setup->session, setup->session_fd);
    setup->heartbeat = ms_shared_map(sizeof *setup->heartbeat, -1);
    bool mapped = fds[1] >= 0 && setup->session && setup->heartbeat;
    pid_t shard = mapped ? fork() : -1;
    if (shard == 0) {
        close(self->polled[CHILD_SIGNALS].fd);
        setup->pipeline->output = start->run_folder;
        setup->pipeline->shard = start->number;
        exit(ms_collect(setup));
    }
    struct ms_watchdog watchdog = ms_watchdog_of(shard, setup->heartbeat, setup->session);
    watchdog.shard = start->number;
    if (shard > 0)
        *MS_ARRAY_PUSH(self->watchdogs) = watchdog;
    close(fds[0]);
    close(fds[1]);
}

static void read_start(struct shard_supervisor *self)
{
    struct ms_shard_start start;
    int fds[2];
    if (ms_descriptors_receive(self->polled[STARTS].fd, (struct iovec){&start, sizeof start},
                               fds) == sizeof start)
        start_shard(self, &start, fds);
    else
        self->polled[STARTS].fd = -1;
}

/* Returns how many still run. */
static size_t watch_shards(struct shard_supervisor *self)
{
    size_t running = 0;
    for (size_t at = 0; at < self->watchdogs.count; at++) {
        struct ms_watchdog *watchdog = &self->watchdogs.items[at];
        int status;
        if (watchdog->collector &&
            waitpid(watchdog->collector, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0)
            ms_watchdog_note_status(watchdog, status);
        ms_watchdog_check(watchdog);
        running += watchdog->collector != 0;
    }
    return running;
}

void ms_supervise_shards(struct ms_collector_setup setup, int socket)
{
    /* If the first collector dies, its peers must see these close. */
    close(setup.supervisor);
    close(setup.listener);
    close(setup.session_fd);
    setup.supervisor = -1;
    ms_descriptors_redirect_output(socket);
    struct shard_supervisor self = {setup,
                                    {{STDERR_FILENO, POLLIN}, {ms_signal_fd(SIGCHLD), POLLIN}}};
    while (watch_shards(&self) || self.polled[STARTS].fd >= 0) {
        poll(self.polled, MS_COUNT(self.polled), self.watchdogs.count ? MS_WATCHDOG_TICK_MS : -1);
        struct signalfd_siginfo info;
        if (self.polled[CHILD_SIGNALS].revents)
            (void)!read(self.polled[CHILD_SIGNALS].fd, &info, sizeof info);
        if (self.polled[STARTS].revents)
            read_start(&self);
    }
    int status = 0;
    for (size_t at = 0; at < self.watchdogs.count; at++)
        status = status ?: self.watchdogs.items[at].status;
    _exit(status);
}
