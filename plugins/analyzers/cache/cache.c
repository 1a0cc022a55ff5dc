/* SPDX-License-Identifier: Apache-2.0 */
/* The cache analyzer: follows the unused bytes of each segment, by the line that made it. */
#include "cache.h"

#include <memscope/shards.h>

#include <stdlib.h>
#include <string.h>

static void add_unused(const struct cached_pool *pool, struct segment_group *group,
                       enum unused_kind kind, uint64_t change)
{
    ms_peak_share_save(&group->at_peak[kind], pool->peak_serial, group->unused[kind]);
    group->unused[kind] += change;
}

/* `sign` is 1 to count the segment into its group, and -1 to take it out. */
static inline void count_segment(const struct cached_pool *pool, const struct segment *segment,
                                 uint64_t sign)
{
    uint64_t taken = segment->used + segment->waiting;
    uint64_t never_used = taken ? segment->block->size - segment->reached : 0;
    add_unused(pool, segment->group, taken ? PINNED : WHOLLY_FREE,
               sign * excess(segment->block->size, taken + never_used));
    if (never_used)
        add_unused(pool, segment->group, NEVER_USED, sign * never_used);
    if (segment->waiting)
        add_unused(pool, segment->group, WAITING, sign * segment->waiting);
}

/* `user` is the block that tells the stream and the private pool: the first in it, or itself. */
static struct segment_group *group_of(ms_instance *self, struct cached_pool *pool,
                                      const ms_block *segment, const ms_block *user)
{
    uint64_t stream = ms_block_stream(user);
    bool private_pool = ms_label_find(user->labels, ms_intern(self, MS_PRIVATE_POOL));
    uint64_t key = (uintptr_t)segment->site + stream * UINT64_C(0x9e3779b97f4a7c15) + private_pool;
    struct segment_group *group = ms_map_get(&pool->groups_by_key, key);
    if (!group) {
        group = ms_alloc(1, sizeof *group);
        *group = (struct segment_group){segment->site, segment->stack, stream, private_pool,
                                        .next = pool->groups};
        ms_map_put(&pool->groups_by_key, key, pool->groups = group);
    }
    return group;
}

static struct segment *add_segment(ms_instance *self, struct cache *cache, const ms_block *block)
{
    struct cached_pool *pool = cached_pool(cache, ms_segment_pool(block));
    struct segment *segment = ms_alloc(1, sizeof *segment);
    *segment = (struct segment){.group = group_of(self, pool, block, block), .block = block};
    count_segment(pool, segment, 1);
    ms_map_put(&cache->segments, block->id, segment);
    return segment;
}

static inline struct segment *segment_at(ms_instance *self, struct cache *cache,
                                         const ms_pool *pool, uint64_t address)
{
    enum { SEGMENT_ALIGNMENT_BITS = 21 };
    struct cached_pool *cached = cached_pool(cache, pool);
    struct segment **recent =
        &cached->recent[(address >> SEGMENT_ALIGNMENT_BITS) % MS_COUNT(cached->recent)];
    if (*recent && address - (*recent)->block->address < (*recent)->block->size)
        return *recent;
    const ms_block *block = ms_block_find(self, pool->process, address, MS_LEVEL_POOL);
    if (!block || !block->size || ms_segment_pool(block) != pool)
        return NULL;
    return *recent = ms_map_get(&cache->segments, block->id) ?: add_segment(self, cache, block);
}

static void take_first_block(ms_instance *self, struct cached_pool *pool, struct segment *segment,
                             const ms_block *block)
{
    struct segment_group *group = segment->group = group_of(self, pool, segment->block, block);
    segment->has_held_block = true;
    if (!group->private_pool) {
        group->extra_segments = group->unused[WHOLLY_FREE] ? group->extra_segments + 1 : 0;
        return;
    }
    /* The segment stays in that pool when it is empty again, which a failure must know. */
    const ms_name *key = ms_intern(self, MS_PRIVATE_POOL);
    ms_block_label(self, (ms_block *)segment->block,
                   ms_label_with(self, NULL, key, ms_label_find(block->labels, key)));
}

/* In an expandable segment, one block lies across many pieces. */
static inline void change_use(ms_instance *self, struct cache *cache, const ms_event *event,
                              uint64_t size)
{
    struct cached_pool *pool = cached_pool(cache, event->pool);
    struct segment *segment;
    for (uint64_t at = event->address, end = at + size;
         at < end && (segment = segment_at(self, cache, event->pool, at));) {
        uint64_t part = least(end - at, segment->block->size - (at - segment->block->address));
        count_segment(pool, segment, -1);
        if (event->kind == MS_ALLOC) {
            if (!segment->has_held_block)
                take_first_block(self, pool, segment, event->block);
            segment->used += part;
            segment->reached = most(segment->reached, at + part - segment->block->address);
        } else if (event->kind == MS_FREE) {
            segment->used = excess(segment->used, part);
            segment->waiting += event->flags & MS_EVENT_PENDING ? part : 0;
        } else {
            segment->waiting = excess(segment->waiting, part);
        }
        count_segment(pool, segment, 1);
        at += part;
    }
}

