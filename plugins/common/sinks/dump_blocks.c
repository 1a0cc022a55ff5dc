/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The rows of a block, from allocation to free. MindStudio Insight sorts them by time alone, pairs
 * them on the text of Ptr without regard to the process, and reads labels from the MALLOC row only.
 */
#include "dump_row.h"

#include <stdlib.h>

typedef struct pool_figures {
    uint64_t total;
    uint64_t used;
} pool_figures;

typedef struct allocation_row {
    uint64_t id; /* 0 if none was written */
    pool_figures figures;
    const ms_label *labels;
} allocation_row;

typedef struct move {
    uint64_t block_id;
    uint64_t first_address;
} move;

static pool_figures figures_of(const ms_pool *pool)
{
    return (pool_figures){pool->reserved_bytes, pool->live_bytes};
}

static uint64_t first_address(dump *d, const ms_block *block)
{
    if (!d->moves.page_count)
        return block->address;
    const move *moved = MS_TABLE_AT(&d->moves, block->index, move);
    return moved->block_id == block->id ? moved->first_address : block->address;
}

static bool shares_addresses(dump *d, const ms_pool *pool)
{
    uint64_t key = (uint64_t)pool->allocator->index << 32 | pool->device;
    const void *own = (const void *)(pool->process->serial + (uintptr_t)1);
    const void *first = ms_map_get(&d->first_pools, key);
    if (!first)
        ms_map_put(&d->first_pools, key, own);
    return first && first != own;
}

/* Timestamp to Ptr, which is the same on all rows of one block. */
ALWAYS_INLINE char *row_place(dump *d, char *at, const ms_event *event)
{
    const ms_pool *pool = event->pool;
    if (d->database && event->kind != MS_PROCESS_END)
        d->time++;
    at = row_origin(d, at, event, pool ? pool->device : event->device);
    at = put_address(at, event->block ? first_address(d, event->block) : event->address);
    if (d->database && pool && shares_addresses(d, pool))
        at = put_decimal(put_text(at, "#"), pool->process->serial);
    return cell_end(d, at);
}

ALWAYS_INLINE char *block_row_begin(dump *d, const char *name, const ms_event *event)
{
    const ms_allocator *allocator = event->pool ? event->pool->allocator : event->allocator;
    char *at = cell_name(d, row_begin(d, name), allocator ? allocator->name : NULL);
    return row_place(d, cell_absent(d, at), event);
}

ALWAYS_INLINE char *attr_extent(dump *d, char *at, const ms_block *block, uint64_t address,
                                uint64_t size)
{
    if (block)
        at = attr_number(d, at, "allocation_id", block->id);
    return attr_number(d, attr_address(d, at, "addr", address), "size", size);
}

ALWAYS_INLINE char *attr_block(dump *d, char *at, const ms_block *block, uint64_t address,
                               pool_figures figures)
{
    at = attr_extent(d, at, block, address, block->size);
    if (figures.total)
        at = attr_number(d, at, "total", figures.total);
    at = attr_flag(d, at, "sampled", block->site->pool->sampled);
    return attr_labels(d, attr_number(d, at, "used", figures.used), block->labels);
}

void dump_alloc(dump *d, const ms_event *event)
{
    const ms_block *block = event->block;
    if (!block)
        return;
    pool_figures figures = figures_of(event->pool);
    char *at = block_row_begin(d, "MALLOC", event);
    size_t attr = attr_begin(d, &at);
    row_end(d, attr_block(d, at, block, block->address, figures), attr, event, block->stack);
    if (d->database)
        *MS_TABLE_AT(&d->allocations, block->index, allocation_row) =
            (allocation_row){d->rows, figures, block->labels};
}

/* Brings the labels on the MALLOC row up to date. */
ALWAYS_INLINE allocation_row *update_allocation(dump *d, const ms_block *block)
{
    allocation_row *row = MS_TABLE_AT(&d->allocations, block->index, allocation_row);
    if (row->id && row->labels != block->labels) {
        row->labels = block->labels;
        char *at = cell_number(d, record_begin(d, &d->out, DUMP_UPDATE), row->id);
        size_t attr = attr_begin(d, &at);
        at = attr_block(d, at, block, first_address(d, block), row->figures);
        record_end(d, &d->out, row_attr_end(d, at, attr, block->site->pool->process));
    }
    return row;
}

