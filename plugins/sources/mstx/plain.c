/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A domain that uses mstx as it is meant: regions lie in heaps, and go with them at the latest.
 * ATB's is one too, but it registers a tensor again for each use, leaves some regions behind and
 * ends others twice.
 */
#include "domain.h"

#include <stdlib.h>
#include <sys/queue.h>

struct handle {
    uint64_t value;
    struct region *region;
    LIST_ENTRY(handle) link;
};

/* A block, which lives as long as one of its handles. */
struct region {
    uint64_t address;
    uint64_t size;
    LIST_HEAD(, handle) handles;
    LIST_ENTRY(region) link;
};

struct heap {
    ms_device device;
    uint64_t size;
    LIST_HEAD(, region) regions;
};

struct state {
    ms_map heaps;    /* by handle */
    ms_map handles;  /* by value */
    ms_map regions;  /* by address */
    ms_map reserved; /* bytes, by device */
    struct heap no_heap;
};

static void change_reserved(const struct context *context, struct state *state, ms_device device,
                            uint64_t change)
{
    uintptr_t total = (uintptr_t)ms_map_remove(&state->reserved, device) + change;
    if (total)
        ms_map_put(&state->reserved, device, (void *)total);
    if (change)
        domain_publish(context, MS_POOL_SIZE, device, 0, total);
}

static void end_region(const struct context *context, struct state *state, struct region *region)
{
    domain_publish(context, MS_FREE, 0, region->address, 0);
    for (struct handle *handle = LIST_FIRST(&region->handles), *next; handle; handle = next) {
        next = LIST_NEXT(handle, link);
        free(ms_map_remove(&state->handles, handle->value));
    }
    LIST_REMOVE(region, link);
    free(ms_map_remove(&state->regions, region->address));
}

static void end_overlapping(const struct context *context, struct state *state, struct heap *heap,
                            uint64_t first, uint64_t size)
{
    for (struct region *region = LIST_FIRST(&heap->regions), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        if (region->address - first < size || first - region->address < region->size)
            end_region(context, state, region);
    }
}

static void end_heap(const struct context *context, struct state *state, struct heap *heap)
{
    end_overlapping(context, state, heap, 0, UINT64_MAX);
    change_reserved(context, state, heap->device, -heap->size);
}

static struct region *add_region(const struct context *context, struct state *state)
{
    const struct mstx_message *call = context->call;
    struct region *region = ms_map_get(&state->regions, call->address);
    if (region && region->size == call->size)
        return region;
    if (region)
        end_region(context, state, region);
    struct heap *heap = ms_map_get(&state->heaps, call->heap);
    if (heap && context->domain->replaces_overlapped)
        end_overlapping(context, state, heap, call->address, call->size);
    region = ms_alloc(1, sizeof(*region));
    *region = (struct region){call->address, call->size};
    heap = heap ? heap : &state->no_heap;
    LIST_INSERT_HEAD(&heap->regions, region, link);
    ms_map_put(&state->regions, call->address, region);
    domain_publish(context, MS_ALLOC, call->device, call->address, call->size);
    return region;
}

static void begin_handle(const struct context *context, struct state *state)
{
    if (ms_map_get(&state->handles, context->call->handle))
        return;
    struct handle *handle = ms_alloc(1, sizeof(*handle));
    *handle = (struct handle){context->call->handle, add_region(context, state)};
    LIST_INSERT_HEAD(&handle->region->handles, handle, link);
    ms_map_put(&state->handles, handle->value, handle);
}

static void end_handle(const struct context *context, struct state *state)
{
    struct handle *handle = ms_map_remove(&state->handles, context->call->handle);
    if (!handle)
        return;
    LIST_REMOVE(handle, link);
    if (LIST_EMPTY(&handle->region->handles))
        end_region(context, state, handle->region);
    free(handle);
}

static void begin_heap(const struct context *context, struct state *state)
{
    const struct mstx_message *call = context->call;
    if (ms_map_get(&state->heaps, call->handle))
        return;
    struct heap *heap = ms_alloc(1, sizeof(*heap));
    *heap = (struct heap){call->device, call->size};
    ms_map_put(&state->heaps, call->handle, heap);
    change_reserved(context, state, call->device, call->size);
}

static void apply(const struct context *context, void *opaque)
{
    struct state *state = opaque;
    const struct mstx_message *call = context->call;
    if (call->change == MSTX_HEAP) {
        begin_heap(context, state);
    } else if (call->change == MSTX_HEAP_END) {
        struct heap *heap = ms_map_remove(&state->heaps, call->handle);
        if (heap)
            end_heap(context, state, heap);
        free(heap);
    } else if (call->change == MSTX_REGION) {
        begin_handle(context, state);
    } else if (call->change == MSTX_REGION_END) {
        end_handle(context, state);
    } else if (call->change == MSTX_REGION_END_AT) {
        struct region *region = ms_map_get(&state->regions, call->address);
        if (region)
            end_region(context, state, region);
        else /* for the host to count as unmatched */
            domain_publish(context, MS_FREE, 0, call->address, 0);
    }
}

static void forget(void *opaque)
{
    struct state *state = opaque;
    ms_map_free(&state->heaps, free);
    ms_map_free(&state->handles, free);
    ms_map_free(&state->regions, free);
    ms_map_free(&state->reserved, NULL);
}

const struct convention plain_convention = {sizeof(struct state), apply, forget};
