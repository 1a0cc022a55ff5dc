/* SPDX-License-Identifier: Apache-2.0 */
/* Allocations, frees and accesses that wait to be applied as a batch. */
#ifndef MS_HOST_BACKLOG_H
#define MS_HOST_BACKLOG_H

#include "util/util.h"

#define MS_BACKLOG_LENGTH 128
#define MS_BACKLOG_MAX_RANK 8 /* an access of a tensor with more dimensions does not wait */

struct ms_backlog {
    size_t count;
    size_t applied;
    size_t access_count;
    struct ms_host *host;
    ms_event events[MS_BACKLOG_LENGTH];
    struct ms_waiting_access {
        const ms_event *event;
        ms_tensor tensor;
        int64_t shape[MS_BACKLOG_MAX_RANK];
    } accesses[MS_BACKLOG_LENGTH];
};

void ms_backlog_apply(struct ms_backlog *backlog);

/* Applies what waits. Call it before any other event, and before reading the blocks. */
static inline void ms_backlog_clear(struct ms_backlog *backlog)
{
    if (backlog->count && !backlog->applied)
        ms_backlog_apply(backlog);
}

/* Room for a well-formed MS_ALLOC or MS_FREE, which the caller fills in at once. */
static inline ms_event *ms_backlog_add(struct ms_backlog *backlog)
{
    if (ms_unlikely(backlog->count == MS_COUNT(backlog->events)))
        ms_backlog_apply(backlog);
    return &backlog->events[backlog->count++];
}

/* Copies a well-formed MS_ACCESS that has no text, with its tensor. */
void ms_backlog_add_access(struct ms_backlog *backlog, const ms_event *access);

#endif
