/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the collector how and when this process exits. Of an orphan, only init would learn that. */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>

MS_PROBE_RESOLVER

static __typeof__(_exit) *real_exit;

/* Not in a ring, as an exit must never wait. A forked child does not join for this. */
static void note_exit(int status)
{
    if (!atomic_load(&membership()->epoch) || ms_is_vfork_child())
        return;
    ms_runtime.region->exit_ticks = read_ticks();
    atomic_store(&ms_runtime.region->exit_status, MS_REGION_EXITED | (uint8_t)status);
}

static void note_exit_after_destructors(int status, void *unused)
{
    (void)unused;
    note_exit(status);
}

/* Handlers run last to first, so a crash in one of the program's is not taken for an exit. */
__attribute__((constructor)) static void watch_exit(void)
{
    real_exit = MS_PROBE_RESOLVE("_exit", NULL);
    ms_probe_mute();
    on_exit(note_exit_after_destructors, NULL);
    ms_probe_unmute();
}

HOOK void _exit(int status)
{
    note_exit(status);
    if (real_exit)
        real_exit(status);
    syscall(SYS_exit_group, status);
    __builtin_unreachable();
}

HOOK void _Exit(int status)
{
    _exit(status);
}
