/* SPDX-License-Identifier: Apache-2.0 */
/* Follows the events, and keeps an account for each owner, now and at the peak of its device. */
#include "decompose.h"

#include <stdlib.h>

static struct account **account_of(struct decompose *d, const ms_block *block)
{
    return MS_TABLE_AT(&d->accounts, block->index, struct account *);
}

static struct device_usage *device_of(struct decompose *d, const ms_process *process,
                                      ms_device device)
{
    struct device_usage **link = devices_of(d, process);
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    if (!*link) {
        *link = ms_alloc(1, sizeof **link);
        (*link)->device = device;
    }
    return *link;
}

static void start_pool(struct decompose *d, struct pool_usage *in_pool, const ms_pool *pool)
{
    struct device_usage *usage = device_of(d, pool->process, pool->device);
    *in_pool = (struct pool_usage){.pool = pool, .usage = usage, .next = usage->pools};
    in_pool->pooled = pool->allocator->level == MS_LEVEL_POOL;
    in_pool->labels_all = MS_DEVICE_TYPE(pool->device) == MS_DEVICE_NPU;
    in_pool->holds_tensors = ms_pool_holds_tensors(pool);
    in_pool->cache = (struct account){.in_pool = in_pool};
    usage->pools = in_pool;
}

static inline struct pool_usage *pool_of(struct decompose *d, const ms_pool *pool)
{
    struct pool_usage *in_pool = MS_TABLE_AT(&d->pools, pool->index, struct pool_usage);
    if (__builtin_expect(!in_pool->pool, 0))
        start_pool(d, in_pool, pool);
    return in_pool;
}

static struct scope **scope_of(struct decompose *d, const ms_thread *thread)
{
    return MS_TABLE_AT(&d->scopes, thread->index, struct scope *);
}

static struct scope *scope_inside(struct decompose *d, struct scope *outer, const ms_name *category,
                                  const ms_name *name)
{
    uint64_t key = (uint64_t)(category ? category->index : 0) << 32 | (name ? name->index : 0);
    struct scope *scope = ms_map_get(&outer->inner, key);
    if (!scope) {
        scope = ms_alloc(1, sizeof *scope);
        *scope = (struct scope){outer, category, name, .next = d->no_scope.next};
        d->no_scope.next = scope;
        ms_map_put(&outer->inner, key, scope);
    }
    return scope;
}

static uint64_t account_key(const struct account *account)
{
    return (uint64_t)account->in_pool->pool->index << 32 |
           (account->labels ? account->labels->index : 0);
}

/* The account with the in_pool, scope, purpose, labels, container and accessed of `like`. */
static struct account *account_like(struct decompose *d, const struct account *like)
{
    struct pool_usage *in_pool = like->in_pool;
    uint64_t key = account_key(like);
    struct account *first = ms_map_get(&like->scope->accounts, key);
    for (struct account *account = first; account; account = account->variant)
        if (account->container == like->container && account->accessed == like->accessed &&
            account->purpose == like->purpose)
            return account;
    struct account *account = ms_alloc(1, sizeof *account);
    *account = (struct account){.in_pool = in_pool,
                                .scope = like->scope,
                                .purpose = like->purpose,
                                .labels = like->labels,
                                .container = like->container,
                                .accessed = like->accessed,
                                .variant = first,
                                .next = in_pool->usage->accounts};
    account->part = budget_part_of(d, account);
    find_layer(d, account);
    find_setting(d, account);
    ms_map_put(&like->scope->accounts, key, account);
    return in_pool->usage->accounts = account;
}

static inline void update_cache(struct pool_usage *in_pool)
{
    uint64_t reserved = in_pool->pooled || in_pool->caches ? in_pool->pool->reserved_bytes : 0;
    /* Until a pool has carved a block, its reserve still counts as the driver's blocks. */
    if (in_pool->pooled && (in_pool->pool->has_segments || !in_pool->recent))
        reserved = in_pool->pool->segment_bytes;
    uint64_t holding = most(reserved, in_pool->used);
    ms_peak_share_save(&in_pool->cache.peak_bytes, in_pool->usage->peak_serial,
                       in_pool->cache.live.bytes);
    in_pool->cache.live.bytes = holding - in_pool->used;
    in_pool->usage->footprint += holding - in_pool->holding;
    in_pool->holding = holding;
}

