/* SPDX-License-Identifier: Apache-2.0 */
/* Limits that the readers share. */
#ifndef MS_PLUGINS_READER_LIMITS_H
#define MS_PLUGINS_READER_LIMITS_H

#include <memscope/plugin.h>

/* Far above what a run gives. They bound the work that one event of a bad file can cause. */
#define MAX_STACK_DEPTH 8192
#define MAX_LABELS 256

static inline size_t count_labels(const ms_label *labels)
{
    size_t count = 0;
    for (; labels; labels = labels->next)
        count++;
    return count;
}

#endif
