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
    bool dropped; /* its buffer is gone, and another may have the address */
};

struct state {
    MS_ARRAY(struct buffer) buffers;
    MS_ARRAY(struct use) uses; /* the oldest first */
};

static struct buffer *buffer_at(struct state *state, uint64_t address)
{
    for (size_t i = 0; i < state->buffers.count; i++)
        if (state->buffers.items[i].address == address)
            return &state->buffers.items[i];
    return NULL;
}

static struct buffer *add_buffer(struct state *state, const struct mstx_message *call,
                                 uint64_t size)
{
    struct buffer *buffer = MS_ARRAY_PUSH(state->buffers);
    *buffer = (struct buffer){call->address, size, call->device};
    return buffer;
}

/* Its uses stay in the list, as each is still returned. */
static void drop_buffer(const struct context *context, struct state *state, struct buffer *buffer)
{
    if (buffer->users)
        domain_publish(context, MS_FREE, 0, buffer->address, 0);
    for (size_t i = 0; i < state->uses.count; i++)
        state->uses.items[i].dropped |= state->uses.items[i].address == buffer->address;
    *buffer = state->buffers.items[--state->buffers.count];
}

static void set_total(const struct context *context, struct state *state)
{
    const struct mstx_message *call = context->call;
    struct buffer *dropped = buffer_at(state, call->address);
    if (dropped)
        drop_buffer(context, state, dropped);
    uint64_t others = 0;
    for (size_t i = 0; i < state->buffers.count; i++)
        if (state->buffers.items[i].device == call->device)
            others += state->buffers.items[i].size;
    if (call->size > others)
        add_buffer(state, call, call->size - others);
    domain_publish(context, MS_POOL_SIZE, call->device, 0, call->size);
}

static void begin_use(const struct context *context, struct state *state)
{
    struct buffer *buffer = buffer_at(state, context->call->address);
    if (!buffer)
        buffer = add_buffer(state, context->call, context->call->size);
    *MS_ARRAY_PUSH(state->uses) =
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
    for (struct use *use = state->uses.items; use && use < state->uses.items + state->uses.count;
         use++)
        if (use->device == device && (!found || use->tid == tid))
            found = use;
    return found;
}

/* The buffer at that address may have been dropped. 0 if the address is unknown. */
static ms_device device_at(struct state *state, uint64_t address)
{
    const struct buffer *buffer = buffer_at(state, address);
    if (buffer)
        return buffer->device;
    for (size_t i = 0; i < state->uses.count; i++)
        if (state->uses.items[i].address == address)
            return state->uses.items[i].device;
    return 0;
}

static void end_use(const struct context *context, struct state *state)
{
    ms_device device = device_at(state, context->call->address);
    struct use *use = returned_use(state, device, context->message->thread->tid);
    if (!use)
        return;
    struct buffer *buffer = use->dropped ? NULL : buffer_at(state, use->address);
    memmove(use, use + 1, (size_t)(state->uses.items + --state->uses.count - use) * sizeof *use);
    if (buffer && --buffer->users == 0)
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
    free(state->buffers.items);
    free(state->uses.items);
}

const struct convention workspace_convention = {sizeof(struct state), apply, forget};
