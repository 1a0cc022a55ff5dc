/* SPDX-License-Identifier: Apache-2.0 */
/* Watches the collector from outside, and reports it if it hangs or dies. */
#ifndef MS_CAPTURE_WATCHDOG_H
#define MS_CAPTURE_WATCHDOG_H

#include "host/heartbeat.h"
#include "wire/protocol.h"

#define MS_WATCHDOG_TICK_MS 250

struct ms_watchdog {
    struct ms_heartbeat *heartbeat;
    struct ms_session *session;
    pid_t collector; /* 0 once it has ended */
    int status;      /* then 0 or an ms_status */
    unsigned shard;  /* its number, if the collector is one */
    bool collector_stopped;
    uint32_t last_beats;
    uint32_t silent_ticks; /* counted, not timed, so that a suspended job does not look hung */
    uint32_t timeout_ticks;
    uint64_t tick_due;
};

struct ms_watchdog ms_watchdog_of(pid_t collector, struct ms_heartbeat *heartbeat,
                                  struct ms_session *session);
/* Call it at least once in each tick. */
void ms_watchdog_check(struct ms_watchdog *watchdog);
/* The collector has stopped, continued or ended. `status` is from waitpid(). */
void ms_watchdog_note_status(struct ms_watchdog *watchdog, int status);
/* Goes on in a new background process, until the collector closes `socket`. */
void ms_watchdog_detach(struct ms_watchdog *watchdog, int socket);

#endif