/* `sign` is 1 for a block that arrives and -1 for one that leaves. */
static inline void count_block(struct account *account, uint64_t size, int sign)
{
    struct pool_usage *in_pool = account->in_pool;
    uint64_t change = size * (uint64_t)sign;
    ms_peak_share_save(&account->peak_bytes, in_pool->usage->peak_serial, account->live.bytes);
    ms_peak_share_save(&account->peak_blocks, in_pool->usage->peak_serial, account->live.blocks);
    ms_peak_share_save(&account->pool_peak_bytes, in_pool->peak_serial, account->live.bytes);
    account->live.bytes += change;
    account->live.blocks += (uint64_t)sign;
    if (account->container) {
        in_pool->usage->nested_use += change;
        return;
    }
    in_pool->used += change;
    if (account->total)
        *account->total += change;
    if (account->part == ACTIVATIONS)
        in_pool->usage->activations += change;
    if (in_pool->pooled || in_pool->caches)
        in_pool->usage->pooled_use += change;
    update_cache(in_pool);
}

static inline void look_for_peak(struct decompose *d, struct device_usage *usage,
                                 const ms_event *event)
{
    bool higher =
        usage->footprint != usage->peak_footprint     ? usage->footprint > usage->peak_footprint
        : usage->pooled_use != usage->peak_pooled_use ? usage->pooled_use > usage->peak_pooled_use
                                                      : usage->nested_use > usage->peak_nested_use;
    if (!higher)
        return;
    usage->peak_nested_use = usage->nested_use;
    usage->peak_footprint = usage->footprint;
    usage->peak_pooled_use = usage->pooled_use;
    usage->peak_serial++;
    usage->peak_block_id = d->last_block_id;
    usage->peak_time = event->time;
    usage->peak_step = event->process->step;
}

/* What is learned about a block was true at the peak too, if it was live then. */
static void restate_peak(struct account *from, struct account *to, const ms_block *block)
{
    bool to_cache = to == &to->in_pool->cache;
    if (block->id <= from->in_pool->peak_block_id) {
        from->pool_peak_bytes.amount -= block->size;
        to->pool_peak_bytes.amount += to_cache ? 0 : block->size;
    }
    if (block->id > from->in_pool->usage->peak_block_id)
        return;
    from->peak_bytes.amount -= block->size;
    from->peak_blocks.amount--;
    to->peak_bytes.amount += block->size;
    to->peak_blocks.amount += !to_cache;
}

static void transfer(struct decompose *d, const ms_block *block, const struct account *like)
{
    struct account **account = account_of(d, block);
    struct account *to = account_like(d, like);
    count_block(*account, block->size, -1);
    count_block(to, block->size, 1);
    restate_peak(*account, to, block);
    settings_relabel(*account, to, block);
    *account = to;
}

/* At the allocation, for sinks that stream, and again at the end for what was learned since. */
static inline void label(ms_instance *self, ms_block *block, struct account *account)
{
    if (!account->in_pool->labels_all && !account->labels && !account->scope->outer &&
        !account->accessed && !account->purpose->tells)
        return;
    if (!account->labelled || block->labels != account->labelled) {
        ms_block_label(self, block, owner_label(self, account));
        account->labelled = block->labels;
    }
}

static void on_segment(ms_instance *self, void *state, const ms_event *event)
{
    struct decompose *d = state;
    ms_block *segment = event->block;
    struct account **account = account_of(d, segment);
    struct pool_usage *in_pool = pool_of(d, event->pool);
    if (!*account)
        return;
    label(self, segment, *account);
    count_block(*account, segment->size, -1);
    update_cache(in_pool);
    if ((*account)->in_pool->usage == in_pool->usage)
        restate_peak(*account, &in_pool->cache, segment);
    *account = NULL;
}

