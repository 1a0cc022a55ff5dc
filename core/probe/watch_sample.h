/* SPDX-License-Identifier: Apache-2.0 */
/* Takes the content of watched memory once. */
#ifndef MS_PROBE_WATCH_SAMPLE_H
#define MS_PROBE_WATCH_SAMPLE_H

#include <memscope/watch.h>

struct ms_watched {
    ms_watch_range range;
    uint64_t id;
    char name[128];
};

/* Sends MS_CONTENT, and with `full` the bytes too. False, after a notice, if it cannot be read. */
bool ms_watch_sample(const struct ms_watched *watched, const ms_watch_operator *op, uint16_t flags,
                     bool full);

#endif
