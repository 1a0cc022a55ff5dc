/* SPDX-License-Identifier: Apache-2.0 */
/*
 * torch_npu's workspace pool has one buffer for each stream, and hands it out whole. A heap tells
 * the new total whenever a buffer comes or goes. A region's size is a running total, and its end
 * names the latest buffer handed out, whichever is returned. So sizes come from the heaps alone.
 */
#include "domain.h"

#include <stdlib.h>

struct buffer {
    uint64_t address;
    uint64_t size;
    ms_device device;
    uint32_t users;
};

struct books {
    struct buffer *buffers;
    size_t count;
    size_t capacity;
};

static struct buffer *buffer_at(struct books *books, uint64_t address)
{
    for (size_t i = 0; i < books->count; i++)
        if (books->buffers[i].address == address)
            return &books->buffers[i];
    return NULL;
}

static struct buffer *add_buffer(struct books *books, const struct mstx_message *call,
                                 uint64_t size)
{
    books->buffers =
        ms_grow(books->buffers, &books->capacity, books->count + 1, sizeof(struct buffer));
    books->buffers[books->count] = (struct buffer){call->address, size, call->device};
    return &books->buffers[books->count++];
}

static void set_total(const struct context *context, struct books *books)
{
    const struct mstx_message *call = context->call;
    struct buffer *dropped = buffer_at(books, call->address);
    if (dropped && dropped->users)
        domain_publish(context, MS_FREE, 0, dropped->address, 0);
    if (dropped)
        *dropped = books->buffers[--books->count];
    uint64_t others = 0;
    for (size_t i = 0; i < books->count; i++)
        others += books->buffers[i].device == call->device ? books->buffers[i].size : 0;
    if (call->size > others)
        add_buffer(books, call, call->size - others);
    domain_publish(context, MS_POOL_SIZE, call->device, 0, call->size);
}

static void hand_out(const struct context *context, struct books *books)
{
    struct buffer *buffer = buffer_at(books, context->call->address);
    if (!buffer)
        buffer = add_buffer(books, context->call, context->call->size);
    if (buffer->users++ == 0)
        domain_publish(context, MS_ALLOC, buffer->device, buffer->address, buffer->size);
}

static void take_back(const struct context *context, struct books *books)
{
    struct buffer *named = buffer_at(books, context->call->address), *buffer = named;
    for (size_t i = 0; named && !buffer->users && i < books->count; i++)
        if (books->buffers[i].device == named->device)
            buffer = &books->buffers[i];
    if (buffer && buffer->users && --buffer->users == 0)
        domain_publish(context, MS_FREE, 0, buffer->address, 0);
}

static void apply(const struct context *context, void *books)
{
    if (context->call->change == MSTX_HEAP)
        set_total(context, books);
    else if (context->call->change == MSTX_REGION)
        hand_out(context, books);
    else if (context->call->change == MSTX_REGION_END_AT)
        take_back(context, books);
}

static void forget(void *state)
{
    struct books *books = state;
    free(books->buffers);
}

const struct dialect workspace_dialect = {sizeof(struct books), apply, forget};