static struct account *container_of(ms_instance *self, struct decompose *d, const ms_event *event)
{
    const ms_block *outer = ms_block_find(self, event->process, event->address, MS_LEVEL_NESTED);
    if (!outer || outer->site->pool->device != event->pool->device)
        return NULL;
    const ms_pool *segment_of = ms_segment_pool(outer);
    return segment_of ? &pool_of(d, segment_of)->cache : *account_of(d, outer);
}

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    struct decompose *d = state;
    const ms_block *block = event->block;
    uint32_t level = event->pool->allocator->level;
    /* Only a plugin that joins late meets a block that is already a segment. */
    const ms_pool *segment_of = event->flags & MS_EVENT_RESTATED ? ms_segment_pool(block) : NULL;
    /* A sampled heap grows throughout, and would move the peak away from that of the tensors. */
    if (level == MS_LEVEL_FOREIGN || segment_of || ms_pool_is_approximate(event->pool)) {
        *account_of(d, block) = NULL;
        if (segment_of)
            update_cache(pool_of(d, segment_of));
        return;
    }
    struct pool_usage *in_pool = pool_of(d, event->pool);
    struct scope *scope = event->thread ? *scope_of(d, event->thread) : NULL;
    scope = scope ? scope : &d->no_scope;
    const struct purpose *purpose =
        *MS_TABLE_AT(&d->sites, block->site->index, const struct purpose *)
            ?: purpose_of(d, block->site);
    struct account *account = in_pool->recent;
    if (!account || account->scope != scope || account->labels != block->labels ||
        account->purpose != purpose || level == MS_LEVEL_NESTED)
        in_pool->recent = account = account_like(
            d, &(struct account){
                   .in_pool = in_pool,
                   .scope = scope,
                   .purpose = purpose,
                   .labels = block->labels,
                   .container = level == MS_LEVEL_NESTED ? container_of(self, d, event) : NULL});
    *account_of(d, block) = account;
    d->last_block_id = most(d->last_block_id, block->id);
    count_block(account, block->size, 1);
    if (in_pool->peak_serial != event->pool->peak_serial) {
        in_pool->peak_serial = event->pool->peak_serial;
        in_pool->peak_block_id = d->last_block_id;
    }
    if (in_pool->group_count)
        checkpoint_alloc(d, account, block);
    if (in_pool->settings.is_followed)
        settings_alloc(account, block);
    struct device_usage *usage = in_pool->usage;
    usage->most_activations = most(usage->most_activations, usage->activations);
    look_for_peak(d, usage, event);
    label(self, event->block, account);
}

static void on_free(ms_instance *self, void *state, const ms_event *event)
{
    struct decompose *d = state;
    ms_block *block = event->block;
    if (!block)
        return;
    struct account **place = account_of(d, block);
    struct account *account = *place;
    const ms_pool *segment_of;
    if (account) {
        *place = NULL;
        if (account->in_pool->group_count)
            checkpoint_free(d, account, block, event->thread ? *scope_of(d, event->thread) : NULL);
        count_block(account, block->size, -1);
        label(self, block, account);
    } else if ((segment_of = ms_segment_pool(block))) {
        update_cache(pool_of(d, segment_of));
    }
}

static void on_label(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    const struct account *account = *account_of(state, event->block);
    if (!account || account->owner == event->labels)
        return;
    const ms_label *labels = owner_relabel(state, account->labels, event->labels);
    if (labels == account->labels)
        return;
    struct account like = *account;
    like.labels = labels;
    transfer(state, event->block, &like);
}

static void on_access(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct decompose *d = state;
    if (!event->block || event->category != d->aten)
        return;
    const struct account *account = *account_of(d, event->block);
    if (!account || account->accessed)
        return;
    struct account like = *account;
    like.accessed = true;
    transfer(d, event->block, &like);
}

static void on_scope(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct decompose *d = state;
    struct scope **current = scope_of(d, event->thread);
    struct scope *outer = *current ? *current : &d->no_scope;
    if (event->kind == MS_SCOPE_END) {
        *current = outer->outer;
        return;
    }
    *current = scope_inside(d, outer, event->category, event->name);
}

static void on_pool_size(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    if (event->pool->allocator->level > MS_LEVEL_POOL || event->pool->sampled)
        return;
    struct pool_usage *in_pool = pool_of(state, event->pool);
    if (!in_pool->pooled && !in_pool->caches) {
        in_pool->caches = true;
        in_pool->usage->pooled_use += in_pool->used;
    }
    update_cache(in_pool);
    /* Next to the driver's blocks, a new reserve would count twice until its segment is known. */
    if (!in_pool->pooled || in_pool->usage->footprint == in_pool->holding)
        look_for_peak(state, in_pool->usage, event);
}

