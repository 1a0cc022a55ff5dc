/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tells the collector how and when this process exits. Of an orphan, only init would learn that.
 * It uses no ring and no system call: an exit must not wait, and a seccomp filter may allow no
 * more.
 */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>

MS_PROBE_RESOLVER

static __typeof__(_exit) *real_exit;
static __typeof__(quick_exit) *real_quick_exit;

/* A forked child does not join for this. */
static void note_exit(int status)
{
    if (!atomic_load(&membership()->epoch))
        return;
    ms_this_thread.exited = true;
    ms_runtime.region->exit_ticks = read_ticks();
    atomic_store(&ms_runtime.region->exit_status, MS_REGION_EXITED | (uint8_t)status);
}

void ms_exit_take_back(void)
{
    if (ms_this_thread.exited && atomic_load(&membership()->epoch))
        atomic_store(&ms_runtime.region->exit_status, MS_REGION_REPORTS_EXIT);
    ms_this_thread.exited = false;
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
    real_quick_exit = MS_PROBE_RESOLVE("quick_exit", NULL);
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

/* These two call the kernel without passing through the hooks above. */

HOOK void quick_exit(int status)
{
    note_exit(status);
    (real_quick_exit ?: (__typeof__(quick_exit) *)MS_PROBE_RESOLVE("quick_exit", NULL))(status);
    __builtin_unreachable();
}

HOOK int daemon(int keep_folder, int keep_descriptors)
{
    __typeof__(daemon) *real_daemon = MS_PROBE_RESOLVE("daemon", NULL);
    note_exit(0);
    int result = real_daemon(keep_folder, keep_descriptors);
    ms_exit_take_back();
    return result;
}
