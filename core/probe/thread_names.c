/* SPDX-License-Identifier: Apache-2.0 */
/* Follows a thread's name after its first event, which is when most threads get theirs. */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/prctl.h>

#define LONGEST_NAME 15

MS_PROBE_RESOLVER

static __typeof__(prctl) *real_prctl;
static __typeof__(pthread_setname_np) *real_setname;

/* Early, because a child between fork and exec is no place for dlsym. */
__attribute__((constructor)) static void resolve(void)
{
    real_prctl = MS_PROBE_RESOLVE("prctl", NULL);
    real_setname = MS_PROBE_RESOLVE("pthread_setname_np", NULL);
}

static void report_name(uint32_t tid, const char *name)
{
    /* A name is no cause to join, and that of a vfork child is not its parent's. */
    if (atomic_load(&membership()->epoch) && !ms_is_vfork_child())
        ms_send_bytes(MS_RECORD_RENAMED, tid, name, strnlen(name, LONGEST_NAME));
}

HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
    if (!real_setname)
        resolve();
    int error = real_setname(thread, name);
    /* The kernel's number for a thread's clock is the one public trace of its tid. */
    clockid_t clock;
    if (!error && pthread_getcpuclockid(thread, &clock) == 0)
        report_name((uint32_t)~clock >> 3, name);
    return error;
}

HOOK int prctl(int option, ...)
{
    unsigned long words[4];
    va_list rest;
    va_start(rest, option);
    for (size_t at = 0; at < MS_COUNT(words); at++)
        words[at] = va_arg(rest, unsigned long);
    va_end(rest);
    bool installs_filter =
        option == PR_SET_SECCOMP && (words[0] == SECCOMP_MODE_STRICT || words[1]);
    const struct sock_fprog *filter = words[0] == SECCOMP_MODE_STRICT ? NULL : (void *)words[1];
    bool harmless = installs_filter && ms_seccomp_before_install(filter);
    /* Until libc is found, the kernel serves: an allocator that is starting up cannot dlsym. */
    int result = real_prctl
                     ? real_prctl(option, words[0], words[1], words[2], words[3])
                     : (int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
    if (harmless && result == 0)
        ms_seccomp_installed_harmless();
    if (option == PR_SET_NAME && result == 0 && !ms_runtime.calls_forbidden)
        report_name((uint32_t)syscall(SYS_gettid), (const char *)words[0]);
    return result;
}
