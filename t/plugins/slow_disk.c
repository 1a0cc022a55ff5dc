/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Preloaded: a disk that stalls, as a network file system does. While the file $SLOW_DISK_STALL
 * exists, writes to a run's folder do not return, and take no signal.
 */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void stall(int file)
{
    const char *flag = getenv("SLOW_DISK_STALL");
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (!flag || readlink(link, path, sizeof path - 1) < 0 || !strstr(path, "/memscope-out/"))
        return;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    while (access(flag, F_OK) == 0)
        usleep(20000);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

__attribute__((visibility("default"))) ssize_t write(int fd, const void *buf, size_t n)
{
    stall(fd);
    return syscall(SYS_write, fd, buf, n);
}

__attribute__((visibility("default"))) ssize_t pwrite64(int fd, const void *buf, size_t n,
                                                        off64_t offset)
{
    stall(fd);
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}
