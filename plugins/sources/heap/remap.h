/* SPDX-License-Identifier: Apache-2.0 */
/* Only the collector knows whether the mapping that mremap moves was a traced one. */
#ifndef MS_HEAP_REMAP_H
#define MS_HEAP_REMAP_H

#include <stdint.h>

#define MMAP_POOL "MMAP"

struct remap_message {
    uint64_t address;
    uint64_t size; /* 0 before the call, with the old address */
};

#endif
