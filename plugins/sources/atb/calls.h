/* SPDX-License-Identifier: Apache-2.0 */
/* One run of an operator or of a kernel, from its begin to its end. */
#ifndef MS_ATB_CALLS_H
#define MS_ATB_CALLS_H

#include "tensors.h"

#include <limits.h>

/* Only `open` needs a value before the begin. */
struct atb_call {
    bool open;
    bool with_accesses;
    void *stream;
    const char *name; /* within `path` */
    struct atb_arguments arguments;
    ms_probe_event event;
    char path[PATH_MAX];
};

/* `path` is as ATB gives it, without the last part, "/before". */
void atb_operator_begin(struct atb_call *call, void *stream, const void *pack, const char *path,
                        size_t length);
void atb_kernel_begin(struct atb_call *call, void *stream, const void *launch_param,
                      const char *path, size_t length);

/* Does nothing unless the call is open. One that failed has written none of its outputs. */
void atb_call_end(struct atb_call *call, int32_t status);

#endif
