/* SPDX-License-Identifier: Apache-2.0 */
/* What /proc tells of a process. */
#ifndef MS_CAPTURE_PROCFS_H
#define MS_CAPTURE_PROCFS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define MS_MAX_ANCESTORS 16 /* that a search through the parents of a process looks at */

#define MS_SIGNAL_BIT(number) (1U << ((number)-1))

struct ms_proc_stat {
    pid_t parent;
    pid_t group;
    pid_t session;
    char state;  /* as ps shows it */
    bool forked; /* and has not called exec since */
    bool killed; /* by a signal; it may still be releasing its memory */
    bool zombie;
    int exit_status;
    uint32_t ignored_signals; /* each as MS_SIGNAL_BIT() */
    uint64_t start_time;      /* in nanoseconds of CLOCK_BOOTTIME */
    uint64_t cpu_time;        /* with that of the children that it has waited for */
    uint64_t resident_bytes;
};

bool ms_proc_stat(pid_t pid, struct ms_proc_stat *stat);
/* A whole file of the process, or none of it if it cannot be read. The caller frees it. */
char *ms_proc_read(pid_t pid, const char *entry, size_t *size);
/* A variable of the environment that the process began with, as a number; else 0. */
uint64_t ms_proc_variable(pid_t pid, const char *name);
/* As ms_command_text(). */
char *ms_proc_command(pid_t pid, bool masked);

#endif
