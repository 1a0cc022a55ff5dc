/* SPDX-License-Identifier: Apache-2.0 */
/* Allocations and frees that wait to be applied as a batch. */
#ifndef MS_HOST_BACKLOG_H
#define MS_HOST_BACKLOG_H

#include "util/util.h"

struct ms_backlog {
    size_t count;
    size_t applied;
    struct ms_host *host;
    ms_event events[128];
};

void ms_backlog_apply(struct ms_backlog *backlog);

/* Comes before any other event, and before any look at the blocks. */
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

#endif
