/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Keeps the state at a failure at little cost, as the job may be waiting and may fail very often.
 * Only figures are copied then. A block is copied when it changes later, if a failure still needs
 * it.
 */
#include "oom.h"

#include <stdlib.h>
#include <string.h>

/* Asking the leak analyzer is slow, so after the first failures its last answer is reused. */
#define FIRST_QUESTIONS 8
#define MIN_EVENTS 16384     /* until the next question */
#define EVENTS_PER_BLOCK 8   /* and so many more for each live block and site */
#define STALE_GROWTH_PART 16 /* of the live bytes: after such growth it is asked in any case */

#define MIN_HISTORY 1024

uint64_t changes_of(const ms_process *process)
{
    uint64_t changes = 0;
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        changes += pool->allocations + pool->frees;
    return changes;
}

static bool is_on_device(const ms_pool *pool, ms_device device)
{
    return pool && pool->device == device && pool->allocator->level <= MS_LEVEL_POOL;
}

static double number_of(const ms_detail *detail)
{
    return !detail ? 0 : detail->type == MS_DETAIL_REAL ? detail->real : (double)detail->integer;
}

struct leak_search {
    ms_instance *self;
    const struct request *request;
    struct leaks leaks;
};

/* The pieces of one large request come in quick succession, as the blocks of a leak do. */
static bool are_own_pieces(const struct request *request, const ms_finding *finding)
{
    return request->is_piece && finding->pool == request->pool &&
           ms_stack_lead(finding->stack) == ms_stack_lead(request->stack) &&
           finding->bytes <= request->size;
}

static void take_leak(const ms_finding *finding, void *context)
{
    struct leak_search *search = context;
    struct leaks *leaks = &search->leaks;
    const ms_detail *site = ms_detail_find(finding, "site");
    bool in_phase = strcmp(finding->kind, "growth") == 0 && finding->stack && finding->pool &&
                    !finding->pool->segment_blocks;
    if ((!in_phase && strcmp(finding->kind, "leak") != 0) ||
        !is_on_device(finding->pool, search->request->device) || !site ||
        are_own_pieces(search->request, finding) ||
        number_of(ms_detail_find(finding, "freed")) != 0)
        return;
    leaks->bytes += finding->bytes;
    const ms_detail *per_step = ms_detail_find(finding, "bytes_per_step");
    if (finding->bytes > leaks->largest_bytes)
        *leaks = (struct leaks){leaks->bytes,
                                finding->bytes,
                                ms_intern(search->self, site->text),
                                finding->stack,
                                number_of(per_step ?: ms_detail_find(finding, "bytes_per_second")),
                                per_step != NULL,
                                in_phase};
}

static struct leaks leaks_now(ms_instance *self, struct failing_process *known,
                              const struct request *request)
{
    uint64_t changes = changes_of(request->process);
    uint64_t bytes = 0;
    for (const ms_pool *pool = request->process->pools; pool; pool = pool->next)
        bytes += is_on_device(pool, request->device) ? pool->live_bytes : 0;
    if (known->leaks_asked >= FIRST_QUESTIONS && request->size && changes < known->leaks_due &&
        bytes <= known->leaks_due_bytes)
        return known->leaks_device == request->device ? known->leaks : (struct leaks){0};

    struct leak_search search = {self, request};
    ms_ask(self, "leak", request->process, take_leak, &search);
    known->leaks_asked++;
    known->leaks_device = request->device;
    known->leaks_due = changes + MIN_EVENTS;
    known->leaks_due_bytes = most(known->leaks_due_bytes, bytes + bytes / STALE_GROWTH_PART);
    for (const ms_pool *pool = request->process->pools; pool; pool = pool->next)
        for (const ms_site *site = pool->sites; site; site = site->next)
            known->leaks_due += EVENTS_PER_BLOCK * (site->live_blocks + 1);
    return known->leaks = search.leaks;
}