static void look_for_peak(struct cached_pool *cached, const ms_event *event)
{
    const ms_pool *pool = event->pool;
    if (pool->segment_bytes < cached->peak_reserved ||
        (pool->segment_bytes == cached->peak_reserved && pool->live_bytes <= cached->peak_live))
        return;
    cached->peak_serial++;
    cached->peak_reserved = pool->segment_bytes;
    cached->peak_live = pool->live_bytes;
    cached->peak_stream = event->stream;
}

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    if (!event->pool->has_segments)
        return;
    change_use(self, state, event, event->size);
    look_for_peak(cached_pool(state, event->pool), event);
}

static void on_free(ms_instance *self, void *state, const ms_event *event)
{
    struct cache *cache = state;
    if (event->block && event->pool->has_segments) {
        change_use(self, cache, event, event->size);
        if (event->flags & MS_EVENT_PENDING && event->size)
            ms_map_put(&cached_pool(cache, event->pool)->waiting_blocks, event->address,
                       (void *)(uintptr_t)event->size);
    }
    const ms_pool *owner = event->block ? ms_segment_pool(event->block) : NULL;
    struct segment *segment = owner ? ms_map_remove(&cache->segments, event->block->id) : NULL;
    if (segment) {
        struct cached_pool *pool = cached_pool(cache, owner);
        count_segment(pool, segment, -1);
        memset(pool->recent, 0, sizeof pool->recent);
        free(segment);
    }
}

static void on_free_completed(ms_instance *self, void *state, const ms_event *event)
{
    for (ms_pool *pool = event->process->pools; pool; pool = pool->next) {
        uint64_t size = pool->has_segments
                            ? (uintptr_t)ms_map_remove(&cached_pool(state, pool)->waiting_blocks,
                                                       event->address)
                            : 0;
        if (size)
            change_use(self, state,
                       &(ms_event){MS_FREE_COMPLETED, .pool = pool, .address = event->address},
                       size);
    }
}

/* A job without a caching pool pays nothing. */
static void on_segment(ms_instance *self, void *state, const ms_event *event)
{
    struct cache *cache = state;
    if (!cache->segments.count) {
        ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
        ms_subscribe(self, MS_KIND(MS_FREE), on_free);
        ms_subscribe(self, MS_KIND(MS_FREE_COMPLETED), on_free_completed);
    }
    add_segment(self, cache, event->block);
}

static void drop_segment(ms_block *block, void *state)
{
    free(ms_map_remove(&((struct cache *)state)->segments, block->id));
}

static void forget_process(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next) {
        if (pool->segment_blocks)
            ms_pool_each_block(pool, drop_segment, state);
        if (!pool->has_segments)
            continue;
        struct cached_pool *cached = cached_pool(state, pool);
        ms_map_free(&cached->groups_by_key, free);
        ms_map_free(&cached->waiting_blocks, NULL);
        *cached = (struct cached_pool){0};
    }
}

static void open_cache(ms_instance *self, void *state)
{
    (void)state;
    ms_allow_shards(self, NULL, NULL);
    ms_subscribe(self, MS_KIND(MS_SEGMENT), on_segment);
}

static void close_cache(ms_instance *self, void *state)
{
    struct cache *cache = state;
    for (ms_process *process = ms_processes(self); process; process = process->next)
        forget_process(self, cache, process);
    ms_map_free(&cache->segments, free);
    ms_table_free(&cache->pools);
}

static const ms_option options[] = {
    {"min_bytes", MS_OPTION_BYTES, offsetof(struct cache, min_bytes), "32MiB",
     "a smaller cache is not reported"},
    {"min_percent", MS_OPTION_INTEGER, offsetof(struct cache, min_percent), "20",
     "a cache below this percentage of the reserved memory is not reported", 0, 100},
    {0},
};

static const ms_question questions[] = {
    {"cache", (const char *const[]){"cached", NULL}, .label = "Cached",
     .text = "What does the pool keep unused?"},
    {MS_TOPIC_GROWTH, (const char *const[]){"growth", NULL}},
    {0},
};

MS_PLUGIN(.name = "cache",
          .help = "names the lines that made the segments which a pool keeps unused",
          .role = MS_ANALYZER, .flags = MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct cache), .options = options,
          .findings = (const char *const[]){"cached", "growth", NULL}, .open = open_cache,
          .close = close_cache, .report = cache_report, .forget = forget_process,
          .questions = questions);
