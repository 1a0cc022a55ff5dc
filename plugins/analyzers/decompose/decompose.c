/* SPDX-License-Identifier: Apache-2.0 */
/* The decompose analyzer: keeps an account for each owner, now and at the peak of its device. */
#include "decompose.h"

#include <stdlib.h>

static struct account **account_of(struct decompose *d, const ms_block *block)
{
    return MS_TABLE_AT(&d->accounts, block->index, struct account *);
}

static struct ledger **ledgers_of(struct decompose *d, const ms_process *process)
{
    return MS_TABLE_AT(&d->ledgers, process->index, struct ledger *);
}

static struct ledger *ledger_of(struct decompose *d, const ms_process *process, ms_device device)
{
    struct ledger **link = ledgers_of(d, process);
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    if (!*link) {
        *link = ms_alloc(1, sizeof **link);
        (*link)->device = device;
    }
    return *link;
}

static void open_book(struct decompose *d, struct book *book, const ms_pool *pool)
{
    struct ledger *ledger = ledger_of(d, pool->process, pool->device);
    *book = (struct book){.pool = pool, .ledger = ledger, .next = ledger->books};
    book->pooled = pool->allocator->level == MS_LEVEL_POOL;
    book->labels = MS_DEVICE_TYPE(pool->device) == MS_DEVICE_NPU;
    book->holds_tensors = pool_holds_tensors(pool);
    book->cache = (struct account){.book = book, .peak_serial = ledger->peak_serial};
    ledger->books = book;
}