/* The pool that refused, unless a pool of tensors lies in it. */
static const ms_pool *failing_pool(ms_instance *self, const struct request *request)
{
    if (request->pool && request->pool->reserved_bytes)
        return request->pool;
    /* However small its peak, a pool matters if it asked for the pieces, or had enough cached. */
    for (const ms_pool *pool = request->process->pools; pool; pool = pool->next)
        if (pool->device == request->device && pool->has_segments && request->size &&
            (request->is_piece || ms_pool_footprint(pool) - pool->live_bytes >= request->size))
            return pool;
    const ms_pool *main =
        request->device ? ms_main_pool(self, request->process, request->device) : NULL;
    return main && main->allocator->level == MS_LEVEL_POOL ? main : request->pool ?: main;
}

struct moment moment_now(ms_instance *self, struct failing_process *known,
                         const struct request *request)
{
    const ms_process *process = request->process;
    const ms_pool *pool = failing_pool(self, request);
    const ms_device_totals *device = ms_device_totals_of(process, request->device);
    struct moment moment = {.changes = changes_of(process),
                            .last_block = UINT64_MAX,
                            .history_end = known->history_end,
                            .pool = pool,
                            .pool_bytes = pool ? pool->live_bytes : 0,
                            .pool_reserved = pool ? ms_pool_footprint(pool) : 0,
                            .footprint = ms_device_footprint(process, request->device),
                            .device = device ? *device : (ms_device_totals){0},
                            .leaks = leaks_now(self, known, request)};
    /* Processes share the host's memory too, but a limit may apply to each alone. */
    if (MS_DEVICE_TYPE(request->device) <= MS_DEVICE_CPU)
        moment.device.used_bytes = moment.footprint;
    for (const ms_process *other = ms_processes(self);
         other && moment.device.used_bytes > moment.footprint; other = other->next) {
        uint64_t bytes = ms_device_footprint(other, request->device);
        if (bytes && other != process && other->host == process->host)
            *MS_ARRAY_PUSH(moment.neighbours) = (struct neighbour){other->pid, bytes};
    }
    return moment;
}

static bool was_live_at(const struct past_block *past, const struct failure *failure)
{
    return past->block.id <= failure->moment.last_block &&
           past->number > failure->moment.history_end &&
           is_on_device(past->block.site->pool, failure->request.device);
}

static bool is_needed(const struct failing_process *known, const struct past_block *past)
{
    for (size_t i = 0; i < known->failures.count; i++)
        if (was_live_at(past, &known->failures.items[i]))
            return true;
    return false;
}

void history_add_block(struct failing_process *known, const ms_event *event)
{
    struct past_block past = {*event->block, ms_segment_pool(event->block), ++known->history_end};
    past.block.address = event->address; /* a block that moves already has its new one */
    if (!is_needed(known, &past))
        return;
    *MS_ARRAY_PUSH(known->history) = past;
    if (known->history.count < known->history_limit)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < known->history.count; i++)
        if (is_needed(known, &known->history.items[i]))
            known->history.items[kept++] = known->history.items[i];
    known->history.count = kept;
    known->history_limit = 2 * kept + MIN_HISTORY;
}

struct block_search {
    const struct failure *failure;
    block_list blocks;
    ms_map changed; /* by id */
};

static void take_live_block(ms_block *block, void *context)
{
    struct block_search *search = context;
    if (block->id <= search->failure->moment.last_block && !ms_map_get(&search->changed, block->id))
        *MS_ARRAY_PUSH(search->blocks) = (struct past_block){*block, ms_segment_pool(block)};
}

block_list blocks_at(const struct failing_process *known, const struct failure *failure)
{
    struct block_search search = {failure};
    for (size_t i = 0; i < known->history.count; i++) {
        const struct past_block *past = &known->history.items[i];
        if (was_live_at(past, failure) && !ms_map_get(&search.changed, past->block.id)) {
            ms_map_put(&search.changed, past->block.id, past);
            *MS_ARRAY_PUSH(search.blocks) = *past;
        }
    }
    for (const ms_pool *pool = failure->request.process->pools; pool; pool = pool->next)
        if (is_on_device(pool, failure->request.device))
            ms_pool_each_block(pool, take_live_block, &search);
    ms_map_free(&search.changed, NULL);
    return search.blocks;
}
