/* SPDX-License-Identifier: Apache-2.0 */
/* After dlclose(), an address may belong to another library. */
#ifndef MS_UNWIND_UNLOAD_H
#define MS_UNWIND_UNLOAD_H

#include <stdbool.h>
#include <stdint.h>

struct ms_unloads {
    uint64_t generation; /* changes when a library has gone */
    int32_t in_progress; /* while positive, what is cached about an address may be stale */
    bool unread_modules; /* the collector may not have opened every module's file yet */
};

extern struct ms_unloads ms_unloads __attribute__((visibility("hidden")));

#endif
