/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/procfs.h"
#include "capture/command.h"
#include "util/util.h"

#include <envz.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_COMMAND 4096
#define PF_FORKNOEXEC 0x40 /* from the kernel's sched.h */
#define PF_SIGNALED 0x400

static int open_entry(pid_t pid, const char *entry)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, entry);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Returns the length read, and ends the text with a NUL. */
static size_t read_entry(pid_t pid, const char *entry, char *text, size_t size)
{
    int fd = open_entry(pid, entry);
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
    enum {
        PARENT = 4,
        GROUP = 5,
        SESSION = 6,
        FLAGS = 9,
        FIRST_TIME = 14,
        THREADS = 20,
        START = 22,
        RESIDENT = 24,
        PENDING_SIGNALS = 31,
        IGNORED_SIGNALS = 33,
        EXIT_CODE = 52
    };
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
    uint64_t tick = MS_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    const uint64_t *times = &fields[FIRST_TIME]; /* user and system; its own, then its children's */
    *stat = (struct ms_proc_stat){
        .parent = (pid_t)fields[PARENT],
        .zombie = state == 'Z' && fields[THREADS] <= 1, /* the main thread may end first */
        .exit_status = (int)fields[EXIT_CODE],
        .group = (pid_t)fields[GROUP],
        .session = (pid_t)fields[SESSION],
        .ignored_signals = (uint32_t)fields[IGNORED_SIGNALS],
        .state = state,
        .forked = fields[FLAGS] & PF_FORKNOEXEC,
        .killed = fields[FLAGS] & PF_SIGNALED || fields[PENDING_SIGNALS] & MS_SIGNAL_BIT(SIGKILL),
        .start_time = fields[START] * tick,
        .cpu_time = (times[0] + times[1] + times[2] + times[3]) * tick,
        .resident_bytes = fields[RESIDENT] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    return true;
}

char *ms_proc_command(pid_t pid, bool masked)
{
    char words[MAX_COMMAND];
    return ms_command_text(pid, words, read_entry(pid, "cmdline", words, sizeof words), masked);
}

char *ms_proc_read(pid_t pid, const char *entry, size_t *size)
{
    int fd = open_entry(pid, entry);
    char *text = NULL;
    size_t capacity = 0;
    *size = 0;
    for (ssize_t length = 1; fd >= 0 && length > 0; *size += length > 0 ? (size_t)length : 0) {
        text = ms_grow(text, &capacity, *size + BUFSIZ, 1);
        length = read(fd, text + *size, capacity - *size);
    }
    if (fd >= 0)
        close(fd);
    return text;
}

uint64_t ms_proc_variable(pid_t pid, const char *name)
{
    size_t size;
    char *variables = ms_proc_read(pid, "environ", &size);
    const char *value = size && !variables[size - 1] ? envz_get(variables, size, name) : NULL;
    uint64_t number = value ? strtoull(value, NULL, 10) : 0;
    free(variables);
    return number;
}
