/* SPDX-License-Identifier: Apache-2.0 */
/* A stream of events in time order, which the source merges with the others. */
#ifndef REPLAY_INPUT_H
#define REPLAY_INPUT_H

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

struct input {
    uint64_t time; /* of the next event */
    /* Publishes the events up to and including the time `until`. False once none is left. */
    bool (*play)(struct input *input, uint64_t until);
    void (*close)(struct input *input);
};

/* Takes over `fd`. `path` is for messages, and must outlast the input. NULL after ms_fail(). */
struct input *recording_open(ms_instance *self, int fd, const char *path);

#endif
