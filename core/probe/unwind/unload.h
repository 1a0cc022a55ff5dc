/* SPDX-License-Identifier: Apache-2.0 */
/* After dlclose() an address may mean something else. */
#ifndef MS_UNWIND_UNLOAD_H
#define MS_UNWIND_UNLOAD_H

#include <stdbool.h>
#include <stdint.h>

struct ms_unloads {
    uint64_t generation; /* changes when a library has gone */
    int32_t under_way;   /* while positive, nothing cached about an address can be trusted */
    bool unread_modules; /* the collector may have yet to open a file that it was told of */
};

extern struct ms_unloads ms_unloads __attribute__((visibility("hidden")));

#endif
