/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_WIRE_SECCOMP_H
#define MS_WIRE_SECCOMP_H

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How many of a process's seccomp filters are known to allow the probe's system calls. */
#define MS_SECCOMP_VARIABLE "MEMSCOPE_SECCOMP"

/*
 * The filters of this thread, or 0 with no /proc. Linux before 5.9 tells only whether there are
 * any. This uses little stack and no heap, as the probe calls it.
 */
static inline long ms_seccomp_filter_count(void)
{
    static const char key[] = "\nSeccomp"; /* the line of the mode, then that of the count */
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    long values[2] = {0};
    size_t matched = 0, lines = 0;
    char text[256];
    for (long size; (size = syscall(SYS_read, fd, text, sizeof text)) > 0;) {
        for (const char *at = text; at < text + size; at++) {
            if (*at == '\n') {
                lines += matched == sizeof key - 1;
                matched = 1;
            } else if (matched < sizeof key - 1) {
                matched = *at == key[matched] ? matched + 1 : 0;
            } else if (*at >= '0' && *at <= '9' && lines < 2) {
                values[lines] = values[lines] * 10 + (*at - '0');
            }
        }
    }
    syscall(SYS_close, fd);
    return values[1] ? values[1] : values[0] != 0;
}

#endif
