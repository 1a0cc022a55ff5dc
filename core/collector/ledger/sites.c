/* SPDX-License-Identifier: Apache-2.0 */
/* Finds or adds the site of an allocation. */
#include "ledger/ledger.h"

#define MAX_SIZE_SITES 4096

/* Keys of a pool's sites. Pointers are even, and sizes are made odd. */
enum { HIDDEN_SITE = 2, OTHER_SIZES_SITE = 4 };

ms_site *ms_site_add(struct ms_pool_state *pool, ms_site facts)
{
    struct ms_ledger *ledger = pool->ledger;
    uint32_t index = ms_index_take(&ledger->folds, MS_PER_SITE, &ledger->counts.sites);
    ms_site *site = MS_TABLE_AT(&ledger->sites, index, ms_site);
    *site = facts;
    site->pool = &pool->public;
    site->index = index;
    site->peak_serial = pool->public.peak_serial;
    site->next = pool->public.sites;
    pool->public.sites = site;
    return site;
}

static ms_site *add_site(struct ms_pool_state *pool, uint64_t key, ms_site facts)
{
    ms_site *site = ms_site_add(pool, facts);
    ms_map_put(&pool->sites, key, site);
    return site;
}

#define SITE_AT(pool, key, ...)                                                                    \
    ((ms_site *)ms_map_get(&(pool)->sites, (key))                                                  \
         ?: add_site((pool), (key), (ms_site){__VA_ARGS__}))

static ms_site *site_without_stack(struct ms_pool_state *pool, const ms_event *event)
{
    const struct ms_thread_state *thread = (const struct ms_thread_state *)event->thread;
    const ms_name *context = thread ? thread->public.operation : NULL;
    if (thread && !context && thread->scopes.count)
        context = thread->scopes.items[thread->scopes.count - 1].name;
    if (context)
        return SITE_AT(pool, (uintptr_t)context, .context = context);

    uint64_t key = event->size << 1 | 1;
    ms_site *site = ms_map_get(&pool->sites, key);
    if (site)
        return site;
    if (pool->size_site_count == MAX_SIZE_SITES)
        return SITE_AT(pool, OTHER_SIZES_SITE, .size = 0);
    pool->size_site_count++;
    return add_site(pool, key, (ms_site){.size = event->size});
}

/* A stack's first site stays on its node, so that one busy pool needs no map at all. */
static ms_site *site_with_stack(struct ms_pool_state *pool, const ms_stack *whole)
{
    const ms_stack *stack = ms_stack_of_site(&pool->ledger->interned, whole);
    struct ms_stack_node *node = (struct ms_stack_node *)stack;
    if (!node->site) /* it is new, or its first site was folded */
        node->site = ms_map_get(&pool->sites, (uintptr_t)stack)
                         ?: ms_site_add(pool, (ms_site){.stack = stack});
    ms_site *site = node->site->pool == &pool->public
                        ? node->site
                        : SITE_AT(pool, (uintptr_t)stack, .stack = stack);
    if (whole != stack)
        ((struct ms_stack_node *)whole)->site = site;
    return site;
}

ms_site *ms_site_find(struct ms_pool_state *pool, const ms_event *event)
{
    if (event->flags & MS_EVENT_HIDDEN)
        return SITE_AT(pool, HIDDEN_SITE, .hidden = true);
    return event->stack ? site_with_stack(pool, event->stack) : site_without_stack(pool, event);
}
