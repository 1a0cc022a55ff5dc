/* SPDX-License-Identifier: Apache-2.0 */
/* The host's progress, in shared memory, so the supervisor can read it even after a crash. */
#ifndef MS_HOST_HEARTBEAT_H
#define MS_HOST_HEARTBEAT_H

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define MS_NAMED_INSTANCES 64
/* From the supervisor: give up on the plugin that is running. */
#define MS_HANG_SIGNAL SIGXCPU

struct ms_heartbeat {
    _Atomic uint32_t beats;   /* changes as long as work gets done */
    _Atomic uint32_t calling; /* the instance whose callback runs; 0 for the core */
    _Atomic bool done;        /* the outputs are complete */
    bool program_runs;
    _Atomic uint64_t events; /* as of the last flush */
    char folder[PATH_MAX];   /* once the program has started */
    char names[MS_NAMED_INSTANCES][48];
};

static inline void ms_heartbeat_tick(struct ms_heartbeat *heartbeat)
{
    uint32_t beats = atomic_load_explicit(&heartbeat->beats, memory_order_relaxed);
    atomic_store_explicit(&heartbeat->beats, beats + 1, memory_order_relaxed);
}

#endif
