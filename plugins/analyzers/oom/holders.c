/* SPDX-License-Identifier: Apache-2.0 */
/* Who holds a device at the time of a failure: blocks, sites, modules and processes. */
#include "oom.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FRAMES 32

struct walk {
    const struct oom *oom;
    void (*visit)(const ms_block *block, void *context);
    void *context;
};

static void skip_segment(ms_block *block, void *context)
{
    const struct walk *walk = context;
    if (!segments_pool(&walk->oom->retention.segments, block))
        walk->visit(block, walk->context);
}

static void each_holding(const struct request *request, uint32_t last_level, struct walk walk)
{
    for (const ms_pool *pool = request->process->pools; pool; pool = pool->next)
        if (pool->device == request->device && pool->allocator->level <= last_level)
            ms_pool_each_block(pool, skip_segment, &walk);
}

static int largest_first(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;
    if (a->bytes != b->bytes)
        return ORDER(b->bytes, a->bytes);
    return a->site ? ORDER(a->site->index, b->site->index) : strcmp(a->name, b->name);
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
        *ARRAY_PUSH(list) = *share;
    ms_map_free(shares, free);
    return list;
}

static void add_to_site(const ms_block *block, void *shares)
{
    share_add(shares, block->site->index, (struct share){block->site, block->stack}, block);
}

share_list holders_by_site(const struct oom *oom, const struct request *request)
{
    ms_map shares = {0};
    each_holding(request, MS_LEVEL_POOL, (struct walk){oom, add_to_site, &shares});
    share_list list = shares_listed(&shares);
    ARRAY_SORT(list, largest_first);
    return list;
}

struct outsiders {
    const ms_name *key;
    const ms_name *own_module; /* NULL where a pool is the program's own */
    const ms_pool *own_pool;
    ms_map shares;
};

static void add_to_module(const ms_block *block, void *context)
{
    struct outsiders *outsiders = context;
    const ms_pool *pool = block->site->pool;
    const ms_name *module = ms_label_find(block->labels, outsiders->key);
    if (outsiders->own_module ? !module || module == outsiders->own_module
                              : pool == outsiders->own_pool)
        return;
    module = module ? module : pool->allocator->name;
    share_add(&outsiders->shares, module->index, (struct share){.name = module->text}, block);
}

/* Returns their bytes. Two processes of one host that name the same accelerator share it. */
static uint64_t add_processes(ms_instance *self, share_list *list, const struct request *request)
{
    uint64_t total = 0;
    for (const ms_process *other = ms_processes(self); other; other = other->next) {
        if (other == request->process || other->end_time || other->host != request->process->host ||
            MS_DEVICE_TYPE(request->device) != MS_DEVICE_NPU)
            continue;
        uint64_t bytes = device_footprint(other, request->device);
        char *name = ms_format("process %" PRIu32, other->pid);
        if (bytes)
            *ARRAY_PUSH(*list) =
                (struct share){.name = ms_intern(self, name)->text, .bytes = bytes};
        free(name);
        total += bytes;
    }
    return total;
}

share_list holders_outside(ms_instance *self, const struct oom *oom, const struct request *request,
                           const ms_pool *pool)
{
    struct outsiders outsiders = {ms_intern(self, "module"), .own_pool = pool};
    if (!pool || pool->allocator->level == MS_LEVEL_SYSTEM)
        outsiders.own_module =
            ms_label_find(request->labels, outsiders.key) ?: ms_intern(self, "APP");
    each_holding(request, MS_LEVEL_SYSTEM, (struct walk){oom, add_to_module, &outsiders});
    share_list list = shares_listed(&outsiders.shares);
    uint64_t traced = add_processes(self, &list, request);
    uint64_t untraced = capacity_of(&oom->capacities, request->process, request->device).untraced;
    if (untraced > traced)
        *ARRAY_PUSH(list) =
            (struct share){.name = "other processes or the driver", .bytes = untraced - traced};
    ARRAY_SORT(list, largest_first);
    return list;
}

static json_t *taken_string(char *text)
{
    json_t *string = json_string(text);
    free(text);
    return string;
}

static json_t *entry_for(const ms_site *site, const ms_stack *stack, uint64_t bytes)
{
    json_t *frames = json_array();
    /* A long stack is cut, but never above the frame that leads it. */
    const ms_frame *lead = ms_stack_lead(stack);
    for (; stack && (lead || json_array_size(frames) < MAX_FRAMES); stack = stack->caller) {
        json_array_append_new(frames, taken_string(ms_frame_text(stack->frame)));
        lead = stack->frame == lead ? NULL : lead;
    }
    return json_pack("{sosssIso}", "site", taken_string(ms_site_text(site)), "pool",
                     site->pool->allocator->name->text, "bytes", (json_int_t)bytes, "stack",
                     frames);
}

json_t *shares_json(const share_list *shares, size_t limit)
{
    json_t *list = json_array();
    for (size_t i = 0; i < least(shares->count, limit); i++) {
        const struct share *share = &shares->items[i];
        json_t *entry = share->site ? entry_for(share->site, share->stack, share->bytes)
                                    : json_pack("{sssI}", "holder", share->name, "bytes",
                                                (json_int_t)share->bytes);
        if (share->blocks)
            json_object_set_new(entry, "blocks", json_integer((json_int_t)share->blocks));
        if (share->pinned_bytes)
            json_object_set_new(entry, "pinned_bytes",
                                json_integer((json_int_t)share->pinned_bytes));
        json_array_append_new(list, entry);
    }
    return list;
}

/* The first `limit` blocks by size and then age, or by age alone. */
struct ranking {
    const ms_block **blocks;
    size_t count;
    size_t limit;
    bool by_size;
};

static bool outranks(const struct ranking *ranking, const ms_block *a, const ms_block *b)
{
    return ranking->by_size && a->size != b->size ? a->size > b->size : a->id > b->id;
}

static void rank_block(const ms_block *block, void *context)
{
    struct ranking *ranking = context;
    size_t at = ranking->count;
    for (; at && outranks(ranking, block, ranking->blocks[at - 1]); at--)
        ranking->blocks[at] = ranking->blocks[at - 1];
    ranking->blocks[at] = block;
    ranking->count = least(ranking->count + 1, ranking->limit);
}

static json_t *ranked_blocks(const struct oom *oom, const struct request *request, bool by_size)
{
    struct ranking ranking = {.limit = (size_t)oom->top, .by_size = by_size};
    ranking.blocks = (const ms_block **)ms_alloc(ranking.limit + 1, sizeof(void *));
    each_holding(request, MS_LEVEL_POOL, (struct walk){oom, rank_block, &ranking});
    json_t *list = json_array();
    for (size_t i = 0; i < ranking.count; i++) {
        const ms_block *block = ranking.blocks[i];
        json_t *entry = entry_for(block->site, block->stack, block->size);
        json_object_set_new(entry, "address", json_sprintf("0x%" PRIx64, block->address));
        json_object_set_new(entry, "step", json_integer(block->step));
        json_array_append_new(list, entry);
    }
    free((void *)ranking.blocks);
    return list;
}

void add_block_lists(json_t *details, const struct oom *oom, const struct request *request)
{
    json_object_set_new(details, "largest_blocks", ranked_blocks(oom, request, true));
    json_object_set_new(details, "newest_blocks", ranked_blocks(oom, request, false));
}
