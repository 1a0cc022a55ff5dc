/* SPDX-License-Identifier: Apache-2.0 */
/* Who holds a device at the time of a failure: blocks, sites, modules and processes. */
#include "oom.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NAMED_SITES 4096 /* the largest; naming a site is slow */

static int largest_first(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;
    if (a->bytes != b->bytes)
        return MS_ORDER(b->bytes, a->bytes);
    return a->site ? MS_ORDER(a->site->index, b->site->index) : strcmp(a->name, b->name);
}

struct share *share_add(ms_map *shares, uint64_t key, struct share like, const ms_block *block)
{
    struct share *share = ms_map_get(shares, key);
    if (!share) {
        ms_map_put(shares, key, share = ms_alloc(1, sizeof *share));
        *share = like;
    }
    share->blocks++;
    share->bytes += block->size;
    return share;
}

share_list shares_listed(ms_map *shares)
{
    share_list list = {0};
    size_t cursor = 0;
    for (const struct share *share; (share = ms_map_next(shares, &cursor));)
        *MS_ARRAY_PUSH(list) = *share;
    ms_map_free(shares, free);
    return list;
}

share_list holders_by_site(const block_list *blocks)
{
    ms_map shares = {0};
    for (size_t i = 0; i < blocks->count; i++) {
        const ms_block *block = &blocks->items[i].block;
        if (!blocks->items[i].segment_of)
            share_add(&shares, block->site->index, (struct share){block->site, block->stack},
                      block);
    }
    share_list list = shares_listed(&shares);
    MS_ARRAY_SORT(list, largest_first);
    return list;
}

struct share largest_line(ms_instance *self, const share_list *holders)
{
    ms_map lines = {0};
    struct share largest = {0};
    for (size_t i = 0; i < least(holders->count, MAX_NAMED_SITES); i++) {
        const ms_name *name = intern_and_free(self, ms_site_text(holders->items[i].site));
        uint64_t bytes = add_to_sum(&lines, name->index, holders->items[i].bytes);
        if (!i || bytes > largest.bytes)
            largest = (struct share){.name = name->text, .bytes = bytes};
    }
    ms_map_free(&lines, NULL);
    return largest;
}

static share_list other_modules(ms_instance *self, const struct failure *failure,
                                const block_list *blocks)
{
    const ms_pool *own_pool = failure->moment.pool;
    const ms_name *key = ms_intern(self, "module");
    /* Where the program has no pool of its own, its blocks are told apart by their module. */
    const ms_name *own_module = NULL;
    if (!own_pool || own_pool->allocator->level == MS_LEVEL_SYSTEM)
        own_module = ms_label_find(failure->request.labels, key) ?: ms_intern(self, "APP");
    ms_map shares = {0};
    for (size_t i = 0; i < blocks->count; i++) {
        const ms_block *block = &blocks->items[i].block;
        const ms_allocator *allocator = block->site->pool->allocator;
        const ms_name *module = ms_label_find(block->labels, key);
        if (blocks->items[i].segment_of || allocator->level != MS_LEVEL_SYSTEM ||
            (own_module && (!module || module == own_module || module == ms_intern(self, "APP"))))
            continue;
        module = module ?: allocator->name;
        share_add(&shares, module->index, (struct share){.name = module->text}, block);
    }
    return shares_listed(&shares);
}

share_list holders_outside(ms_instance *self, const struct failure *failure,
                           const block_list *blocks)
{
    const struct moment *moment = &failure->moment;
    share_list list = other_modules(self, failure, blocks);
    for (size_t i = 0; i < moment->neighbours.count; i++) {
        char *name = ms_format("process %" PRIu32, moment->neighbours.items[i].pid);
        *MS_ARRAY_PUSH(list) = (struct share){.name = intern_and_free(self, name)->text,
                                              .bytes = moment->neighbours.items[i].bytes};
    }
    if (moment->device.untraced_bytes)
        *MS_ARRAY_PUSH(list) = (struct share){.name = "other processes or the driver",
                                              .bytes = moment->device.untraced_bytes};
    MS_ARRAY_SORT(list, largest_first);
    return list;
}
