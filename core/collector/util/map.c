/* SPDX-License-Identifier: Apache-2.0 */
/* Open addressing with linear probing, at most half full. */
#include "util/util.h"

#include <stdlib.h>

/* Maps between these sizes are few and fit in the cache, so they stay at most 1/8 full: each
 * collision costs a branch misprediction. */
#define SPARSE_FROM 255
#define SPARSE_UNTIL 8191

struct ms_map_entry {
    uint64_t key;
    void *value;
};

static size_t home_of(const ms_map *map, uint64_t key)
{
    return ms_scatter(key) >> 32 & map->mask;
}

/* The entry that holds the key, or the empty one where it belongs. */
static struct ms_map_entry *seek(const ms_map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & map->mask;
    return &map->entries[at];
}

static void enlarge(ms_map *map)
{
    ms_map old = *map;
    map->mask = old.entries ? old.mask * 2 + 1 : 7;
    map->entries = ms_alloc_table(map->mask + 1, sizeof *map->entries);
    for (size_t at = 0; old.entries && at <= old.mask; at++)
        if (old.entries[at].value)
            *seek(map, old.entries[at].key) = old.entries[at];
    free(old.entries);
}

void *ms_map_get(const ms_map *map, uint64_t key)
{
    return map->entries ? seek(map, key)->value : NULL;
}

void ms_map_prefetch(const ms_map *map, uint64_t key)
{
    if (map->entries)
        __builtin_prefetch(&map->entries[home_of(map, key)]);
}

void ms_map_put(ms_map *map, uint64_t key, const void *value)
{
    bool sparse = map->mask >= SPARSE_FROM && map->mask < SPARSE_UNTIL;
    if (!map->entries || map->count * (sparse ? 8 : 2) > map->mask)
        enlarge(map);
    struct ms_map_entry *entry = seek(map, key);
    map->count += !entry->value;
    *entry = (struct ms_map_entry){key, (void *)value};
}

void *ms_map_remove(ms_map *map, uint64_t key)
{
    if (!map->entries)
        return NULL;
    size_t hole = (size_t)(seek(map, key) - map->entries);
    void *value = map->entries[hole].value;
    if (!value)
        return NULL;
    /* Move back each later entry that a search would no longer reach across the hole. */
    for (size_t at = (hole + 1) & map->mask; map->entries[at].value; at = (at + 1) & map->mask) {
        if (((at - home_of(map, map->entries[at].key)) & map->mask) >= ((at - hole) & map->mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = NULL;
    map->count--;
    return value;
}

void *ms_map_next(const ms_map *map, size_t *cursor)
{
    while (map->entries && *cursor <= map->mask) {
        void *value = map->entries[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void ms_map_free(ms_map *map, void (*release)(void *))
{
    size_t cursor = 0;
    for (void *value; release && (value = ms_map_next(map, &cursor));)
        release(value);
    free(map->entries);
    *map = (ms_map){0};
}
