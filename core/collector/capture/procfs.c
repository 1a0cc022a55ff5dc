/* SPDX-License-Identifier: Apache-2.0 */
/* What /proc tells of a process. */
#include "capture/collector.h"
#include "capture/command.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_COMMAND 4096

/* Returns the length read, and ends the text with a NUL. */
static size_t read_entry(pid_t pid, const char *entry, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, entry);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    length = length < 0 ? 0 : length;
    text[length] = '\0';
    return (size_t)length;
}

bool ms_proc_stat(pid_t pid, struct ms_proc_stat *stat)
{
    /* Numbered as in proc(5). */
    enum { PARENT = 4, THREADS = 20, START = 22, RESIDENT = 24, EXIT_CODE = 52 };
    char text[2048];
    read_entry(pid, "stat", text, sizeof text);
    char *at = strrchr(text, ')'); /* the name before it may hold anything */
    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    at += 3;
    uint64_t fields[EXIT_CODE + 1];
    for (size_t field = PARENT; field <= EXIT_CODE; field++)
        fields[field] = strtoull(at, &at, 10);
    *stat = (struct ms_proc_stat){
        .parent = (pid_t)fields[PARENT],
        .zombie = state == 'Z' && fields[THREADS] <= 1, /* a main thread may leave first */
        .exit_status = (int)fields[EXIT_CODE],
        .start_ticks = fields[START],
        .resident_bytes = fields[RESIDENT] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    return true;
}

char *ms_proc_command(pid_t pid, bool masked)
{
    char words[MAX_COMMAND];
    return ms_command_text(pid, words, read_entry(pid, "cmdline", words, sizeof words), masked);
}
