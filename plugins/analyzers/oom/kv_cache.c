/* SPDX-License-Identifier: Apache-2.0 */
/* A server sizes its KV cache from the free memory, and may leave too little for what follows. */
#include "oom.h"

#include <stdlib.h>

#define SMALLEST_PART 10 /* of what is held */

static struct share largest_holder_after(const struct evidence *e, uint64_t last_block)
{
    block_list later = {0};
    for (size_t i = 0; i < e->blocks.count; i++)
        if (e->blocks.items[i].block.id > last_block)
            *MS_ARRAY_PUSH(later) = e->blocks.items[i];
    share_list holders = holders_by_site(&later);
    struct share largest = holders.count ? *holders.items : (struct share){0};
    free(holders.items);
    free(later.items);
    return largest;
}

struct kv_cache kv_cache_of(ms_instance *self, const struct evidence *e)
{
    struct kv_cache cache = {0};
    ms_map sites = {0};
    for (size_t i = 0; i < e->holders.count; i++) {
        const struct share *holder = &e->holders.items[i];
        if (has_use(self, holder->site->stack, "kv_cache")) {
            cache.site = cache.site ?: holder->site;
            cache.bytes += holder->bytes;
            ms_map_put(&sites, holder->site->index, holder);
        }
    }
    uint64_t last_block = 0;
    for (size_t i = 0; i < e->blocks.count; i++)
        if (ms_map_get(&sites, e->blocks.items[i].block.site->index))
            last_block = most(last_block, e->blocks.items[i].block.id);
    ms_map_free(&sites, NULL);
    if (cache.bytes <= e->shortfall || cache.bytes < e->footprint / SMALLEST_PART)
        return (struct kv_cache){0};
    cache.largest_later = largest_holder_after(e, last_block);
    return cache;
}
