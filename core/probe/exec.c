/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tells the collector which programs to expect, so that it can name those that never join. Nothing
 * is added to the environment: a program started with a cleared one must see it cleared.
 */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>

MS_PROBE_RESOLVER

static struct {
    __typeof__(execve) *execve;
    __typeof__(execvpe) *execvpe;
    __typeof__(fexecve) *fexecve;
    __typeof__(posix_spawn) *posix_spawn;
    __typeof__(posix_spawnp) *posix_spawnp;
} real;

/* Early, because a vfork child is no place for dlsym. */
__attribute__((constructor)) static void resolve(void)
{
    if (real.posix_spawnp)
        return;
    real.execve = MS_PROBE_RESOLVE("execve", NULL);
    real.execvpe = MS_PROBE_RESOLVE("execvpe", NULL);
    real.fexecve = MS_PROBE_RESOLVE("fexecve", NULL);
    real.posix_spawn = MS_PROBE_RESOLVE("posix_spawn", NULL);
    real.posix_spawnp = MS_PROBE_RESOLVE("posix_spawnp", NULL);
}

/* A pid of 0 stands for this process. */
static void report_program(uint16_t type, long pid, const char *program)
{
    if (ms_session_join())
        ms_send_bytes(type, (uint64_t)(pid ? pid : syscall(SYS_getpid)), program,
                      program ? strnlen(program, MS_MAX_TEXT) : 0);
}

static void exec_begins(const char *program)
{
    resolve();
    report_program(MS_RECORD_EXEC, 0, program);
}

static int exec_failed(int result)
{
    report_program(MS_RECORD_EXEC_FAILED, 0, NULL);
    return result;
}

/* Declares `name`. It is on the stack, as a vfork child must not allocate. */
#define ENVIRONMENT(name, envp)                                                                    \
    size_t length = ms_seccomp_environment_length(envp);                                           \
    char *copy[length];                                                                            \
    char *const *(name) = ms_seccomp_environment(envp, copy, length)

HOOK int execve(const char *path, char *const argv[], char *const envp[])
{
    exec_begins(path);
    ENVIRONMENT(passed, envp);
    return exec_failed(real.execve(path, argv, passed));
}

HOOK int execvpe(const char *file, char *const argv[], char *const envp[])
{
    exec_begins(file);
    ENVIRONMENT(passed, envp);
    return exec_failed(real.execvpe(file, argv, passed));
}

HOOK int fexecve(int fd, char *const argv[], char *const envp[])
{
    exec_begins(argv[0]);
    ENVIRONMENT(passed, envp);
    return exec_failed(real.fexecve(fd, argv, passed));
}

/* libc's other forms call the kernel without passing through the hooks above. */

HOOK int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

HOOK int execvp(const char *file, char *const argv[])
{
    return execvpe(file, argv, environ);
}

static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *argv[count];
    argv[0] = (char *)first;
    for (size_t at = 1; at < count; at++)
        argv[at] = va_arg(rest, char *);
    return exec(path, argv, has_environment ? va_arg(rest, char *const *) : environ);
}

#define LIST_HOOK(name, exec, has_environment)                                                     \
    HOOK int name(const char *path, const char *first, ...)                                        \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(exec, path, first, rest, has_environment);                          \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_HOOK(execl, execve, false)
LIST_HOOK(execlp, execvpe, false)
LIST_HOOK(execle, execve, true)

#define SPAWN_HOOK(name)                                                                           \
    HOOK int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,         \
                  const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])     \
    {                                                                                              \
        pid_t own_pid;                                                                             \
        pid = pid ? pid : &own_pid;                                                                \
        resolve();                                                                                 \
        ENVIRONMENT(passed, envp);                                                                 \
        int error = real.name(pid, path, actions, attributes, argv, passed);                       \
        if (!error)                                                                                \
            report_program(MS_RECORD_SPAWNED, *pid, path);                                         \
        return error;                                                                              \
    }

SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)
