/* SPDX-License-Identifier: Apache-2.0 */
/* How much host memory a process may use, and whether the kernel's OOM killer has ended it. */
#ifndef MS_CAPTURE_LIMIT_H
#define MS_CAPTURE_LIMIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the processes of one memory cgroup share. */
struct ms_limit {
    uint64_t bytes; /* the container's limit or the machine's memory, whichever has less room */
    uint64_t room;  /* includes the page cache, which the kernel drops first */
    bool of_container;

    struct ms_limit *next;
    char *cgroup; /* as /proc names it */
    char *folder; /* NULL if it is not mounted */
    size_t mount_length;
    const struct ms_cgroup_files *files;
    const char *proc;
    uint64_t read_time;
    uint64_t kills;
    uint64_t unclaimed_kills;
    uint64_t kill_time;
};

/* Finds the process's limit in the list, or adds it. `proc` is where procfs is; it is kept. */
struct ms_limit *ms_limit_of(struct ms_limit **list, const char *proc, uint32_t pid);
/* Reads the figures again if they are a second old. Times are in nanoseconds, and not 0. */
void ms_limit_update(struct ms_limit *limit, uint64_t now);
/* For a process that has died of SIGKILL: whether the kernel has just counted a kill for it. */
bool ms_limit_claim_kill(struct ms_limit *limit, uint64_t now);
void ms_limits_free(struct ms_limit *list);

#endif
