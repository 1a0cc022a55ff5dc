/* SPDX-License-Identifier: Apache-2.0 */
/* Tells a plugin that joins late of the running processes and their live blocks. */
#include "host/state.h"

#include <stdlib.h>

struct block_list {
    ms_block **items;
    size_t count;
    size_t capacity;
};

static void collect(ms_block *block, void *context)
{
    struct block_list *list = context;
    list->items = ms_grow(list->items, &list->capacity, list->count + 1, sizeof(void *));
    list->items[list->count++] = block;
}

static int by_age(const void *left, const void *right)
{
    return (*(ms_block *const *)left)->id < (*(ms_block *const *)right)->id ? -1 : 1;
}

static void tell(ms_instance *instance, ms_event event)
{
    event.time = instance->host->ledger.now;
    ms_bus_tell(&instance->host->ledger.bus, instance, &event);
    ms_vitals_beat(instance->host->vitals);
}

static void tell_block(ms_instance *instance, ms_block *block)
{
    ms_pool *pool = block->site->pool;
    tell(instance,
         (ms_event){.kind = MS_ALLOC,
                    .flags = MS_EVENT_RESTATED | (block->site->hidden ? MS_EVENT_HIDDEN : 0) |
                             (pool->sampled ? MS_EVENT_SAMPLED : 0),
                    .device = pool->device,
                    .process = pool->process,
                    .allocator = pool->allocator,
                    .pool = pool,
                    .block = block,
                    .address = block->address,
                    .size = block->size,
                    .stack = block->stack,
                    .labels = block->labels,
                    .stream = ms_block_stream(block)});
}

static void tell_process(ms_instance *instance, ms_process *process)
{
    tell(instance, (ms_event){.kind = MS_PROCESS_BEGIN, .process = process});
    struct block_list blocks = {0};
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        ms_pool_each_block(pool, collect, &blocks);
    if (blocks.count)
        qsort(blocks.items, blocks.count, sizeof(void *), by_age);
    for (size_t at = 0; at < blocks.count; at++)
        tell_block(instance, blocks.items[at]);
    free(blocks.items);
    if (ms_state_of(process)->in_step)
        tell(instance, (ms_event){.kind = MS_STEP_BEGIN,
                                  .flags = process->steps < process->step ? MS_EVENT_IMPLIED : 0,
                                  .process = process,
                                  .id = process->step});
}

void ms_restate(ms_instance *instance)
{
    for (ms_process *process = instance->host->ledger.first_process; process;
         process = process->next)
        if (!ms_state_of(process)->ended)
            tell_process(instance, process);
    ms_bus_drain(&instance->host->ledger.bus);
}
