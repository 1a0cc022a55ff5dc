/* SPDX-License-Identifier: Apache-2.0 */
/* A stream of events in time order, which the source merges with the others. */
#ifndef REPLAY_INPUT_H
#define REPLAY_INPUT_H

#include <memscope/plugin.h>

struct input {
    uint64_t time; /* of the next event */
    /* Publishes the events up to and including the time `until`. False once none is left. */
    bool (*play)(struct input *input, uint64_t until);
    void (*close)(struct input *input);
};

#endif
