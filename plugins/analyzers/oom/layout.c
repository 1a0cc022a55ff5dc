/* SPDX-License-Identifier: Apache-2.0 */
/* A pool's segments, the holes in them, and who keeps them from being released. */
#include "oom.h"

#include <stdlib.h>

static struct span span_of(const ms_block *block)
{
    return (struct span){block->address, block->size};
}

static int block_by_address(const void *left, const void *right)
{
    return MS_ORDER((*(const ms_block *const *)left)->address,
                    (*(const ms_block *const *)right)->address);
}

static int segment_by_address(const void *left, const void *right)
{
    return MS_ORDER(((const struct segment *)left)->span.address,
                    ((const struct segment *)right)->span.address);
}

/* Neighbours are one segment if they are mapped pieces, or if a block lies across both. */
static void join_pieces(struct layout *layout)
{
    struct segment *segments = layout->segments.items;
    size_t count = 0;
    size_t block = 0;
    for (size_t i = 0; i < layout->segments.count; i++) {
        uint64_t boundary = segments[i].span.address;
        while (block < layout->blocks.count &&
               end_of(span_of(layout->blocks.items[block])) <= boundary)
            block++;
        bool straddled =
            block < layout->blocks.count && layout->blocks.items[block]->address < boundary;
        struct segment *last = count ? &segments[count - 1] : NULL;
        if (last && end_of(last->span) == boundary &&
            (straddled || (last->mapped && segments[i].mapped)))
            last->span.size += segments[i].span.size;
        else
            segments[count++] = segments[i];
    }
    layout->segments.count = count;
}

/* A gap that the request would have fitted in, or that exceeds the cache, cannot be a hole. */
static void guess_segments(struct layout *layout, uint64_t cached, uint64_t request)
{
    uint64_t widest = request ? least(cached, request - 1) : cached;
    struct segment *last = NULL;
    for (size_t i = 0; i < layout->blocks.count; i++) {
        struct span block = span_of(layout->blocks.items[i]);
        if (last && excess(block.address, end_of(last->span)) <= widest)
            last->span.size = most(last->span.size, end_of(block) - last->span.address);
        else
            *(last = MS_ARRAY_PUSH(layout->segments)) = (struct segment){block};
    }
    layout->estimated = true;
}

static void add_hole(struct segment *segment, uint64_t size)
{
    segment->free_bytes += size;
    segment->largest_hole = most(segment->largest_hole, size);
}

/* PyTorch rounds a segment up to 2 MiB, or gives it 20 MiB to share among middling blocks. */
static bool is_remainder(const struct segment *segment, uint64_t tail, uint64_t largest_block)
{
    enum { GRAIN = 2 << 20, SHARED_SEGMENT = 20 << 20 };
    return tail < largest_block && (tail < GRAIN || segment->span.size == SHARED_SEGMENT);
}

static void find_holes(struct layout *layout)
{
    const ms_block **blocks = layout->blocks.items;
    size_t next = 0;
    for (size_t i = 0; i < layout->segments.count; i++) {
        struct segment *segment = &layout->segments.items[i];
        uint64_t reached = segment->span.address;
        uint64_t largest_block = 0;
        while (next < layout->blocks.count && blocks[next]->address < reached)
            next++;
        segment->first_block = next;
        for (; next < layout->blocks.count && blocks[next]->address < end_of(segment->span);
             next++) {
            add_hole(segment, excess(blocks[next]->address, reached));
            reached = most(reached, end_of(span_of(blocks[next])));
            largest_block = most(largest_block, blocks[next]->size);
        }
        segment->block_count = next - segment->first_block;
        uint64_t tail = excess(end_of(segment->span), reached);
        add_hole(segment, tail);
        layout->remainders += is_remainder(segment, tail, largest_block) ? tail : 0;
        layout->largest_hole = most(layout->largest_hole, segment->largest_hole);
        if (segment->is_private)
            layout->private_free += segment->free_bytes;
        else if (!segment->block_count)
            layout->wholly_free += segment->free_bytes;
    }
}

struct layout layout_of(ms_instance *self, const struct failure *failure, const block_list *blocks)
{
    const struct moment *moment = &failure->moment;
    struct layout layout = {moment->pool, .reserved = moment->pool_reserved};
    const ms_name *alloc_type = ms_intern(self, "alloc_type"), *create = ms_intern(self, "create");
    const ms_name *private_pool = ms_intern(self, MS_PRIVATE_POOL);
    uint64_t traced = 0;
    for (size_t i = 0; i < blocks->count; i++) {
        const ms_block *block = &blocks->items[i].block;
        if (block->site->pool == layout.pool)
            *MS_ARRAY_PUSH(layout.blocks) = block;
        if (blocks->items[i].segment_of != layout.pool)
            continue;
        traced += block->size;
        *MS_ARRAY_PUSH(layout.segments) = (struct segment){
            span_of(block), block, .mapped = ms_label_find(block->labels, alloc_type) == create,
            .is_private = ms_label_find(block->labels, private_pool)};
    }
    if (traced < moment->pool_bytes)
        layout.segments.count = 0;
    if (!layout.segments.count && layout.reserved == moment->pool_bytes)
        return layout;

    MS_ARRAY_SORT(layout.blocks, block_by_address);
    MS_ARRAY_SORT(layout.segments, segment_by_address);
    if (layout.segments.count)
        join_pieces(&layout);
    else
        guess_segments(&layout, layout.reserved - moment->pool_bytes, failure->request.size);
    find_holes(&layout);
    return layout;
}

static int most_pinned_first(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;
    return MS_ORDER(b->pinned_bytes, a->pinned_bytes) ?: MS_ORDER(a->site->index, b->site->index);
}

/* The free bytes of a segment are divided equally among its blocks. */
static void add_pins(ms_map *sites, const struct layout *layout, const struct segment *segment)
{
    for (size_t i = 0; i < segment->block_count; i++) {
        const ms_block *block = layout->blocks.items[segment->first_block + i];
        struct share *share =
            share_add(sites, block->site->index, (struct share){block->site, block->stack}, block);
        share->pinned_bytes += (segment->free_bytes + i) / segment->block_count;
    }
}

share_list layout_pins(const struct layout *layout)
{
    ms_map sites = {0};
    for (size_t i = 0; i < layout->segments.count; i++)
        if (layout->segments.items[i].free_bytes || layout->estimated)
            add_pins(&sites, layout, &layout->segments.items[i]);
    share_list pins = shares_listed(&sites);
    MS_ARRAY_SORT(pins, most_pinned_first);
    return pins;
}

share_list layout_makers(const struct layout *layout, bool only_wholly_free)
{
    ms_map sites = {0};
    for (size_t i = 0; i < layout->segments.count; i++) {
        const struct segment *segment = &layout->segments.items[i];
        const ms_block *piece = segment->first_piece;
        if (piece && piece->stack && segment->free_bytes &&
            !(only_wholly_free && (segment->block_count || segment->is_private)))
            share_add(&sites, (uintptr_t)ms_stack_lead(piece->stack),
                      (struct share){piece->site, piece->stack}, piece)
                ->pinned_bytes += segment->free_bytes;
    }
    share_list makers = shares_listed(&sites);
    MS_ARRAY_SORT(makers, most_pinned_first);
    return makers;
}

void layout_free(struct layout *layout)
{
    free(layout->blocks.items);
    free(layout->segments.items);
}
