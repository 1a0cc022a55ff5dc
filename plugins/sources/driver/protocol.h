/* SPDX-License-Identifier: Apache-2.0 */
/* What the driver source's probe sends, and what both halves know of the vendor's records. */
#ifndef MS_DRIVER_PROTOCOL_H
#define MS_DRIVER_PROTOCOL_H

#include <memscope/types.h>

#define DRIVER_MAX_DEVICES 64

enum driver_message_type {
    DRIVER_NAME,        /* value: the runtime's id of a name; extra: its key */
    DRIVER_HOST_RECORD, /* value: driver_record_flag; the bytes are one compact record */
    DRIVER_OPEN,        /* value: the counter's kHz; extra: the log_format */
    DRIVER_CLOCK_BEGIN, /* starts a round of readings */
    DRIVER_CLOCK, /* value: the counter, read since the last message; extra: readings to come */
    DRIVER_LOG,   /* the bytes come from the channel, and are cut anywhere */
};

enum driver_record_flag {
    DRIVER_IN_GRAPH = 1 << 0, /* reported once, run many times */
    DRIVER_WANTED = 1 << 1,   /* inside the capture window */
};

/* Followed by the bytes, if the type has any. */
struct driver_message {
    uint32_t type;
    uint32_t device;
    uint64_t value;
    uint64_t extra;
};

/* The records of a device's task log. */
enum log_format { LOG_HWTS, LOG_STARS, LOG_STARS_SHORT, LOG_FORMAT_COUNT };

/* MsprofCompactInfo, as far as a task's record uses it. */
struct host_record {
    uint16_t magic;
    uint16_t level;
    uint32_t type;
    uint32_t thread;
    uint32_t length;
    uint64_t time;
    uint16_t device; /* in RECORD_EXPANDED, the low byte says whether ids are expanded */
    uint16_t stream;
    uint32_t task;
    uint64_t task_type;
    uint64_t name;
};

/* Type 808 repeats an 802 for a captured graph, and is not needed. */
enum { RECORD_LEVEL_RUNTIME = 5000, RECORD_TASK = 802, RECORD_EXPANDED = 804 };

/* The runtime's name for a type of task that is a kernel; NULL for copies, events and the like. */
static inline const char *kernel_type_name(uint64_t task_type)
{
    switch (task_type) {
    case 0:
        return "KERNEL_AICORE";
    case 1:
        return "KERNEL_AICPU";
    case 52:
        return "FFTS_PLUS";
    case 66:
        return "KERNEL_AIVEC";
    case 107:
        return "KERNEL_FUSION";
    case 108:
        return "KERNEL_MIX_AIC";
    case 109:
        return "KERNEL_MIX_AIV";
    case 600:
        return "KERNEL_SIMT";
    default:
        return NULL;
    }
}

#endif
