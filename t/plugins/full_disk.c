/* SPDX-License-Identifier: Apache-2.0 */
/* Preloaded: files whose path holds $FULL_DISK_FILES cannot grow past $FULL_DISK_BYTES. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How much of a write fits. */
static size_t room(int file, off_t offset, size_t length)
{
    const char *files = getenv("FULL_DISK_FILES"), *bytes = getenv("FULL_DISK_BYTES");
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (!files || !bytes || readlink(link, path, sizeof path - 1) < 0 ||
        !strstr(basename(path), files))
        return length;
    off_t left = strtol(bytes, NULL, 10) - offset;
    return left <= 0 ? 0 : (size_t)left < length ? (size_t)left : length;
}

static ssize_t limited(long call, int file, const void *data, size_t length, off_t offset)
{
    size_t fits = room(file, offset, length);
    if (length && !fits) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(call, file, data, fits, offset);
}

__attribute__((visibility("default"))) ssize_t write(int fd, const void *buf, size_t n)
{
    return limited(SYS_write, fd, buf, n, lseek(fd, 0, SEEK_CUR));
}

__attribute__((visibility("default"))) ssize_t pwrite64(int fd, const void *buf, size_t n,
                                                        off64_t offset)
{
    return limited(SYS_pwrite64, fd, buf, n, offset);
}
