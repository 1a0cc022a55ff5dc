/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The acl source. Its probe sends plain blocks as events. This half counts the references to
 * physical and shared memory, which goes back only with the last of them.
 */
#include "protocol.h"

#include <memscope/plugin.h>

#include <stdlib.h>

/* Physical memory is a block at its handle until it is mapped, and then one at its address. */
struct physical {
    const ms_allocator *allocator; /* NULL if imported, or once it has gone */
    ms_device device;
    uint32_t handles;
    uint32_t mappings;
    uint64_t handle;
    uint64_t address;
    uint64_t size;
    uint64_t ticket;
};

struct mapping {
    struct physical *physical;
    const ms_allocator *foreign; /* its own block's; NULL if the physical block has moved here */
    uint64_t ticket;
};

struct books {
    ms_map physicals;   /* by handle */
    ms_map mappings;    /* by address */
    ms_map opened;      /* address to count */
    ms_map registered;  /* address to count */
    ms_map descriptors; /* to the latest ACL_DESCRIBE */
};

/* One message, and where it applies. */
struct context {
    ms_instance *self;
    struct books *books;
    const ms_message *message;
    const struct acl_message *call;
};

static void publish(const struct context *context, ms_event event)
{
    event.thread = context->message->thread;
    event.time = context->message->time;
    if (event.kind == MS_ALLOC)
        event.stack = context->message->stack;
    ms_publish(context->self, &event);
}

static void free_block(const struct context *context, const ms_allocator *allocator,
                       uint64_t address)
{
    publish(context, (ms_event){MS_FREE, .allocator = allocator, .address = address});
}

static const ms_allocator *add_foreign_block(const struct context *context, const char *pool,
                                             ms_device device)
{
    const ms_allocator *allocator = ms_allocator_get(context->self, pool, NULL, MS_LEVEL_FOREIGN);
    publish(context, (ms_event){MS_ALLOC, .device = device, .allocator = allocator,
                                .address = context->call->address, .size = context->call->size});
    return allocator;
}

/* ---- Physical memory ---- */

static void move(const struct context *context, struct physical *physical, uint64_t address)
{
    if (physical->allocator)
        publish(context, (ms_event){MS_MOVE, .allocator = physical->allocator,
                                    .address = physical->address, .new_address = address});
    physical->address = address;
}

/* The driver has taken it back. The record stays while a mapping still points to it. */
static void retire(const struct context *context, struct physical *physical)
{
    if (physical->allocator)
        free_block(context, physical->allocator, physical->address);
    physical->allocator = NULL;
    physical->handles = 0;
    if (ms_map_get(&context->books->physicals, physical->handle) == physical)
        ms_map_remove(&context->books->physicals, physical->handle);
    if (!physical->mappings)
        free(physical);
}

static struct physical *add_physical(const struct context *context, ms_device device)
{
    const struct acl_message *call = context->call;
    struct physical *physical = ms_map_get(&context->books->physicals, call->handle);
    if (physical) /* its last release is still on its way */
        retire(context, physical);
    physical = ms_alloc(1, sizeof(*physical));
    *physical = (struct physical){.device = device,
                                  .handles = 1,
                                  .handle = call->handle,
                                  .address = call->handle,
                                  .size = call->size,
                                  .ticket = call->ticket};
    ms_map_put(&context->books->physicals, call->handle, physical);
    return physical;
}

static const ms_label *with(ms_instance *self, const ms_label *labels, const char *key,
                            const char *value)
{
    return ms_label_with(self, labels, ms_intern(self, key), ms_intern(self, value));
}

static void create(const struct context *context)
{
    ms_instance *self = context->self;
    const struct acl_message *call = context->call;
    struct physical *physical = add_physical(context, call->device);
    const char *pool = call->device == MS_CPU ? POOL_HOST : POOL_DEVICE;
    physical->allocator = ms_allocator_get(self, pool, POOL_FAMILY, MS_LEVEL_SYSTEM);
    const ms_label *labels = with(self, NULL, "module", module_name(call->module));
    labels = with(self, labels, "page_type", page_type_name(call->page_type));
    publish(context, (ms_event){MS_ALLOC, .device = call->device, .allocator = physical->allocator,
                                .address = call->handle, .size = call->size,
                                .labels = with(self, labels, "alloc_type", "create")});
}

static void retain(const struct context *context)
{
    struct physical *physical = ms_map_get(&context->books->physicals, context->call->handle);
    if (physical)
        physical->handles++;
}

static void release(const struct context *context)
{
    struct physical *physical = ms_map_get(&context->books->physicals, context->call->handle);
    if (!physical || !physical->handles || context->call->ticket < physical->ticket)
        return;
    if (--physical->handles == 0 && physical->mappings == 0)
        retire(context, physical);
}

static void unmap(const struct context *context)
{
    uint64_t address = context->call->address;
    struct mapping *mapping = ms_map_get(&context->books->mappings, address);
    if (!mapping || context->call->ticket < mapping->ticket)
        return;
    struct physical *physical = mapping->physical;
    if (mapping->foreign)
        free_block(context, mapping->foreign, address);
    if (--physical->mappings == 0 && physical->handles == 0)
        retire(context, physical);
    else if (!mapping->foreign)
        move(context, physical, physical->handle);
    free(ms_map_remove(&context->books->mappings, address));
}

