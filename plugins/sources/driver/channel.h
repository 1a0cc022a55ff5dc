/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the devices' task logs from the driver, on one thread, and sends them on. */
#ifndef MS_DRIVER_CHANNEL_H
#define MS_DRIVER_CHANNEL_H

#include "../ascend/ascend.h"
#include "protocol.h"

enum channel_result {
    CHANNEL_OPENED,
    CHANNEL_TAKEN,       /* another profiler in this process has it */
    CHANNEL_UNAVAILABLE, /* the user has been told why */
};

/* The device is below DRIVER_MAX_DEVICES, and its channel is not open. */
enum channel_result channel_open(uint32_t device);

/* Sends what is left in the channel first. Does nothing if it is not open. */
void channel_close(uint32_t device);

/* In the child of a fork: the channels and the thread are the parent's. */
void channel_forget_all(void);

static inline void driver_send(const struct driver_message *message, size_t size)
{
    ms_probe_send(ASCEND_KEY("driver"), message, size, false);
}

#endif