static inline struct book *book_of(struct decompose *d, const ms_pool *pool)
{
    struct book *book = MS_TABLE_AT(&d->books, pool->index, struct book);
    if (__builtin_expect(!book->pool, 0))
        open_book(d, book, pool);
    return book;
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

/* The account with the book, scope, labels, lender and accessed of `like`. */
static struct account *account_like(const struct account *like)
{
    struct book *book = like->book;
    uint64_t key = (uint64_t)book->pool->index << 32 | (like->labels ? like->labels->index : 0);
    struct account *first = ms_map_get(&like->scope->accounts, key);
    for (struct account *account = first; account; account = account->variant)
        if (account->lender == like->lender && account->accessed == like->accessed)
            return account;
    struct account *account = ms_alloc(1, sizeof *account);
    *account = (struct account){.peak_serial = book->ledger->peak_serial,
                                .book = book,
                                .scope = like->scope,
                                .labels = like->labels,
                                .lender = like->lender,
                                .accessed = like->accessed,
                                .variant = first,
                                .next = book->ledger->accounts};
    ms_map_put(&like->scope->accounts, key, account);
    return book->ledger->accounts = account;
}

/* Comes before each change. An account unchanged since the peak still holds what it held then. */
static inline void note_peak_share(struct account *account, const struct ledger *ledger)
{
    if (account->peak_serial != ledger->peak_serial) {
        account->peak_serial = ledger->peak_serial;
        account->at_peak = account->live;
    }
}

static inline void settle(struct book *book)
{
    uint64_t reserved = book->pooled || book->caches ? book->pool->reserved_bytes : 0;
    /* Until a pool has carved a block, its reserve still counts as the driver's blocks. */
    if (book->pooled && (book->has_segments || !book->recent))
        reserved = book->segments;
    uint64_t holding = most(reserved, book->used);
    note_peak_share(&book->cache, book->ledger);
    book->cache.live.bytes = holding - book->used;
    book->ledger->footprint += holding - book->holding;
    book->holding = holding;
}

/* `sign` is 1 for a block that arrives and -1 for one that leaves. */
static inline void post(struct account *account, uint64_t size, int sign)
{
    struct book *book = account->book;
    uint64_t change = size * (uint64_t)sign;
    note_peak_share(account, book->ledger);
    account->at_pool_peak = account_at_pool_peak(account);
    account->pool_serial = book->peak_serial;
    account->live.bytes += change;
    account->live.blocks += (uint64_t)sign;
    if (account->lender) {
        book->ledger->nested_use += change;
        return;
    }
    book->used += change;
    if (book->pooled || book->caches)
        book->ledger->pooled_use += change;
    settle(book);
}

static inline void look_for_peak(struct decompose *d, struct ledger *ledger, const ms_event *event)
{
    bool higher = ledger->footprint != ledger->peak_footprint
                      ? ledger->footprint > ledger->peak_footprint
                  : ledger->pooled_use != ledger->peak_pooled_use
                      ? ledger->pooled_use > ledger->peak_pooled_use
                      : ledger->nested_use > ledger->peak_nested_use;
    if (!higher)
        return;
    ledger->peak_nested_use = ledger->nested_use;
    ledger->peak_footprint = ledger->footprint;
    ledger->peak_pooled_use = ledger->pooled_use;
    ledger->peak_serial++;
    ledger->peak_block_id = d->last_block_id;
    ledger->peak_time = event->time;
    ledger->peak_step = event->process->step;
}

/* What is learned about a block was true at the peak too, if it was live then. */
static void restate_peak(struct account *from, struct account *to, const ms_block *block)
{
    if (block->id <= from->book->peak_block_id) {
        from->at_pool_peak -= block->size;
        to->at_pool_peak += block->size;
    }
    if (block->id > from->book->ledger->peak_block_id)
        return;
    from->at_peak.bytes -= block->size;
    from->at_peak.blocks--;
    to->at_peak.bytes += block->size;
    to->at_peak.blocks += to != &to->book->cache;
}

static void transfer(struct decompose *d, const ms_block *block, const struct account *like)
{
    struct account **account = account_of(d, block);
    struct account *to = account_like(like);
    post(*account, block->size, -1);
    post(to, block->size, 1);
    restate_peak(*account, to, block);
    *account = to;
}

/* At birth, for sinks that stream, and again at the end for what was learned since. */
static inline void label(ms_instance *self, ms_block *block, struct account *account)
{
    if (!account->book->labels && !account->labels && !account->scope->outer && !account->accessed)
        return;
    if (!account->labelled || block->labels != account->labelled) {
        ms_block_label(self, block, owner_label(self, account));
        account->labelled = block->labels;
    }
}

static void on_segment(void *context, ms_block *segment, ms_pool *pool)
{
    struct decompose *d = context;
    struct account **account = account_of(d, segment);
    struct book *book = book_of(d, pool);
    if (!*account)
        return;
    label(d->self, segment, *account);
    post(*account, segment->size, -1);
    book->has_segments = true;
    book->segments += segment->size;
    settle(book);
    if ((*account)->book->ledger == book->ledger)
        restate_peak(*account, &book->cache, segment);
    *account = NULL;
}

static struct account *lender_of(ms_instance *self, struct decompose *d, const ms_event *event)
{
    const ms_block *outer = ms_block_find(self, event->process, event->address, MS_LEVEL_NESTED);
    if (!outer || outer->site->pool->device != event->pool->device)
        return NULL;
    const ms_pool *carver = segments_pool(&d->segments, outer);
    return carver ? &book_of(d, carver)->cache : *account_of(d, outer);
}

static void on_alloc(ms_instance *self, void *state, const ms_event *event)
{
    struct decompose *d = state;
    const ms_block *block = event->block;
    uint32_t level = event->pool->allocator->level;
    if (level == MS_LEVEL_FOREIGN) {
        *account_of(d, block) = NULL;
        return;
    }
    segments_learn(&d->segments, self, event);
    struct book *book = book_of(d, event->pool);
    struct scope *scope = event->thread ? *scope_of(d, event->thread) : NULL;
    scope = scope ? scope : &d->no_scope;
    if (book->holds_tensors && in_forward_pass(d, block->site) && !scope_phase(scope))
        scope = scope_inside(d, scope, d->phase, d->forward);
    struct account *account = book->recent;
    if (!account || account->scope != scope || account->labels != block->labels ||
        level == MS_LEVEL_NESTED)
        book->recent = account = account_like(&(struct account){
            .book = book,
            .scope = scope,
            .labels = block->labels,
            .lender = level == MS_LEVEL_NESTED ? lender_of(self, d, event) : NULL});
    *account_of(d, block) = account;
    d->last_block_id = most(d->last_block_id, block->id);
    post(account, block->size, 1);
    if (book->peak_serial != event->pool->peak_serial) {
        book->peak_serial = event->pool->peak_serial;
        book->peak_block_id = d->last_block_id;
    }
    look_for_peak(d, book->ledger, event);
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
    const ms_pool *carver;
    if (account) {
        *place = NULL;
        post(account, block->size, -1);
        label(self, block, account);
    } else if ((carver = segments_pool(&d->segments, block))) {
        struct book *book = book_of(d, carver);
        book->segments -= least(block->size, book->segments);
        settle(book);
        segments_forget(&d->segments, block);
    }
}

static void on_label(ms_instance *self, void *state, const ms_event *event)
{
    const struct account *account = *account_of(state, event->block);
    if (!account || account->owner == event->labels)
        return;
    struct account like = *account;
    like.labels = owner_relabel(self, account->labels, event->labels);
    if (like.labels != account->labels)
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
    if (event->pool->allocator->level > MS_LEVEL_POOL)
        return;
    struct book *book = book_of(state, event->pool);
    if (!book->pooled && !book->caches) {
        book->caches = true;
        book->ledger->pooled_use += book->used;
    }
    settle(book);
    /* Next to the driver's blocks, a new reserve would count twice until its segment is known. */
    if (!book->pooled || book->ledger->footprint == book->holding)
        look_for_peak(state, book->ledger, event);
}

/* The remainder at the peak comes from the sample nearest to it. */
static void on_sample(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    bool resident = event->kind == MS_RESIDENT;
    if (!event->size)
        return;
    struct ledger *ledger = ledger_of(state, event->process, resident ? MS_CPU : event->device);
    uint64_t used = resident ? event->size : excess(event->size, event->free_bytes);
    uint64_t untraced = excess(used, ledger->footprint);
    if (!ledger->peak_serial) {
        ledger->untraced_at_peak = most(ledger->untraced_at_peak, untraced);
    } else if (ledger->sample_serial != ledger->peak_serial) {
        bool nearer = event->time - ledger->peak_time <= ledger->peak_time - ledger->sample_time;
        ledger->untraced_at_peak = nearer ? untraced : ledger->untraced;
    }
    ledger->sample_serial = ledger->peak_serial;
    ledger->sample_time = event->time;
    ledger->untraced = untraced;
    ledger->total = resident ? 0 : event->size;
}

static void label_live_block(ms_block *block, void *state)
{
    struct decompose *d = state;
    struct account *account = *account_of(d, block);
    if (account)
        label(d->self, block, account);
}

static void label_survivor(ms_block *block, void *state)
{
    label_live_block(block, state);
    *account_of(state, block) = NULL;
}

/* The outputs may be opened now, long before the process ends. */
static void on_capture_stop(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        ms_pool_each_block(pool, label_live_block, state);
}

static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    struct decompose *d = state;
    if (!event->process->pools)
        return;
    for (const ms_pool *pool = event->process->pools; pool; pool = pool->next)
        ms_pool_each_block(pool, label_survivor, d);
    for (struct ledger *ledger = *ledgers_of(d, event->process); ledger; ledger = ledger->next)
        report_owners(self, d, event->process, ledger);
}

