/* SPDX-License-Identifier: Apache-2.0 */
/* The pools of memscope's own sources, for those that get a pool's name from outside. */
#ifndef MS_COMMON_BUILTIN_POOLS_H
#define MS_COMMON_BUILTIN_POOLS_H

#include <memscope/types.h>

#include <stddef.h>

static const struct builtin_pool {
    const char *name;
    const char *family;
    uint32_t level;
} builtin_pools[] = {
    {"PTA", NULL, MS_LEVEL_POOL},
    {"HAL", "HAL", MS_LEVEL_SYSTEM},
    {"HOST_PINNED", "HAL", MS_LEVEL_SYSTEM},
    {"PTA_WORKSPACE", NULL, MS_LEVEL_POOL},
    {"MINDSPORE", NULL, MS_LEVEL_POOL},
    {"ATB", NULL, MS_LEVEL_NESTED},
    {"TORCH", NULL, MS_LEVEL_SYSTEM},
    {"HEAP", NULL, MS_LEVEL_SYSTEM},
    {"MMAP", NULL, MS_LEVEL_SYSTEM},
    {"PYTHON", NULL, MS_LEVEL_SYSTEM},
    {"SEGMENTS", NULL, MS_LEVEL_SYSTEM},
    {"STREAM_POOL", "HAL", MS_LEVEL_SYSTEM},
    {"IMPORTED", NULL, MS_LEVEL_FOREIGN},
    {"ALIAS", NULL, MS_LEVEL_FOREIGN},
    {"IPC", NULL, MS_LEVEL_FOREIGN},
    {"HOST_REGISTERED", NULL, MS_LEVEL_FOREIGN},
};

#endif
