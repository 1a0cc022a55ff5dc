/* SPDX-License-Identifier: Apache-2.0 */
/* Works out the figures of a failure from the blocks that were live at it. */
#include "oom.h"

#include <stdlib.h>
#include <string.h>

#define HUGE_PAGE (2U << 20) /* the driver hands out a large block in these */

static int newest_first(const void *left, const void *right)
{
    return MS_ORDER(((const struct past_block *)right)->block.id,
                    ((const struct past_block *)left)->block.id);
}

/* The pieces that were made for the request itself are released with it. Returns their bytes. */
static uint64_t drop_own_pieces(block_list *blocks, uint64_t bytes)
{
    MS_ARRAY_SORT(*blocks, newest_first);
    uint64_t dropped = 0;
    size_t kept = 0;
    for (size_t i = 0; i < blocks->count; i++) {
        const struct past_block *past = &blocks->items[i];
        if (dropped + past->block.size <= bytes && !past->segment_of &&
            past->block.site->pool->allocator->level == MS_LEVEL_SYSTEM)
            dropped += past->block.size;
        else
            blocks->items[kept++] = *past;
    }
    blocks->count = kept;
    return dropped;
}

static void find_shortfall(struct evidence *e, uint64_t own_pieces)
{
    const struct request *request = e->request;
    const ms_device_totals *device = &e->moment->device;
    uint64_t needed = most(request->size, request->driver_bytes);
    uint64_t in_pages = needed + -needed % HUGE_PAGE;
    e->device_total = device->total_bytes;
    e->device_free =
        excess(device->total_bytes + own_pieces, device->used_bytes + device->untraced_bytes);
    uint64_t room = e->device_free;
    uint64_t room_under_limit = excess(request->limit_bytes, e->moment->pool_reserved);
    bool limit_is_unknown = request->never_sent && !request->limit_bytes;
    e->at_limit = limit_is_unknown || (request->limit_bytes && room_under_limit < needed &&
                                       (!e->device_total || room_under_limit <= room));
    if (e->at_limit)
        room = room_under_limit;
    else if (needed <= room && room < in_pages)
        needed = in_pages;
    else if (needed && needed <= room) /* the device has just refused, so that figure is old */
        room = e->device_total = e->device_free = 0;
    e->exact = needed && !limit_is_unknown && (e->at_limit || e->device_total);
    /* A hole that is large enough and was not used is no room for this request. */
    e->largest_free =
        most(room, e->layout.largest_hole < request->size ? e->layout.largest_hole : 0);
    e->shortfall = excess(needed, e->largest_free);
}

enum role { OTHER, MODEL, FORWARD, BACKWARD, ROLE_COUNT };

/* The decompose analyzer names the phase in a block's owner. Recomputing is a forward pass too. */
static enum role role_of(const ms_block *block, const ms_name *owner_key)
{
    const ms_name *label = ms_label_find(block->labels, owner_key);
    const char *owner = label ? label->text : "";
    if (strstr(owner, "@backward"))
        return is_in_forward_pass(block->stack) ? FORWARD : BACKWARD;
    if (strstr(owner, "@forward"))
        return FORWARD;
    return strstr(owner, "@model") || strstr(owner, "@optimizer") ? MODEL : OTHER;
}

static void find_roles(ms_instance *self, struct evidence *e)
{
    const ms_name *owner_key = ms_intern(self, "owner");
    const ms_block *newest = NULL;
    uint64_t bytes[ROLE_COUNT] = {0};
    for (size_t i = 0; i < e->blocks.count; i++) {
        const ms_block *block = &e->blocks.items[i].block;
        if (block->site->pool != e->moment->pool)
            continue;
        bytes[role_of(block, owner_key)] += block->size;
        newest = newest && newest->id > block->id ? newest : block;
    }
    e->model_bytes = bytes[MODEL];
    bytes[newest ? role_of(newest, owner_key) : OTHER] += e->request->size;
    /* Backward also makes the gradients of weights, which no smaller batch shrinks. */
    e->batch_bytes = bytes[FORWARD] + least(bytes[BACKWARD], bytes[FORWARD]);
}

/* The two innermost frames of a site, by which two attempts agree though their callers differ. */
static uint64_t code_key(const ms_stack *stack)
{
    const ms_frame *lead = ms_stack_lead(stack);
    uint64_t key = 0;
    for (int found = 0; stack && found < 2; stack = stack->caller)
        if ((stack->frame->flags & MS_FRAME_PYTHON) == (lead->flags & MS_FRAME_PYTHON) &&
            (lead->flags & MS_FRAME_PYTHON || !(stack->frame->flags & MS_FRAME_LIBRARY)))
            key = key << 32 | stack->frame->index, found++;
    return key;
}

/* Of blocks from before the earlier failure, at lines that now allocate for a second attempt. */
static uint64_t left_over_bytes(const struct evidence *e, uint64_t earlier_last_block)
{
    ms_map repeated = {0};
    ms_map_put(&repeated, code_key(e->request->stack), e);
    const struct past_block *end = e->blocks.items + e->blocks.count;
    for (const struct past_block *past = e->blocks.items; past < end; past++)
        if (past->block.id > earlier_last_block && !past->segment_of)
            ms_map_put(&repeated, code_key(past->block.stack), e);
    uint64_t bytes = 0;
    for (const struct past_block *past = e->blocks.items; past < end; past++)
        if (past->block.id <= earlier_last_block && !past->segment_of && past->block.stack &&
            ms_map_get(&repeated, code_key(past->block.stack)))
            bytes += past->block.size;
    ms_map_free(&repeated, NULL);
    return bytes;
}

struct evidence evidence_of(ms_instance *self, const struct failing_process *known,
                            const struct failure *failure)
{
    const struct moment *moment = &failure->moment;
    struct evidence e = {&failure->request, moment, blocks_at(known, failure)};
    uint64_t own_pieces =
        e.request->unmapped_bytes ? drop_own_pieces(&e.blocks, e.request->unmapped_bytes) : 0;
    e.footprint = excess(moment->footprint, own_pieces);
    if (moment->pool)
        e.layout = layout_of(self, failure, &e.blocks);
    e.pool_free = moment->pool_reserved - moment->pool_bytes;
    e.pins = layout_pins(&e.layout);
    e.holders = holders_by_site(&e.blocks);
    e.outsiders = holders_outside(self, failure, &e.blocks);
    for (size_t i = 0; i < e.outsiders.count; i++)
        e.outside_bytes += e.outsiders.items[i].bytes;
    find_shortfall(&e, own_pieces);
    e.cache_makers = layout_makers(&e.layout, fits_after_emptying_cache(&e));
    find_roles(self, &e);
    e.kv_cache = kv_cache_of(self, &e);
    e.holder = holder_for_failure(self, known, failure, false);
    if (moment->leaks.bytes)
        e.leak_holder = holder_for_failure(self, known, failure, true);
    if (failure->earlier_last_block && e.blocks.count)
        e.left_over_bytes = left_over_bytes(&e, failure->earlier_last_block);
    if (failure->earlier_last_block && e.holder && holder_is_traceback(self, e.holder))
        e.left_over_bytes = most(e.left_over_bytes, e.holder->bytes);
    return e;
}

void evidence_free(struct evidence *e)
{
    free(e->holders.items);
    free(e->pins.items);
    free(e->cache_makers.items);
    free(e->outsiders.items);
    free(e->blocks.items);
    layout_free(&e->layout);
}