static void open_decompose(ms_instance *self, void *state)
{
    struct decompose *d = state;
    d->self = self;
    d->aten = ms_intern(self, "ATEN");
    d->phase = ms_intern(self, "phase");
    d->forward = ms_intern(self, "forward");
    d->segments.claimed = on_segment;
    d->segments.context = d;
    ms_subscribe(self, MS_KIND(MS_ALLOC), on_alloc);
    ms_subscribe(self, MS_KIND(MS_FREE), on_free);
    ms_subscribe(self, MS_KIND(MS_LABEL), on_label);
    ms_subscribe(self, MS_KIND(MS_ACCESS), on_access);
    ms_subscribe(self, MS_KIND(MS_SCOPE_BEGIN) | MS_KIND(MS_SCOPE_END), on_scope);
    ms_subscribe(self, MS_KIND(MS_POOL_SIZE), on_pool_size);
    ms_subscribe(self, MS_KIND(MS_DEVICE_MEMORY) | MS_KIND(MS_RESIDENT), on_sample);
    ms_subscribe(self, MS_KIND(MS_CAPTURE_STOP), on_capture_stop);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
}

static void empty_scope(struct scope *scope)
{
    ms_map_free(&scope->inner, NULL);
    ms_map_free(&scope->accounts, NULL);
}

static void close_decompose(ms_instance *self, void *state)
{
    struct decompose *d = state;
    for (struct scope *next, *scope = d->no_scope.next; scope; scope = next) {
        next = scope->next;
        empty_scope(scope);
        free(scope);
    }
    empty_scope(&d->no_scope);
    for (const ms_process *process = ms_processes(self); process; process = process->next)
        for (struct ledger *next, *ledger = *ledgers_of(d, process); ledger; ledger = next) {
            next = ledger->next;
            for (struct account *following, *account = ledger->accounts; account;
                 account = following) {
                following = account->next;
                free(account);
            }
            free(ledger);
        }
    ms_table_free(&d->accounts);
    ms_table_free(&d->books);
    ms_table_free(&d->ledgers);
    ms_table_free(&d->scopes);
    ms_table_free(&d->sites);
    segments_free(&d->segments);
}

static const ms_option options[] = {
    {"top", MS_OPTION_INTEGER, offsetof(struct decompose, top), "100",
     "rows for each device; one more, `other`, sums up the rest", 1, 1000000},
    {0},
};

MS_PLUGIN(.name = "decompose", .help = "shows who holds the bytes, at the peak and at the end",
          .role = MS_ANALYZER, .state_size = sizeof(struct decompose), .options = options,
          .findings = (const char *const[]){"owner", NULL}, .open = open_decompose,
          .close = close_decompose);
