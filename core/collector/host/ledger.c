/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the books: which blocks are live, and the totals of their sites and pools. */
#include "host/host.h"

#include <stdlib.h>

#define MAX_SIZE_SITES 4096

/* Keys of a pool's sites. Pointers are even, and sizes are made odd. */
enum { HIDDEN_SITE = 2, OTHER_SIZES_SITE = 4 };

/* Innermost first; memory that belongs to someone else last. */
static int search_rank(uint32_t level)
{
    return level == MS_LEVEL_FOREIGN ? -1 : (int)level;
}

static struct ms_family *add_family(struct ms_host *host, struct ms_process_state *process,
                                    const ms_allocator *allocator)
{
    struct ms_family **link = &process->families;
    while (*link && search_rank((*link)->level) >= search_rank(allocator->level))
        link = &(*link)->next;
    struct ms_family *family = ms_alloc(1, sizeof *family);
    *family =
        (struct ms_family){.name = allocator->family, .level = allocator->level, .next = *link};
    ms_space_init(&family->space, &host->store);
    return *link = family;
}

static inline struct ms_family *family_of(struct ms_host *host, const ms_event *event)
{
    return ms_family_find(event->process, event->allocator)
               ?: add_family(host, ms_state_of(event->process), event->allocator);
}

static struct ms_pool_state *add_pool(struct ms_host *host, const ms_event *event)
{
    struct ms_process_state *process = ms_state_of(event->process);
    struct ms_pool_state *pool = ms_alloc(1, sizeof *pool);
    pool->public = (ms_pool){.allocator = event->allocator,
                             .process = event->process,
                             .device = event->device,
                             .index = host->pool_count++};
    pool->family = family_of(host, event);
    pool->excluded = !ms_settings_has_device(&process->settings, event->device);
    pool->next = process->pools;
    process->pools = pool;
    if (!pool->excluded) {
        ms_pool **link = &process->public.pools;
        while (*link)
            link = &(*link)->next;
        *link = &pool->public;
    }
    return pool;
}

static inline struct ms_pool_state *pool_of(struct ms_host *host, const ms_event *event)
{
    for (struct ms_pool_state *pool = ms_state_of(event->process)->pools; pool; pool = pool->next)
        if (pool->public.allocator == event->allocator && pool->public.device == event->device)
            return pool;
    return add_pool(host, event);
}

static bool is_excluded(const ms_pool *pool)
{
    return ((const struct ms_pool_state *)pool)->excluded;
}

static ms_site *new_site(struct ms_host *host, struct ms_pool_state *pool, ms_site facts)
{
    ms_site *site = MS_TABLE_AT(&host->sites, host->site_count, ms_site);
    *site = facts;
    site->pool = &pool->public;
    site->index = host->site_count++;
    site->peak_serial = pool->public.peak_serial;
    site->next = pool->public.sites;
    pool->public.sites = site;
    return site;
}

static ms_site *add_site(struct ms_host *host, struct ms_pool_state *pool, uint64_t key,
                         ms_site facts)
{
    ms_site *site = new_site(host, pool, facts);
    ms_map_put(&pool->sites, key, site);
    return site;
}

#define SITE_AT(host, pool, key, ...)                                                              \
    ((ms_site *)ms_map_get(&(pool)->sites, (key))                                                  \
         ?: add_site((host), (pool), (key), (ms_site){__VA_ARGS__}))

static ms_site *site_without_stack(struct ms_host *host, struct ms_pool_state *pool,
                                   const ms_event *event)
{
    const struct ms_thread_state *thread = (const struct ms_thread_state *)event->thread;
    const ms_name *context = thread ? thread->public.operation : NULL;
    if (thread && !context && thread->scope_count)
        context = thread->scopes[thread->scope_count - 1];
    if (context)
        return SITE_AT(host, pool, (uintptr_t)context, .context = context);

    uint64_t key = event->size << 1 | 1;
    ms_site *site = ms_map_get(&pool->sites, key);
    if (site)
        return site;
    if (pool->size_site_count == MAX_SIZE_SITES)
        return SITE_AT(host, pool, OTHER_SIZES_SITE, .size = 0);
    pool->size_site_count++;
    return add_site(host, pool, key, (ms_site){.size = event->size});
}

/* A stack's first site stays on its node, so that one busy pool needs no map at all. */
static ms_site *site_with_stack(struct ms_host *host, struct ms_pool_state *pool,
                                const ms_stack *whole)
{
    const ms_stack *stack = ms_stack_of_site(&host->interned, whole);
    struct ms_stack_node *node = (struct ms_stack_node *)stack;
    if (!node->site)
        node->site = new_site(host, pool, (ms_site){.stack = stack});
    ms_site *site = node->site->pool == &pool->public
                        ? node->site
                        : SITE_AT(host, pool, (uintptr_t)stack, .stack = stack);
    if (whole != stack)
        ((struct ms_stack_node *)whole)->site = site;
    return site;
}

