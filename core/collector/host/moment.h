/* SPDX-License-Identifier: Apache-2.0 */
/* The moment at which a replay stops. The processes of that moment end as still running. */
#ifndef MS_HOST_MOMENT_H
#define MS_HOST_MOMENT_H

#include <stdbool.h>
#include <stdint.h>

struct ms_moment {
    const char *text; /* as the user wrote it */
    uint64_t events;  /* the last one to take, or UINT64_MAX */
    uint64_t offset;  /* nanoseconds from the beginning of the first process, or UINT64_MAX */

    bool passed;
    bool has_restated_blocks;
    bool has_new_blocks;
};

#endif
