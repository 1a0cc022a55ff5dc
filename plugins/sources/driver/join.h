/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Pairs a device's log with the tasks that the host submitted. The runtime reports a task before it
 * submits it, so a task is always known before its log entries come.
 */
#ifndef MS_DRIVER_JOIN_H
#define MS_DRIVER_JOIN_H

#include "clock.h"
#include "log.h"

#include <memscope/util.h>

#include <sys/queue.h>

/* Past this many waiting tasks, the log has lost the oldest. */
#define JOIN_MAX_WAITING (1 << 19)

struct task {
    const ms_name *name; /* NULL if it is no kernel */
    uint64_t time;       /* of its submission */
    uint64_t id;
    uint32_t stream;
    uint32_t number;
    bool in_graph;
    bool wanted;
};

typedef void run_handler(void *context, const struct task *task, uint64_t start, uint64_t end);

struct join {
    struct log_decoder decoder;
    struct device_clock clock;
    ms_map newest; /* of the waiting tasks with each key */
    TAILQ_HEAD(, waiting) by_age;
    size_t waiting;
    uint64_t untimed; /* wanted kernels that never got their times */
    run_handler *handler;
    void *context;
};

/* Returns a join that calls `handler` for each run of a kernel. `khz` is not 0. */
struct join *join_new(enum log_format format, uint64_t khz, run_handler *handler, void *context);
/* Returns how many wanted kernels, in all, never got their times. */
uint64_t join_free(struct join *join);

void join_submit(struct join *join, const struct task *task);
/* Takes any bytes. They are dropped until the clock has an anchor. */
void join_feed(struct join *join, const void *bytes, size_t size);

#endif
