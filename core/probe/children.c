/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the collector how a child ended, which its parent learns, and who killed it. */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

MS_PROBE_RESOLVER

static __typeof__(wait4) *real_wait4;
static __typeof__(waitpid) *real_waitpid;
static __typeof__(waitid) *real_waitid;
static __typeof__(kill) *real_kill;
static __typeof__(killpg) *real_killpg;

/* Early, because a SIGCHLD handler is no place for dlsym. */
__attribute__((constructor)) static void find_real_functions(void)
{
    real_waitpid = MS_PROBE_RESOLVE("waitpid", NULL);
    real_wait4 = MS_PROBE_RESOLVE("wait4", NULL);
    real_waitid = MS_PROBE_RESOLVE("waitid", NULL);
    real_kill = MS_PROBE_RESOLVE("kill", NULL);
    real_killpg = MS_PROBE_RESOLVE("killpg", NULL);
}

static void report_child(pid_t pid, int status)
{
    ms_exit_take_back();
    struct ms_writer *writer = pid > 0 ? writer_enter() : NULL;
    if (!writer)
        return;
    struct ms_child_record *record = writer_reserve(writer, sizeof *record);
    if (record) {
        record->pid = (uint32_t)pid;
        record->status = status;
        writer_commit(writer, &record->header, MS_RECORD_CHILD, sizeof *record);
    }
    writer_leave(writer);
}

HOOK pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    if (!real_wait4)
        find_real_functions();
    int own_status;
    status = status ? status : &own_status;
    /* In older releases of glibc a thread cannot be cancelled in wait4, as it can in waitpid. */
    pid_t child =
        usage ? real_wait4(pid, status, options, usage) : real_waitpid(pid, status, options);
    if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        report_child(child, *status);
    return child;
}

HOOK pid_t wait3(int *status, int options, struct rusage *usage)
{
    return wait4(-1, status, options, usage);
}

HOOK pid_t waitpid(pid_t pid, int *status, int options)
{
    return wait4(pid, status, options, NULL);
}

HOOK pid_t wait(int *status)
{
    return wait4(-1, status, 0, NULL);
}

HOOK int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    if (!real_waitid)
        find_real_functions();
    int result = real_waitid(type, id, info, options);
    if (result != 0 || !info)
        return result;
    if (info->si_code == CLD_EXITED)
        report_child(info->si_pid, W_EXITCODE(info->si_status, 0));
    else if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)
        report_child(info->si_pid, W_EXITCODE(0, info->si_status));
    return result;
}

#define KILL_WAIT_NS 2000000000 /* for a shard that is behind */

/* Before the signal, so that it is ordered before its target's end. `target` is as in kill(). */
static void report_signal(int64_t target, int number)
{
    if (!real_killpg)
        find_real_functions();
    int64_t leader = target < 0 ? -target : target;
    bool is_self = target > 0 && target == membership()->pid;
    if (ms_is_stop_signal(number) && target != -1 && !is_self)
        ms_send_bytes(MS_RECORD_STOP_SIGNAL, (uint64_t)number << 32 | (uint32_t)target, NULL, 0);
    else if (number == SIGKILL && leader > 1 && leader != membership()->pid)
        ms_probe_emit(&(ms_probe_event){
            .kind = MS_SYSTEM, .id = (uint64_t)leader, .name = name_key(MS_SENDS_SIGKILL)});
    else
        return;
    /* A shard must pass it on first, as the target may be with another collector. */
    static atomic_bool has_waited_in_vain;
    struct ms_writer *writer = writer_enter();
    if (writer && ms_runtime.session->of_shard && !has_waited_in_vain)
        has_waited_in_vain = !ms_writer_flush(writer, KILL_WAIT_NS);
    if (writer)
        writer_leave(writer);
}

HOOK int kill(pid_t pid, int number)
{
    report_signal(pid, number);
    return real_kill(pid, number);
}

HOOK int killpg(pid_t group, int number)
{
    report_signal(-(int64_t)group, number);
    return real_killpg(group, number);
}
