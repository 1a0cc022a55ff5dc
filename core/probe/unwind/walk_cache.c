/* SPDX-License-Identifier: Apache-2.0 */
#include "walk_cache.h"

#define GUESS_SETS 4096
#define GUESS_WAYS 8 /* a cache line */
#define STACK_SLOTS 16384
#define KEY_SLOTS 65536
#define POOL_WORDS (512 * 1024)
#define MAX_CACHES 16 /* in a process, however many threads it has */
#define LOOKUPS_PER_REVIEW 512

struct cached_stack {
    struct ms_cursor start; /* its `fp` is 0 if the walk did not use it */
    uint64_t hash;
    uint16_t depth, frame_count, read_count;
    uint64_t reads[]; /* as in ms_walk_log */
};

#define HEADER_WORDS (sizeof(struct cached_stack) / sizeof(uint64_t))

struct guess {
    uint32_t tag;
    uint32_t stack; /* a position in the pool, or 0 */
};

struct known_key {
    uint64_t tag : 48;  /* with the slot's number, the whole identity */
    uint64_t next : 16; /* the slot that was wanted after this one */
    uint64_t key;
};

struct ms_walk_tables {
    struct guess guesses[GUESS_SETS][GUESS_WAYS]; /* the newest first */
    uint32_t stacks[STACK_SLOTS];                 /* by hash, so that each is stored once */
    struct known_key keys[KEY_SLOTS];
    uint32_t used;
    uint64_t pool[POOL_WORDS];
};

static unsigned cache_count;

static struct ms_walk_tables *map_tables(void)
{
    struct ms_walk_tables *tables = NULL;
    if (__atomic_add_fetch(&cache_count, 1, __ATOMIC_RELAXED) <= MAX_CACHES)
        tables = ms_map_pages(sizeof *tables);
    if (!tables)
        __atomic_sub_fetch(&cache_count, 1, __ATOMIC_RELAXED);
    return tables;
}

void ms_walk_cache_reset(struct ms_walk_cache *cache)
{
    struct ms_walk_tables *tables = cache->tables;
    *cache = (struct ms_walk_cache){0}; /* first, in case another thread forks now */
    if (tables) {
        ms_unmap(tables, sizeof *tables);
        __atomic_sub_fetch(&cache_count, 1, __ATOMIC_RELAXED);
    }
}

static struct cached_stack *stack_at(struct ms_walk_tables *tables, uint32_t position)
{
    return (struct cached_stack *)&tables->pool[position];
}

/* It stops at the first difference, so it reads only words that a walk would read as well. */
MS_INLINE bool is_current(const struct cached_stack *stack, struct ms_cursor start, uint32_t depth)
{
    if (stack->start.sp != start.sp || stack->start.pc != start.pc || stack->depth != depth ||
        (stack->start.fp && stack->start.fp != start.fp))
        return false;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < stack->read_count; i++) {
        uint64_t read = stack->reads[i];
        uintptr_t word = ms_word_at(start.sp + MS_READ_OFFSET(read) * sizeof word);
        if (__builtin_expect(ms_strip_signature(word) != MS_READ_VALUE(read), 0))
            return false;
    }
    return true;
}

/* Returns the stack's position in the pool, or 0 if it cannot be cached. */
static uint32_t walk_and_store(struct ms_walk_tables *tables, struct ms_walk *walk, uint32_t depth,
                               struct ms_cursor start)
{
    if (tables->used + 1 + HEADER_WORDS + MS_MAX_READS > POOL_WORDS)
        ms_clear_table(tables, offsetof(struct ms_walk_tables, pool));
    uint32_t position = tables->used + 1;
    struct cached_stack *stack = stack_at(tables, position);
    struct ms_walk_log log = {.start = start, .reads = stack->reads};
    if (!ms_walk_logged(walk, depth, &log))
        return 0;
    uint32_t *stored = &tables->stacks[ms_mix(walk->hash, start.sp) % STACK_SLOTS];
    if (*stored && is_current(stack_at(tables, *stored), start, depth))
        return *stored;
    start.fp = log.uses_start_fp ? start.fp : 0;
    *stack = (struct cached_stack){start, walk->hash, (uint16_t)depth, (uint16_t)walk->count,
                                   (uint16_t)log.count};
    tables->used += HEADER_WORDS + log.count;
    return *stored = position;
}

/* Stacks in random order are faster without the cache. */
static void review_hit_rate(struct ms_walk_cache *cache)
{
    if (cache->hits < LOOKUPS_PER_REVIEW / 2)
        cache->uncached_walks = 0;
    cache->lookups = cache->hits = 0;
}

static struct guess *guesses_after(struct ms_walk_cache *cache)
{
    return cache->tables->guesses[cache->previous % GUESS_SETS];
}

static bool recall(struct ms_walk_cache *cache, struct ms_walk *walk, uint32_t depth,
                   struct ms_cursor start)
{
    uint32_t tag = (uint32_t)(ms_mix(cache->previous, start.sp) >> 32) | 1;
    struct guess *set = guesses_after(cache);
    for (struct guess *guess = set; guess < set + GUESS_WAYS; guess++) {
        const struct cached_stack *stack = stack_at(cache->tables, guess->stack);
        if (guess->tag == tag && is_current(stack, start, depth)) {
            walk->count = stack->frame_count;
            walk->hash = stack->hash;
            walk->interrupted = false;
            return true;
        }
    }
    uint32_t position = walk_and_store(cache->tables, walk, depth, start);
    if (position) {
        for (int way = GUESS_WAYS - 1; way; way--)
            set[way] = set[way - 1];
        *set = (struct guess){tag, position};
    }
    return false;
}

static bool has_tables(struct ms_walk_cache *cache)
{
    /* What was readable for a thread that has ended may be unmapped now. */
    if (cache->thread != ms_thread_pointer() && cache->tables)
        ms_walk_cache_reset(cache);
    cache->thread = ms_thread_pointer();
    if (!cache->tables && !(cache->tables = map_tables()))
        cache->uncached_walks = 0;
    return cache->tables;
}

bool ms_walk_cache_skip(struct ms_walk_cache *cache)
{
    return ms_walk_cache_is_due(cache) && has_tables(cache);
}

bool ms_walk_cache_look_up(struct ms_walk_cache *cache, struct ms_walk *walk, uint32_t depth,
                           const struct ms_cursor *start)
{
    if (!has_tables(cache)) {
        ms_walk(walk, depth);
        return false;
    }
    if (++cache->lookups == LOOKUPS_PER_REVIEW)
        review_hit_rate(cache);
    bool hit = recall(cache, walk, depth, *start);
    cache->hits += hit;
    cache->previous = walk->hash;
    __builtin_prefetch(guesses_after(cache));
    return hit;
}

uint64_t *ms_walk_cache_key(struct ms_walk_cache *cache, uint64_t identity)
{
    struct known_key *keys = cache->tables->keys;
    uint16_t slot = identity % KEY_SLOTS;
    if (slot != cache->key_slot)
        keys[cache->key_slot].next = slot;
    cache->key_slot = slot;
    if (keys[slot].tag != identity / KEY_SLOTS)
        keys[slot] = (struct known_key){identity / KEY_SLOTS};
    __builtin_prefetch(&keys[keys[slot].next]);
    return &keys[slot].key;
}
