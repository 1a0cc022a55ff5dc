/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The acl source. Its probe sends plain blocks as events. This half counts the references to
 * physical and shared memory, which goes back only with the last of them.
 */
#include "../../common/sources/labels.h"
#include "protocol.h"

#include <memscope/shards.h>

#include <stdlib.h>
#include <string.h>

/* Physical memory is a block at its handle until it is mapped, and then one at its address. */
struct physical {
    const ms_allocator *allocator; /* NULL if imported, or once it has gone */
    ms_device device;
    uint32_t creator; /* the id of that thread */
    uint32_t handles;
    uint32_t mappings;
    uint64_t handle;
    uint64_t address;
    uint64_t size;
    uint64_t sequence;
};

struct mapping {
    uint64_t address;
    struct physical *physical;
    const ms_allocator *foreign; /* its own block's; NULL if the physical block has moved here */
    uint64_t sequence;
};

struct process {
    ms_map physicals;   /* by handle */
    ms_map mappings;    /* by address */
    ms_map opened;      /* address to count */
    ms_map registered;  /* address to count */
    ms_map descriptors; /* to the latest ACL_DESCRIBE */
};

/* One message, and where it applies. */
struct context {
    ms_instance *self;
    struct process *process;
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
static void end_physical(const struct context *context, struct physical *physical)
{
    if (physical->allocator)
        free_block(context, physical->allocator, physical->address);
    physical->allocator = NULL;
    physical->handles = 0;
    if (ms_map_get(&context->process->physicals, physical->handle) == physical)
        ms_map_remove(&context->process->physicals, physical->handle);
    if (!physical->mappings)
        free(physical);
}

static struct physical *add_physical(const struct context *context, ms_device device)
{
    const struct acl_message *call = context->call;
    struct physical *physical = ms_map_get(&context->process->physicals, call->handle);
    if (physical) /* its last release is still on its way */
        end_physical(context, physical);
    physical = ms_alloc(1, sizeof(*physical));
    *physical = (struct physical){.device = device,
                                  .creator = context->message->thread->tid,
                                  .handles = 1,
                                  .handle = call->handle,
                                  .address = call->handle,
                                  .size = call->size,
                                  .sequence = call->sequence};
    ms_map_put(&context->process->physicals, call->handle, physical);
    return physical;
}

static void create(const struct context *context)
{
    ms_instance *self = context->self;
    const struct acl_message *call = context->call;
    struct physical *physical = add_physical(context, call->device);
    const char *pool = call->device == MS_CPU ? POOL_HOST : POOL_DEVICE;
    physical->allocator = ms_allocator_get(self, pool, POOL_FAMILY, MS_LEVEL_SYSTEM);
    const ms_label *labels = with_label(self, NULL, "module", module_name(call->module));
    labels = with_label(self, labels, "page_type", page_type_name(call->page_type));
    publish(context, (ms_event){MS_ALLOC, .device = call->device, .allocator = physical->allocator,
                                .address = call->handle, .size = call->size,
                                .labels = with_label(self, labels, "alloc_type", "create")});
}

/* These pieces fill the device for a moment, and would otherwise look like another holder's. */
static void label_refused_pieces(const struct context *context)
{
    const ms_label *labels = with_label(context->self, NULL, "user", "failed_request");
    size_t cursor = 0;
    for (const struct physical *item; (item = ms_map_next(&context->process->physicals, &cursor));)
        if (item->creator == context->message->thread->tid &&
            item->sequence >= context->call->sequence)
            publish(context, (ms_event){MS_LABEL, .address = item->address, .labels = labels});
}

static void retain(const struct context *context)
{
    struct physical *physical = ms_map_get(&context->process->physicals, context->call->handle);
    if (physical)
        physical->handles++;
}

static void release(const struct context *context)
{
    struct physical *physical = ms_map_get(&context->process->physicals, context->call->handle);
    if (!physical || !physical->handles || context->call->sequence < physical->sequence)
        return;
    if (--physical->handles == 0 && physical->mappings == 0)
        end_physical(context, physical);
}

static bool is_segment(const struct context *context, const struct physical *physical)
{
    ms_process *owner = context->message->thread->process;
    const ms_block *block =
        physical->allocator ? ms_block_in(owner, physical->allocator, physical->address) : NULL;
    return block && ms_segment_pool(block);
}

static void unmap(const struct context *context)
{
    uint64_t address = context->call->address;
    struct mapping *mapping = ms_map_get(&context->process->mappings, address);
    if (!mapping || context->call->sequence < mapping->sequence)
        return;
    struct physical *physical = mapping->physical;
    if (mapping->foreign)
        free_block(context, mapping->foreign, address);
    bool is_last = --physical->mappings == 0 && physical->handles == 0;
    /* The move tells the ledger that a pool's blocks have lost their memory. */
    if (!mapping->foreign && (!is_last || is_segment(context, physical)))
        move(context, physical, physical->handle);
    if (is_last)
        end_physical(context, physical);
    free(ms_map_remove(&context->process->mappings, address));
}

static void map(const struct context *context)
{
    const struct acl_message *call = context->call;
    unmap(context); /* in case the unmap of what was here is still on its way */
    struct physical *physical = ms_map_get(&context->process->physicals, call->handle);
    if (!physical || ms_map_get(&context->process->mappings, call->address))
        return;
    struct mapping *mapping = ms_alloc(1, sizeof(*mapping));
    *mapping = (struct mapping){
        .address = call->address, .physical = physical, .sequence = call->sequence};
    ms_map_put(&context->process->mappings, call->address, mapping);
    physical->mappings++;
    if (!physical->allocator)
        mapping->foreign = add_foreign_block(context, POOL_IMPORTED, physical->device);
    else if (physical->address != physical->handle || call->size < physical->size)
        mapping->foreign = add_foreign_block(context, POOL_ALIAS, physical->device);
    else
        move(context, physical, call->address);
}

/* ---- Memory of another owner, which may be opened several times ---- */

static void add_reference(const struct context *context, ms_map *counts, const char *pool)
{
    uintptr_t count = (uintptr_t)ms_map_get(counts, context->call->address);
    ms_map_put(counts, context->call->address, (void *)(count + 1));
    if (count == 0)
        add_foreign_block(context, pool, context->call->device);
}

static void drop_reference(const struct context *context, ms_map *counts, const char *pool)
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
    free(ms_map_remove(&context->process->descriptors, kept->handle));
    ms_map_put(&context->process->descriptors, kept->handle, kept);
}

