/* SPDX-License-Identifier: Apache-2.0 */
/* The lists of a finding as JSON: its holders, blocks and segments. */
#include "oom.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#define MAX_FRAMES 32
#define MAX_SPANS 64 /* in a segment; narrow holes are left out until it has no more */

static json_t *json_string_and_free(char *text)
{
    json_t *string = json_string(text);
    free(text);
    return string;
}

static char *stackless_name(const ms_site *site)
{
    char *place = ms_site_text(site);
    char *name = ms_format("blocks %s", place);
    free(place);
    return name;
}

static json_t *entry_for(const ms_site *site, const ms_stack *stack, uint64_t bytes)
{
    json_t *frames = json_array();
    /* A long stack is cut, but never above the frame that leads it. */
    const ms_frame *lead = ms_stack_lead(stack);
    for (; stack && (lead || json_array_size(frames) < MAX_FRAMES); stack = stack->caller) {
        json_array_append_new(frames, json_string_and_free(ms_frame_text(stack->frame)));
        lead = stack->frame == lead ? NULL : lead;
    }
    return json_pack("{sososssIso}", "name",
                     json_string_and_free(site->stack ? ms_line_text(site->pool, site->stack)
                                                      : stackless_name(site)),
                     "site", json_string_and_free(ms_site_text(site)), "pool",
                     site->pool->allocator->name->text, "bytes", (json_int_t)bytes, "stack",
                     frames);
}

static json_t *shares_json(const share_list *shares, size_t limit)
{
    json_t *list = json_array();
    for (size_t i = 0; i < least(shares->count, limit); i++) {
        const struct share *share = &shares->items[i];
        json_t *entry = share->site ? entry_for(share->site, share->stack, share->bytes)
                                    : json_pack("{sssssI}", "name", share->name, "holder",
                                                share->name, "bytes", (json_int_t)share->bytes);
        if (share->blocks)
            json_object_set_new(entry, "blocks", json_integer((json_int_t)share->blocks));
        if (share->pinned_bytes)
            json_object_set_new(entry, "pinned_bytes",
                                json_integer((json_int_t)share->pinned_bytes));
        json_array_append_new(list, entry);
    }
    return list;
}

static bool outranks(const ms_block *a, const ms_block *b, bool by_size)
{
    return by_size && a->size != b->size ? a->size > b->size : a->id > b->id;
}

/* The first blocks by size and then age, or by age alone. */
static json_t *ranked_blocks_json(const block_list *blocks, size_t limit, bool by_size)
{
    const ms_block **first = (const ms_block **)ms_alloc(limit + 1, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < blocks->count; i++) {
        if (blocks->items[i].segment_of)
            continue;
        size_t at = count;
        for (; at && outranks(&blocks->items[i].block, first[at - 1], by_size); at--)
            first[at] = first[at - 1];
        first[at] = &blocks->items[i].block;
        count = least(count + 1, limit);
    }
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *entry = entry_for(first[i]->site, first[i]->stack, first[i]->size);
        json_object_set_new(entry, "address", json_sprintf("0x%" PRIx64, first[i]->address));
        json_object_set_new(entry, "step", json_integer(first[i]->step));
        json_array_append_new(list, entry);
    }
    free((void *)first);
    return list;
}

static json_t *used_spans(const struct layout *layout, const struct segment *segment)
{
    struct span spans[MAX_SPANS + 1];
    size_t count = MAX_SPANS + 1;
    for (uint64_t closed = 0; count > MAX_SPANS; closed = most(closed * 4, 512)) {
        count = 0;
        for (size_t i = 0; i < segment->block_count && count <= MAX_SPANS; i++) {
            const ms_block *block = layout->blocks.items[segment->first_block + i];
            struct span used = {block->address - segment->span.address, block->size};
            struct span *last = count ? &spans[count - 1] : NULL;
            if (last && excess(used.address, end_of(*last)) <= closed)
                last->size = most(last->size, end_of(used) - last->address);
            else
                spans[count++] = used;
        }
    }
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            list, json_pack("[II]", (json_int_t)spans[i].address, (json_int_t)spans[i].size));
    return list;
}

static int most_free_first(const void *left, const void *right)
{
    const struct segment *a = left;
    const struct segment *b = right;
    return MS_ORDER(b->free_bytes, a->free_bytes) ?: MS_ORDER(a->span.address, b->span.address);
}

static json_t *layout_json(struct layout *layout)
{
    MS_ARRAY_SORT(layout->segments, most_free_first);
    json_t *list = json_array();
    for (size_t i = 0; i < least(layout->segments.count, MAX_SEGMENTS); i++) {
        const struct segment *segment = &layout->segments.items[i];
        json_array_append_new(list, json_pack("{sosIsIsIso}", "address",
                                              json_sprintf("0x%" PRIx64, segment->span.address),
                                              "bytes", (json_int_t)segment->span.size, "free_bytes",
                                              (json_int_t)segment->free_bytes, "largest_free_bytes",
                                              (json_int_t)segment->largest_hole, "used",
                                              used_spans(layout, segment)));
    }
    return list;
}

/* Frees `list`. */
static void add_list(struct details *details, const char *key, json_t *list)
{
    detail_json(details, key, json_dumps(list, JSON_COMPACT));
    json_decref(list);
}

void add_lists(struct details *details, struct evidence *e, size_t top)
{
    add_list(details, "top_holders", shares_json(&e->holders, top));
    add_list(details, "outside_holders", shares_json(&e->outsiders, top));
    add_list(details, "pinning_sites", shares_json(&e->pins, top));
    add_list(details, "cache_sites", shares_json(&e->cache_makers, top));
    add_list(details, "largest_blocks", ranked_blocks_json(&e->blocks, top, true));
    add_list(details, "newest_blocks", ranked_blocks_json(&e->blocks, top, false));
    add_list(details, "segments", layout_json(&e->layout));
}