/* The remainder at the peak comes from the sample nearest to it. */
static void on_sample(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    bool resident = event->kind == MS_RESIDENT;
    if (!event->size)
        return;
    struct device_usage *usage =
        device_of(state, event->process, resident ? MS_CPU : event->device);
    uint64_t used = resident ? event->size : excess(event->size, event->free_bytes);
    uint64_t untraced = excess(used, usage->footprint);
    if (!usage->peak_serial) {
        usage->untraced_at_peak = most(usage->untraced_at_peak, untraced);
    } else if (usage->sample_serial != usage->peak_serial) {
        bool nearer = event->time - usage->peak_time <= usage->peak_time - usage->sample_time;
        usage->untraced_at_peak = nearer ? untraced : usage->untraced;
    }
    usage->sample_serial = usage->peak_serial;
    usage->sample_time = event->time;
    usage->untraced = untraced;
}

static void label_live_block(ms_block *block, void *state)
{
    struct decompose *d = state;
    struct account *account = *account_of(d, block);
    if (account)
        label(d->self, block, account);
}

/* After a stop the outputs may be opened, long before the process ends. */
static void on_stop_or_end(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        ms_pool_each_block(pool, label_live_block, state);
    const struct device_usage *usage = *devices_of(state, event->process);
    for (; usage && event->kind == MS_PROCESS_END; usage = usage->next)
        for (struct pool_usage *in_pool = usage->pools; in_pool; in_pool = in_pool->next) {
            checkpoint_forget(state, in_pool);
            settings_end(&in_pool->settings);
        }
}

void accounts_forget(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    struct device_usage **first = devices_of(state, process);
    for (struct device_usage *usage; (usage = *first); free(usage)) {
        *first = usage->next;
        for (struct account *account; (account = usage->accounts); free(account)) {
            usage->accounts = account->next;
            ms_map_remove(&account->scope->accounts, account_key(account));
        }
    }
}

void accounts_open(struct decompose *d)
{
    ms_instance *self = d->self;
    ms_table_bind(self, &d->pools, MS_PER_POOL, sizeof(struct pool_usage));
    ms_table_bind(self, &d->scopes, MS_PER_THREAD, sizeof(struct scope *));
    ms_table_bind(self, &d->sites, MS_PER_SITE, sizeof(const struct purpose *));
    ms_table_bind(self, &d->accounts, MS_PER_BLOCK, sizeof(struct account *));
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, MS_KIND(MS_LABEL), on_label);
    ms_subscribe(self, MS_KIND(MS_ACCESS), on_access);
    ms_subscribe(self, MS_KIND(MS_SCOPE_BEGIN) | MS_KIND(MS_SCOPE_END), on_scope);
    ms_subscribe(self, MS_KIND(MS_POOL_SIZE), on_pool_size);
    ms_subscribe(self, MS_KIND(MS_DEVICE_MEMORY) | MS_KIND(MS_RESIDENT), on_sample);
    ms_subscribe(self, MS_KIND(MS_SEGMENT), on_segment);
    ms_subscribe(self, MS_KIND(MS_CAPTURE_STOP) | MS_KIND(MS_PROCESS_END), on_stop_or_end);
}

static void empty_scope(struct scope *scope)
{
    ms_map_free(&scope->inner, NULL);
    ms_map_free(&scope->accounts, NULL);
}

void accounts_close(struct decompose *d)
{
    for (ms_process *process = ms_processes(d->self); process; process = process->next)
        accounts_forget(d->self, d, process);
    for (struct scope *next, *scope = d->no_scope.next; scope; scope = next) {
        next = scope->next;
        empty_scope(scope);
        free(scope);
    }
    empty_scope(&d->no_scope);
    ms_table_free(&d->accounts);
    ms_table_free(&d->pools);
    ms_table_free(&d->devices);
    ms_table_free(&d->scopes);
    ms_table_free(&d->sites);
    ms_table_free(&d->kept);
}
