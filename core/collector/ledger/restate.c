/* SPDX-License-Identifier: Apache-2.0 */
/* The state of the run as events, for a plugin or a file that starts in mid-run. */
#include "ledger/ledger.h"

#include <stdlib.h>

#define BLOCKS_BETWEEN_PROGRESS 4096

/* ---- Live blocks in the order of their allocation ---- */

struct sort_entry {
    uint64_t id; /* beside the block, so that sorting stays inside the array */
    ms_block *block;
};

typedef MS_ARRAY(struct sort_entry) block_list;

static void add_block(ms_block *block, void *context)
{
    *MS_ARRAY_PUSH(*(block_list *)context) = (struct sort_entry){block->id, block};
}

static int by_id(const void *left, const void *right)
{
    return MS_ORDER(((const struct sort_entry *)left)->id, ((const struct sort_entry *)right)->id);
}

void ms_each_block_by_age(ms_instance *self, const ms_process *process,
                          void (*visit)(ms_block *block, void *context), void *context)
{
    block_list blocks = {0};
    for (const ms_process *at = process ?: ms_processes(self); at; at = process ? NULL : at->next)
        for (const ms_pool *pool = at->pools; pool; pool = pool->next)
            ms_pool_each_block(pool, add_block, &blocks);
    ms_progress(self, NULL, 0, 0);
    MS_ARRAY_SORT(blocks, by_id);
    for (size_t at = 0; at < blocks.count; at++) {
        if (at % BLOCKS_BETWEEN_PROGRESS == BLOCKS_BETWEEN_PROGRESS - 1)
            ms_progress(self, "listing live blocks", at, blocks.count);
        visit(blocks.items[at].block, context);
    }
    free(blocks.items);
}

/* ---- The restatement ---- */

struct restatement {
    const ms_event *current; /* or NULL */
    ms_event_visitor *visit;
    void *context;
    uint64_t time;
    ms_table processes; /* of struct restated_process */
};

struct restated_process {
    bool begun;
    uint32_t open_step;
};

static void emit(struct restatement *out, ms_event event)
{
    event.time = out->time;
    out->visit(out->context, &event);
}

static bool is_running(const ms_process *process)
{
    return !ms_state_of(process)->end_announced;
}

static struct restated_process *begin_process(struct restatement *out, ms_process *process)
{
    struct restated_process *known =
        MS_TABLE_AT(&out->processes, process->index, struct restated_process);
    if (!known->begun)
        emit(out, (ms_event){.kind = MS_PROCESS_BEGIN, .process = process});
    known->begun = true;
    return known;
}

/* Ends the open step and begins `step`. Either may be 0, for none. */
static void change_step(struct restatement *out, ms_process *process, uint32_t step)
{
    uint32_t *open_step = &begin_process(out, process)->open_step;
    if (step == *open_step)
        return;
    uint16_t flags = 0;
    if (step == process->step)
        flags = (process->steps < step ? MS_EVENT_IMPLIED : 0) |
                (ms_state_of(process)->step_hidden ? MS_EVENT_HIDDEN : 0);
    if (*open_step)
        emit(out, (ms_event){.kind = MS_STEP_END, .process = process, .id = *open_step});
    if (step)
        emit(out, (ms_event){MS_STEP_BEGIN, flags, .process = process, .id = step});
    *open_step = step;
}

static void restate_block(ms_block *block, void *context)
{
    struct restatement *out = context;
    ms_pool *pool = block->site->pool;
    const ms_event *current = out->current;
    if (!is_running(pool->process) ||
        (current && current->kind == MS_FREE && current->block == block))
        return;
    /* A block's time and step are what tells a leak from a cache. */
    out->time = block->time > out->time ? block->time : out->time;
    change_step(out, pool->process, current ? block->step : 0);
    struct ms_block_details details = ms_block_details(block);
    emit(out, (ms_event){.kind = MS_ALLOC,
                         .flags = MS_EVENT_RESTATED | (block->site->hidden ? MS_EVENT_HIDDEN : 0) |
                                  (pool->sampled ? MS_EVENT_SAMPLED : 0),
                         .device = pool->device,
                         .process = pool->process,
                         .allocator = pool->allocator,
                         .pool = pool,
                         .block = block,
                         .address = block->address,
                         .size = block->size,
                         .requested_size = details.requested_size,
                         .stack = block->stack,
                         .labels = block->labels,
                         .stream = details.stream});
}

static void restate_process(struct restatement *out, ms_process *process)
{
    bool in_step = ms_state_of(process)->in_step;
    change_step(out, process, in_step || out->current ? process->step : 0);
    if (!in_step)
        change_step(out, process, 0);
    for (ms_pool *pool = process->pools; pool; pool = pool->next)
        if (pool->reserved_bytes)
            emit(out, (ms_event){MS_POOL_SIZE, pool->sampled ? MS_EVENT_SAMPLED : 0,
                                 .device = pool->device, .process = process,
                                 .allocator = pool->allocator, .pool = pool,
                                 .size = pool->reserved_bytes});
}

static void restate_thread(struct restatement *out, struct ms_thread_state *state)
{
    ms_thread *thread = &state->public;
    ms_process *process = thread->process;
    if (thread->name)
        emit(out, (ms_event){MS_THREAD_NAME, .process = process, .thread = thread,
                             .text = thread->name->text});
    for (size_t at = 0; at < state->scopes.count; at++)
        emit(out, (ms_event){MS_SCOPE_BEGIN, .process = process, .thread = thread,
                             .name = state->scopes.items[at].name,
                             .category = state->scopes.items[at].category});
    for (size_t at = 0; at < state->calls.count; at++) {
        const struct ms_open_call *call = &state->calls.items[at];
        if (!call->dropped)
            emit(out, (ms_event){call->kind, call->flags, call->device, .process = process,
                                 .thread = thread, .name = call->name, .category = call->category});
    }
}

/* A device's free bytes depend on the pools of all processes, so this follows all of those. */
static void restate_context(struct restatement *out, ms_process *process)
{
    struct ms_process_state *state = ms_state_of(process);
    for (const struct ms_device_use *use = state->devices; use; use = use->next) {
        uint64_t total = use->totals->total_bytes;
        uint64_t used = use->totals->used_bytes + use->totals->untraced_bytes;
        if (total)
            emit(out,
                 (ms_event){MS_DEVICE_MEMORY, .device = use->totals->device, .process = process,
                            .size = total, .free_bytes = total > used ? total - used : 0});
    }
    size_t cursor = 0;
    for (struct ms_thread_state *thread; (thread = ms_map_next(&state->threads, &cursor));)
        restate_thread(out, thread);
    if (state->settings.stopped && out->current)
        emit(out, (ms_event){.kind = MS_CAPTURE_STOP, .process = process});
}

void ms_restate(ms_instance *self, const ms_event *current, ms_event_visitor *visit, void *context)
{
    struct restatement out = {current, visit, context, current ? 0 : self->ledger->now};
    ms_each_block_by_age(self, NULL, restate_block, &out);
    out.time = current ? current->time : out.time;
    for (ms_process *process = ms_processes(self); process; process = process->next)
        if (is_running(process))
            restate_process(&out, process);
    for (ms_process *process = ms_processes(self); process; process = process->next)
        if (is_running(process))
            restate_context(&out, process);
    ms_table_free(&out.processes);
}
