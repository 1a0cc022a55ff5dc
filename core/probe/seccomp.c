/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A seccomp filter may kill a process for a system call that only the probe makes. So each filter
 * that the program installs is evaluated for those calls. The number of filters that are known to
 * be harmless passes to new programs in the environment. A process with more filters does not join.
 */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stdlib.h>

#if defined(__x86_64__)
#define READ_LINK SYS_readlink
#else
#define READ_LINK SYS_readlinkat
#endif

#define PREFIX MS_SECCOMP_VARIABLE "="
#define FORBIDDEN "-1" /* as a count: no process may join */

MS_PROBE_RESOLVER

static const uint32_t calls_to_join[] = {
    SYS_socket, SYS_setsockopt, SYS_getsockopt, SYS_connect, SYS_sendmsg,       SYS_recvmsg,
    SYS_close,  SYS_geteuid,    SYS_openat,     SYS_read,    SYS_rt_sigprocmask};
static const uint32_t calls_to_trace[] = {
    SYS_getpid,    SYS_gettid,         SYS_tgkill,        SYS_kill,   SYS_futex,
    SYS_nanosleep, SYS_prctl,          SYS_mmap,          SYS_munmap, SYS_madvise,
    SYS_getcwd,    SYS_rt_sigprocmask, SYS_clock_gettime, READ_LINK};

/* This process's entry for the environment. It has no value until a filter is installed here. */
static char entry[] = PREFIX "\0\0\0";
static char *const entry_value = entry + sizeof PREFIX - 1;

/* ---- The count of harmless filters ---- */

static long harmless_filters(void)
{
    /* Kept, as the program may clear its environment before it forks. */
    static long inherited = LONG_MAX;
    static bool looked;
    const char *given = looked ? NULL : ms_probe_getenv(MS_SECCOMP_VARIABLE);
    looked = true;
    if (given)
        inherited = ms_parse_count(given);
    return *entry_value ? ms_parse_count(entry_value) : inherited;
}

bool ms_seccomp_lets_join(void)
{
    long harmless = harmless_filters();
    return harmless == LONG_MAX || (harmless >= 0 && ms_seccomp_filter_count() <= harmless);
}

bool ms_seccomp_has_more_filters(void)
{
    return harmless_filters() != LONG_MAX &&
           harmless_filters() != ms_runtime.session->outer_filters;
}

static bool is_entry(const char *variable)
{
    return strncmp(variable, PREFIX, strlen(PREFIX)) == 0;
}

static void set_harmless_filters(long count)
{
    enum { MAX_COUNT = 99 };
    if (count < 0 || count > MAX_COUNT)
        memcpy(entry_value, FORBIDDEN, 2);
    else
        memcpy(entry_value, (char[]){(char)('0' + count / 10), (char)('0' + count % 10)}, 2);
    for (char **variable = environ; variable && *variable; variable++)
        if (is_entry(*variable))
            *variable = entry;
}

size_t ms_seccomp_environment_length(char *const envp[])
{
    size_t length = 0;
    while (*entry_value && envp && envp[length])
        length++;
    return length + 1;
}

char *const *ms_seccomp_environment(char *const envp[], char **copy, size_t length)
{
    if (length == 1)
        return envp;
    for (size_t at = 0; at < length; at++)
        copy[at] = envp[at] && is_entry(envp[at]) ? entry : envp[at];
    return copy;
}

/* ---- Hooks ---- */

/* Before the filter is installed, as afterwards it may be too late to tell the collector. */
static void restrict_tracing(bool can_trace)
{
    ms_send_bytes(MS_RECORD_SANDBOXED, can_trace, NULL, 0);
    set_harmless_filters(-1);
    if (!can_trace) {
        ms_runtime.calls_forbidden = true;
        ms_session_leave();
    }
}

bool ms_seccomp_before_install(const struct sock_fprog *filter)
{
    /* The memory of a vfork child is its parent's. The program that it starts counts filters. */
    if (ms_runtime.calls_forbidden || ms_is_vfork_child())
        return false;
    bool can_trace = ms_seccomp_allows(filter, calls_to_trace, MS_COUNT(calls_to_trace));
    if (can_trace && ms_seccomp_allows(filter, calls_to_join, MS_COUNT(calls_to_join)))
        return true;
    restrict_tracing(can_trace);
    return false;
}

void ms_seccomp_installed_harmless(void)
{
    long count = harmless_filters();
    if (count >= 0 && count != LONG_MAX)
        set_harmless_filters(count + 1);
}

static long enter_kernel(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long result = number;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    long result = x0;
#endif
    enum { MAX_ERRNO = 4095 };
    if (result >= 0 || result < -MAX_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}

/* Until libc is found, the kernel is called directly: an allocator that starts cannot dlsym. */
static long (*real_syscall)(long, long, long, long, long, long, long) = enter_kernel;

__attribute__((constructor)) static void resolve(void)
{
    void *found = MS_PROBE_RESOLVE("syscall", NULL);
    if (found)
        real_syscall = found;
}

static long install_filter(long operation, long flags, const struct sock_fprog *filter)
{
    /* libseccomp finds out what the kernel has by calls that are meant to fail. */
    bool installs = operation == SECCOMP_SET_MODE_STRICT
                        ? !flags && !filter
                        : operation == SECCOMP_SET_MODE_FILTER && filter;
    bool harmless = installs && ms_seccomp_before_install(filter);
    long result = real_syscall(SYS_seccomp, operation, flags, (long)filter, 0, 0, 0);
    if (harmless && result == 0)
        ms_seccomp_installed_harmless();
    return result;
}

/* libc has no function for seccomp(2). */
HOOK long syscall(long number, ...)
{
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (size_t at = 0; at < MS_COUNT(words); at++)
        words[at] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_seccomp)
        return install_filter((int)words[0], (int)words[1], (const struct sock_fprog *)words[2]);
    return real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