static void map(const struct context *context)
{
    const struct acl_message *call = context->call;
    unmap(context); /* in case the unmap of what was here is still on its way */
    struct physical *physical = ms_map_get(&context->books->physicals, call->handle);
    if (!physical || ms_map_get(&context->books->mappings, call->address))
        return;
    struct mapping *mapping = ms_alloc(1, sizeof(*mapping));
    *mapping = (struct mapping){.physical = physical, .ticket = call->ticket};
    ms_map_put(&context->books->mappings, call->address, mapping);
    physical->mappings++;
    if (!physical->allocator)
        mapping->foreign = add_foreign_block(context, "IMPORTED", physical->device);
    else if (physical->address != physical->handle || call->size < physical->size)
        mapping->foreign = add_foreign_block(context, "ALIAS", physical->device);
    else
        move(context, physical, call->address);
}

/* ---- Memory that is only borrowed, perhaps several times over ---- */

static void borrow(const struct context *context, ms_map *counts, const char *pool)
{
    uintptr_t count = (uintptr_t)ms_map_get(counts, context->call->address);
    ms_map_put(counts, context->call->address, (void *)(count + 1));
    if (count == 0)
        add_foreign_block(context, pool, context->call->device);
}

static void give_back(const struct context *context, ms_map *counts, const char *pool)
{
    uint64_t address = context->call->address;
    uintptr_t count = (uintptr_t)ms_map_remove(counts, address);
    if (count > 1)
        ms_map_put(counts, address, (void *)(count - 1));
    else if (count == 1)
        free_block(context, ms_allocator_get(context->self, pool, NULL, MS_LEVEL_FOREIGN), address);
}

/* ---- Copies by descriptor ---- */

static void describe(const struct context *context)
{
    struct acl_message *kept = ms_alloc(1, sizeof(*kept));
    *kept = *context->call;
    free(ms_map_remove(&context->books->descriptors, kept->handle));
    ms_map_put(&context->books->descriptors, kept->handle, kept);
}

static void copy(const struct context *context)
{
    const struct acl_message *call = context->call;
    const struct acl_message *described = ms_map_get(&context->books->descriptors, call->handle);
    if (!described)
        return;
    uint16_t level = call->flags & MS_EVENT_KERNEL;
    ms_event event = {MS_ACCESS,
                      level | MS_EVENT_READ,
                      call->device,
                      .address = described->source,
                      .size = described->size,
                      .name = ms_intern(context->self, "aclrtMemcpyAsyncWithDesc"),
                      .category = ms_intern(context->self, "ACL")};
    publish(context, event);
    event.flags = level | MS_EVENT_WRITE;
    event.address = described->address;
    publish(context, event);
}

/* ---- The plugin ---- */

static void receive(ms_instance *self, void *state, const ms_message *message)
{
    if (message->size != sizeof(struct acl_message))
        return;
    struct books *books = MS_TABLE_AT(state, message->thread->process->index, struct books);
    const struct context context = {self, books, message, message->data};
    switch (context.call->change) {
    case ACL_CREATE:
        return create(&context);
    case ACL_IMPORT:
        return (void)add_physical(&context, context.call->device);
    case ACL_RETAIN:
        return retain(&context);
    case ACL_RELEASE:
        return release(&context);
    case ACL_MAP:
        return map(&context);
    case ACL_UNMAP:
        return unmap(&context);
    case ACL_OPEN:
        return borrow(&context, &books->opened, "IPC");
    case ACL_CLOSE:
        return give_back(&context, &books->opened, "IPC");
    case ACL_REGISTER:
        return borrow(&context, &books->registered, "HOST_REGISTERED");
    case ACL_UNREGISTER:
        return give_back(&context, &books->registered, "HOST_REGISTERED");
    case ACL_DESCRIBE:
        return describe(&context);
    case ACL_COPY:
        return copy(&context);
    default:
        return;
    }
}

static void forget_physical(void *item)
{
    struct physical *physical = item;
    physical->handles = 0;
    if (!physical->mappings)
        free(physical);
}

static void forget_mapping(void *item)
{
    struct mapping *mapping = item;
    mapping->physical->mappings--;
    forget_physical(mapping->physical);
    free(mapping);
}

static void forget_process(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct books *books = MS_TABLE_AT(state, event->process->index, struct books);
    ms_map_free(&books->physicals, forget_physical);
    ms_map_free(&books->mappings, forget_mapping);
    ms_map_free(&books->opened, NULL);
    ms_map_free(&books->registered, NULL);
    ms_map_free(&books->descriptors, free);
}

static void start(ms_instance *self, void *state)
{
    (void)state;
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), forget_process);
}

static void stop(ms_instance *self, void *state)
{
    (void)self;
    ms_table_free(state);
}

MS_PLUGIN(.name = "acl",
          .help = "Ascend device and pinned memory, failed requests, copies and fills",
          .role = MS_SOURCE, .state_size = sizeof(ms_table), .probe = "acl-probe.so", .open = start,
          .receive = receive, .close = stop);