static inline ms_site *site_of(struct ms_host *host, struct ms_pool_state *pool,
                               const ms_event *event)
{
    if (ms_unlikely(event->flags & MS_EVENT_HIDDEN))
        return SITE_AT(host, pool, HIDDEN_SITE, .hidden = true);
    if (!event->stack)
        return site_without_stack(host, pool, event);
    const ms_site *known = ((const struct ms_stack_node *)event->stack)->site;
    return ms_likely(known && known->pool == &pool->public)
               ? (ms_site *)known
               : site_with_stack(host, pool, event->stack);
}

/* A site untouched since the last peak still holds what it held then, so it is noted only now. */
static inline void note_peak_share(ms_site *site, const ms_pool *pool)
{
    site->bytes_at_peak =
        site->peak_serial == pool->peak_serial ? site->bytes_at_peak : site->live_bytes;
    site->peak_serial = pool->peak_serial;
}

static inline void free_slot(struct ms_host *host, struct ms_space *space, struct ms_slot *slot,
                             ms_event *event)
{
    ms_block *block = ms_space_remove(space, slot);
    ms_site *site = block->site;
    ms_pool *pool = site->pool;
    note_peak_share(site, pool);
    site->live_blocks--;
    site->live_bytes -= block->size;
    pool->frees++;
    pool->live_blocks--;
    pool->live_bytes -= block->size;

    event->block = block;
    event->pool = pool;
    event->allocator = pool->allocator;
    event->device = pool->device;
    event->size = block->size;
    if (ms_likely(!is_excluded(pool))) {
        host->event_count += !(event->flags & MS_EVENT_DERIVED);
        ms_deliver(host, event);
    }
    ms_store_give_back(&host->store, block);
}

/* The address is in use again, so the block there was released unseen. Returns the empty slot. */
static struct ms_slot *vacate(struct ms_host *host, struct ms_space *space, uint64_t address,
                              const ms_event *cause)
{
    struct ms_slot *slot;
    while ((slot = ms_space_seek(space, address))->index) {
        ms_event inferred = {.kind = MS_FREE,
                             .flags = MS_EVENT_DERIVED | (cause->flags & MS_EVENT_HIDDEN),
                             .time = cause->time,
                             .process = cause->process,
                             .thread = cause->thread,
                             .address = address};
        free_slot(host, space, slot, &inferred);
    }
    return slot;
}

void ms_ledger_alloc(struct ms_host *host, ms_event *event)
{
    struct ms_pool_state *state = pool_of(host, event);
    struct ms_space *space = &state->family->space;
    struct ms_slot *slot = ms_space_seek(space, event->address);
    if (ms_unlikely(slot->index))
        slot = vacate(host, space, event->address, event);

    ms_pool *pool = &state->public;
    ms_site *site = site_of(host, state, event);
    ms_block *block = ms_store_take(&host->store);
    block->address = event->address;
    block->size = event->size;
    block->id = host->last_block_id += !state->excluded;
    block->time = event->time;
    block->site = site;
    block->stack = event->stack;
    block->labels = event->labels;
    block->step = event->process->step;
    ms_space_insert(space, slot, block);

    note_peak_share(site, pool);
    site->allocations++;
    site->live_blocks++;
    site->live_bytes += block->size;
    pool->allocations++;
    pool->live_blocks++;
    pool->live_bytes += block->size;
    if (pool->live_bytes > pool->peak_bytes) {
        pool->peak_bytes = pool->live_bytes;
        pool->peak_time = event->time;
        pool->peak_step = block->step;
        pool->peak_serial++;
    }

    event->block = block;
    event->pool = pool;
    if (ms_likely(!state->excluded)) {
        host->event_count += !(event->flags & MS_EVENT_DERIVED);
        ms_deliver(host, event);
    }
}

static void keep_part(struct ms_host *host, const ms_event *freed, const ms_block *whole,
                      uint64_t from, uint64_t to)
{
    ms_event part = *freed;
    part.kind = MS_ALLOC;
    part.flags = (freed->flags & MS_EVENT_DERIVED) | (whole->site->hidden ? MS_EVENT_HIDDEN : 0);
    part.address = from;
    part.size = to - from;
    part.stack = whole->stack;
    part.labels = whole->labels;
    ms_ledger_alloc(host, &part);
}

