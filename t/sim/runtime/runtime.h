/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of the simulated libruntime.so share. */
#ifndef SIM_RUNTIME_H
#define SIM_RUNTIME_H

#include <sim/hal.h>
#include <sim/profiling.h>
#include <sim/rt.h>

struct stream {
    uint32_t device; /* logical */
    int32_t id;
    uint32_t next_task;
    struct graph *capturing; /* or NULL */
};

/* Records `error` as the thread's last, and returns it. */
int fail(int error);

/* Takes the device memory of a new stream, context or kernel. False if the device is full. */
bool take_object_memory(void);

/* The stream that a handle stands for; NULL for the default stream of a thread with no device. */
struct stream *stream_of(void *handle);

/* Gives a kernel the stream's next task id. Kernels never run. */
int submit_kernel(void *stream_handle, const char *name);

/* In libruntime_v100.so, the backend that calls the driver. It returns the driver's result. */
__attribute__((visibility("default"))) int backend_allocate(void **out, uint64_t size,
                                                            uint32_t type, uint64_t flag);

#endif
