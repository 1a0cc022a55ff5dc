/* SPDX-License-Identifier: Apache-2.0 */
/* Reads a pickle of plain data as a stream. It runs nothing. */
#ifndef SNAPSHOT_UNPICKLE_H
#define SNAPSHOT_UNPICKLE_H

#include "values.h"

/*
 * Gets each finished list or dictionary, and may return a smaller value in its place. VALUE_UNSET
 * keeps it as it is. This is what keeps a large file small in memory.
 */
typedef value converter(void *context, unsigned type, const value *items, size_t count);

struct pickle {
    ms_instance *self;
    const char *path;
    int fd;
    struct values *values;
    converter *convert;
    void *context;
    uint64_t bytes_read;
};

/* Returns the pickled object, unless it sets the fault of `values`. */
value unpickle(struct pickle *pickle);

#endif