/* A span may cover memory that was never traced, such as a mapped file, so none is unmatched. */
static void free_span(struct ms_host *host, struct ms_space *space, const ms_event *event)
{
    uint64_t end = event->address + event->size;
    if (end < event->address)
        return;
    for (const ms_block *found; (found = ms_space_overlap(space, event->address, event->size));) {
        ms_block whole = *found;
        ms_event freed = *event;
        freed.flags &= ~MS_EVENT_SPAN;
        freed.address = whole.address;
        free_slot(host, space, ms_space_seek(space, whole.address), &freed);
        if (whole.address < event->address)
            keep_part(host, &freed, &whole, whole.address, event->address);
        if (whole.address + whole.size > end)
            keep_part(host, &freed, &whole, end, whole.address + whole.size);
    }
}

static void free_unmatched(struct ms_host *host, ms_event *event)
{
    /* A forked child counts only its own blocks, not those that it inherited. */
    if (event->process->forked)
        return;
    /* A free need not name its device; the allocator's oldest pool then takes the count. */
    for (ms_pool *pool = event->process->pools; pool && !event->device; pool = pool->next)
        if (pool->allocator == event->allocator)
            event->device = pool->device;
    if (ms_ledger_attach_pool(host, event)) {
        event->pool->unmatched_frees++;
        host->event_count += !(event->flags & MS_EVENT_DERIVED);
        ms_deliver(host, event);
    }
}

void ms_ledger_free(struct ms_host *host, ms_event *event)
{
    struct ms_space *space = &family_of(host, event)->space;
    if (ms_unlikely(event->flags & MS_EVENT_SPAN)) {
        free_span(host, space, event);
        return;
    }
    struct ms_slot *slot = ms_space_seek(space, event->address);
    if (ms_likely(slot->index))
        free_slot(host, space, slot, event);
    else
        free_unmatched(host, event);
}

void ms_ledger_move(struct ms_host *host, ms_event *event)
{
    struct ms_space *space = &family_of(host, event)->space;
    if (event->address == event->new_address || !ms_space_seek(space, event->address)->index)
        return;
    vacate(host, space, event->new_address, event);
    struct ms_slot *slot = ms_space_seek(space, event->address);
    if (!slot->index)
        return;
    ms_block *block = ms_space_remove(space, slot);
    block->address = event->new_address;
    ms_space_insert(space, ms_space_seek(space, block->address), block);

    event->block = block;
    event->pool = block->site->pool;
    event->allocator = event->pool->allocator;
    event->device = event->pool->device;
    if (!is_excluded(event->pool))
        ms_deliver(host, event);
}

bool ms_ledger_attach_pool(struct ms_host *host, ms_event *event)
{
    event->pool = &pool_of(host, event)->public;
    return !is_excluded(event->pool);
}

bool ms_ledger_attach_block(struct ms_host *host, ms_event *event)
{
    if (!event->block)
        event->block = ms_block_find(&host->core, event->process, event->address, MS_ANY_LEVEL);
    if (!event->block)
        return true;
    event->pool = event->block->site->pool;
    if (!event->device)
        event->device = event->pool->device;
    return !is_excluded(event->pool);
}

ms_block *ms_block_find(ms_instance *self, ms_process *process, uint64_t address, uint32_t level)
{
    (void)self;
    for (struct ms_family *family = ms_state_of(process)->families; family; family = family->next) {
        ms_block *block =
            family->level < level ? ms_space_overlap(&family->space, address, 1) : NULL;
        if (block)
            return block;
    }
    return NULL;
}

ms_block *ms_block_in(ms_process *process, const ms_allocator *allocator, uint64_t address)
{
    struct ms_family *family = ms_family_find(process, allocator);
    return family ? ms_space_overlap(&family->space, address, 1) : NULL;
}

void ms_pool_each_block(const ms_pool *pool, void (*visit)(ms_block *block, void *context),
                        void *context)
{
    const struct ms_family *family = ((const struct ms_pool_state *)pool)->family;
    if (!family || !pool->live_blocks)
        return;
    bool alone = family->space.count == pool->live_blocks;
    size_t cursor = 0;
    for (ms_block *block; (block = ms_space_next(&family->space, &cursor));)
        if (alone || block->site->pool == pool)
            visit(block, context);
}

void ms_ledger_drop_blocks(struct ms_process_state *process)
{
    for (struct ms_pool_state *pool = process->pools; pool; pool = pool->next) {
        pool->family = NULL;
        ms_map_free(&pool->sites, NULL);
    }
    while (process->families) {
        struct ms_family *family = process->families;
        process->families = family->next;
        ms_space_free(&family->space);
        free(family);
    }
}
