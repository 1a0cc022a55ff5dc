/* SPDX-License-Identifier: Apache-2.0 */
/* Decodes a device's task log. */
#ifndef MS_DRIVER_LOG_H
#define MS_DRIVER_LOG_H

#include "protocol.h"

/* The start or the end of a task. */
struct log_entry {
    uint64_t key; /* as log_key() */
    uint64_t ticks;
    bool is_end;
};

struct log_decoder {
    enum log_format format;
    bool expanded; /* the runtime allows more streams, and packs their ids another way */
    size_t carried;
    unsigned char partial[64];
};

typedef void log_handler(void *context, const struct log_entry *entry);

/* Takes any bytes. A record that they cut short is completed by the next call. */
void log_feed(struct log_decoder *decoder, const void *bytes, size_t size, log_handler *handler,
              void *context);

/* What the log will call the task that the host knows by these ids. */
uint64_t log_key(enum log_format format, uint32_t stream, uint32_t task);

#endif
