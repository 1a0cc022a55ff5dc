/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_PLUGINS_MAP_ENTRY_H
#define MS_PLUGINS_MAP_ENTRY_H

#include <memscope/util.h>

/* The value under the key. A missing one is added as `size` zero bytes, which the caller frees. */
static inline void *map_entry(ms_map *map, uint64_t key, size_t size)
{
    void *value = ms_map_get(map, key);
    if (!value)
        ms_map_put(map, key, value = ms_alloc(1, size));
    return value;
}

#endif