/* The same for the last time. Returns whether there is such a row. */
static bool close_allocation_row(dump *d, const ms_block *block)
{
    allocation_row *row = update_allocation(d, block);
    bool written = row->id;
    row->id = 0;
    return written;
}

static void update_live_block(ms_block *block, void *context)
{
    update_allocation(context, block);
}

void dump_late_labels(dump *d, const ms_process *process)
{
    for (const ms_pool *pool = process->pools; pool; pool = pool->next)
        ms_pool_each_block(pool, update_live_block, d);
}

void dump_free(dump *d, const ms_event *event)
{
    const ms_block *block = event->block;
    /* Without its FREE, Insight would draw the block to the end and skip the next one there. */
    bool ends_a_row = d->database && block && close_allocation_row(d, block);
    if (event->flags & MS_EVENT_HIDDEN && !ends_a_row)
        return;
    char *at = block_row_begin(d, "FREE", event);
    size_t attr = attr_begin(d, &at);
    at = block ? attr_block(d, at, block, block->address, figures_of(event->pool))
               : attr_extent(d, at, NULL, event->address, event->size);
    at = attr_flag(d, at, "inferred", event->flags & MS_EVENT_DERIVED);
    row_end(d, at, attr, event, event->stack);
}

void dump_move(dump *d, const ms_event *event)
{
    const ms_block *block = event->block;
    if (!block)
        return;
    move *moved = MS_TABLE_AT(&d->moves, block->index, move);
    if (moved->block_id != block->id)
        *moved = (move){block->id, event->address};
    if (event->flags & MS_EVENT_HIDDEN)
        return;
    char *at = block_row_begin(d, "MOVE", event);
    size_t attr = attr_begin(d, &at);
    at = attr_extent(d, at, block, event->address, block->size);
    row_end(d, attr_address(d, at, "new_addr", event->new_address), attr, event, NULL);
}

static char *attr_tensor(dump *d, char *at, const ms_tensor *tensor)
{
    at = attr_name(d, attr_name(d, at, "dtype", tensor->dtype), "format", tensor->format);
    at = put_text(attr_key(d, at, "shape"), "[");
    for (uint32_t i = 0; i < tensor->rank; i++) {
        if (i)
            *at++ = ',';
        at = put_signed(buffer_room(&d->out.text, at, 0), tensor->shape[i]);
    }
    return attr_value_end(d, put_text(at, "]"));
}

void dump_access(dump *d, const ms_event *event)
{
    bool reads = event->flags & MS_EVENT_READ, writes = event->flags & MS_EVENT_WRITE;
    char *at = row_begin(d, "ACCESS");
    at = cell_word(d, at, writes ? "WRITE" : reads ? "READ" : "UNKNOWN");
    at = row_place(d, cell_name(d, at, event->name), event);
    size_t attr = attr_begin(d, &at);
    at = attr_extent(d, at, event->block, event->address, event->size);
    at = attr_name(d, at, "type", event->block ? event->pool->allocator->name : NULL);
    if (event->tensor)
        at = attr_tensor(d, at, event->tensor);
    at = attr_name(d, at, "category", event->category);
    at = attr_flag(d, at, "read", reads && writes);
    at = attr_flag(d, at, "kernel", event->flags & MS_EVENT_KERNEL);
    row_end(d, at, attr, event, event->stack);
}

struct process_end {
    dump *rows;
    const ms_event *event;
};

static void live_row(ms_block *block, void *context)
{
    dump *d = ((struct process_end *)context)->rows;
    const ms_event *end = ((struct process_end *)context)->event;
    if (block->site->hidden || d->out.failed)
        return;
    if (d->database)
        close_allocation_row(d, block);
    ms_event event = {.kind = MS_PROCESS_END,
                      .time = end->time,
                      .process = end->process,
                      .pool = block->site->pool,
                      .block = block};
    char *at = block_row_begin(d, "LIVE", &event);
    size_t attr = attr_begin(d, &at);
    at = attr_block(d, at, block, block->address, figures_of(event.pool));
    row_end(d, at, attr, &event, block->stack);
}

void dump_live_blocks(dump *d, const ms_event *event)
{
    ms_each_block_by_age(d->out.self, event->process, live_row, &(struct process_end){d, event});
}
