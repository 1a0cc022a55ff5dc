/* SPDX-License-Identifier: Apache-2.0 */
/*
 * torch_npu's workspace pool has one buffer for each stream, and hands it out whole. A heap tells
 * the new total whenever a buffer comes or goes. A region's size is a running total, and its end
 * names the latest buffer handed out, whichever is returned. So sizes come from the heaps alone,
 * and the thread tells which buffer is returned.
 */
#include "domain.h"

#include <stdlib.h>
#include <string.h>

struct buffer {
    uint64_t address;
    uint64_t size;
    ms_device device;
    uint32_t users;
};

struct use {
    uint64_t address;
    ms_device device;
    uint32_t tid;
};

struct state {
    struct buffer *buffers;
    size_t count;
    size_t capacity;
    struct use *uses; /* the oldest first */
    size_t use_count;
    size_t use_capacity;
};

static struct buffer *buffer_at(struct state *state, uint64_t address)
{
    for (size_t i = 0; i < state->count; i++)
        if (state->buffers[i].address == address)
            return &state->buffers[i];
    return NULL;
}

static struct buffer *add_buffer(struct state *state, const struct mstx_message *call,
                                 uint64_t size)
{
    state->buffers =
        ms_grow(state->buffers, &state->capacity, state->count + 1, sizeof(struct buffer));
    state->buffers[state->count] = (struct buffer){call->address, size, call->device};
    return &state->buffers[state->count++];
}

static void set_total(const struct context *context, struct state *state)
{
    const struct mstx_message *call = context->call;
    struct buffer *dropped = buffer_at(state, call->address);
    if (dropped && dropped->users)
        domain_publish(context, MS_FREE, 0, dropped->address, 0);
    if (dropped)
        *dropped = state->buffers[--state->count];
    uint64_t others = 0;
    for (size_t i = 0; i < state->count; i++)
        others += state->buffers[i].device == call->device ? state->buffers[i].size : 0;
    if (call->size > others)
        add_buffer(state, call, call->size - others);
    domain_publish(context, MS_POOL_SIZE, call->device, 0, call->size);
}

static void begin_use(const struct context *context, struct state *state)
{
    struct buffer *buffer = buffer_at(state, context->call->address);
    if (!buffer)
        buffer = add_buffer(state, context->call, context->call->size);
    state->uses =
        ms_grow(state->uses, &state->use_capacity, state->use_count + 1, sizeof(struct use));
    state->uses[state->use_count++] =
        (struct use){buffer->address, buffer->device, context->message->thread->tid};
    if (buffer->users++ == 0)
        domain_publish(context, MS_ALLOC, buffer->device, buffer->address, buffer->size);
}

/*
 * An operator holds its workspace in a local variable, so a thread returns its own latest one. A
 * thread that has none runs queued operators, and so returns the oldest.
 */
static struct use *returned_use(struct state *state, ms_device device, uint32_t tid)
{
    struct use *found = NULL;
    for (struct use *use = state->uses; use < state->uses + state->use_count; use++)
        if (use->device == device && (!found || use->tid == tid))
            found = use;
    return found;
}

static void end_use(const struct context *context, struct state *state)
{
    const struct buffer *named = buffer_at(state, context->call->address);
    struct use *use =
        named ? returned_use(state, named->device, context->message->thread->tid) : NULL;
    if (!use)
        return;
    struct buffer *buffer = buffer_at(state, use->address);
    memmove(use, use + 1, (size_t)(state->uses + --state->use_count - use) * sizeof *use);
    if (buffer && buffer->users && --buffer->users == 0)
        domain_publish(context, MS_FREE, 0, buffer->address, 0);
}

static void apply(const struct context *context, void *state)
{
    if (context->call->change == MSTX_HEAP)
        set_total(context, state);
    else if (context->call->change == MSTX_REGION)
        begin_use(context, state);
    else if (context->call->change == MSTX_REGION_END_AT)
        end_use(context, state);
}

static void forget(void *opaque)
{
    struct state *state = opaque;
    free(state->buffers);
    free(state->uses);
}

const struct convention workspace_convention = {sizeof(struct state), apply, forget};