static void copy(const struct context *context)
{
    const struct acl_message *call = context->call;
    const struct acl_message *described = ms_map_get(&context->process->descriptors, call->handle);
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

/* ---- A reset ---- */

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

typedef MS_ARRAY(uint64_t) address_list;

static void add_address(ms_block *block, void *addresses)
{
    *MS_ARRAY_PUSH(*(address_list *)addresses) = block->address;
}

static int lowest_first(const void *left, const void *right)
{
    return MS_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void reclaim_blocks(const struct context *context, const ms_pool *pool)
{
    address_list addresses = {0};
    ms_pool_each_block(pool, add_address, &addresses);
    MS_ARRAY_SORT(addresses, lowest_first);
    for (size_t i = 0; i < addresses.count; i++) {
        publish(context, (ms_event){MS_FREE, MS_EVENT_RECLAIMED, .allocator = pool->allocator,
                                    .address = addresses.items[i]});
        ms_map_remove(&context->process->opened, addresses.items[i]);
    }
    free(addresses.items);
}

static void forget_device(struct process *process, ms_device device)
{
    address_list handles = {0}, mapped = {0};
    size_t cursor = 0;
    for (const struct physical *item; (item = ms_map_next(&process->physicals, &cursor));)
        if (item->device == device)
            *MS_ARRAY_PUSH(handles) = item->handle;
    cursor = 0;
    for (const struct mapping *item; (item = ms_map_next(&process->mappings, &cursor));)
        if (item->physical->device == device)
            *MS_ARRAY_PUSH(mapped) = item->address;
    for (size_t i = 0; i < handles.count; i++)
        forget_physical(ms_map_remove(&process->physicals, handles.items[i]));
    for (size_t i = 0; i < mapped.count; i++)
        forget_mapping(ms_map_remove(&process->mappings, mapped.items[i]));
    free(handles.items);
    free(mapped.items);
}

/* The ledger ends the blocks of the pools that lie in the driver's. */
static void reset(const struct context *context)
{
    ms_device device = context->call->device;
    publish(context, (ms_event){MS_SYSTEM, .device = device,
                                .name = ms_intern(context->self, MS_DEVICE_RESET)});
    for (const ms_pool *pool = context->message->thread->process->pools; pool; pool = pool->next) {
        const char *family = pool->allocator->family->text;
        if (pool->device == device &&
            (!strcmp(family, POOL_FAMILY) || !strcmp(family, POOL_IMPORTED) ||
             !strcmp(family, POOL_ALIAS) || !strcmp(family, POOL_IPC)))
            reclaim_blocks(context, pool);
    }
    forget_device(context->process, device);
}

/* ---- The plugin ---- */

static void receive(ms_instance *self, void *state, const ms_message *message)
{
    if (message->size != sizeof(struct acl_message))
        return;
    struct process *process = MS_TABLE_AT(state, message->thread->process->index, struct process);
    const struct context context = {self, process, message, message->data};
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
        return add_reference(&context, &process->opened, POOL_IPC);
    case ACL_CLOSE:
        return drop_reference(&context, &process->opened, POOL_IPC);
    case ACL_REGISTER:
        return add_reference(&context, &process->registered, POOL_REGISTERED);
    case ACL_UNREGISTER:
        return drop_reference(&context, &process->registered, POOL_REGISTERED);
    case ACL_DESCRIBE:
        return describe(&context);
    case ACL_COPY:
        return copy(&context);
    case ACL_REFUSED:
        return label_refused_pieces(&context);
    case ACL_RESET:
        return reset(&context);
    default:
        return;
    }
}

static void forget_process(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct process *process = MS_TABLE_AT(state, event->process->index, struct process);
    ms_map_free(&process->physicals, forget_physical);
    ms_map_free(&process->mappings, forget_mapping);
    ms_map_free(&process->opened, NULL);
    ms_map_free(&process->registered, NULL);
    ms_map_free(&process->descriptors, free);
}

static void start(ms_instance *self, void *state)
{
    (void)state;
    ms_allow_shards(self, NULL, NULL);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), forget_process);
}

static void stop(ms_instance *self, void *state)
{
    (void)self;
    ms_table_free(state);
}

MS_PLUGIN(.name = "acl",
          .help = "Ascend device and pinned memory, failed requests, copies and fills",
          .role = MS_SOURCE, .flags = MS_PLUGIN_ALLOWS_FOLDING, .state_size = sizeof(ms_table),
          .probe = "acl-probe.so", .open = start, .receive = receive, .close = stop);
