/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Memory pools. The caching pools of the frameworks are busy and need no state, so their events
 * are sent as they are. In them a heap is no range: its size is all that the pool now reserves on
 * the device. Any other domain is just the key of its name, and goes to mstx.c.
 */
#include "../ascend/hook.h"
#include "probe.h"
#include "profiler.h"

#include <pthread.h>
#include <string.h>

/* Domains that no key can be. Clients take 0 for a refusal. */
#define UNTRACED UINTPTR_MAX
#define WORKSPACE (UINTPTR_MAX - 1)
#define CACHING (UINTPTR_MAX - 2)
#define CACHING_AND_WORKSPACE (UINTPTR_MAX - 3) /* torch_npu 7.0 and 7.1 */
#define MINDSPORE (UINTPTR_MAX - 4)

struct caching_pool mindspore_pool = {{.name = MINDSPORE_POOL, .level = MS_LEVEL_POOL}};
ms_device mindspore_device;

static struct caching_pool early_workspace_pool = {
    {.name = WORKSPACE_POOL, .level = MS_LEVEL_POOL}};
static THREAD_LOCAL uint64_t heap_address;
static uint64_t last_handle;

static void forget_totals(void)
{
    memset(caching_pta.reserved, 0, sizeof(caching_pta.reserved));
    memset(mindspore_pool.reserved, 0, sizeof(mindspore_pool.reserved));
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_totals);
}

static struct caching_pool *as_caching(uintptr_t domain)
{
    if (domain == CACHING || domain == CACHING_AND_WORKSPACE)
        return &caching_pta;
    return domain == MINDSPORE ? &mindspore_pool : NULL;
}

/*
 * Where both share a domain, only the caching pool names each block in a heap call first. A tensor
 * always comes before any workspace, so a sender that begins with a region is not torch_npu.
 */
static struct caching_pool *pool_of_block(uintptr_t domain, uint64_t address)
{
    static _Atomic enum { UNKNOWN, HEAP_FIRST, REGION_FIRST } order;
    if (domain != CACHING_AND_WORKSPACE)
        return as_caching(domain);
    if (order == UNKNOWN)
        order = heap_address == address ? HEAP_FIRST : REGION_FIRST;
    bool announced = heap_address == address;
    heap_address = 0;
    return announced || order == REGION_FIRST ? &caching_pta : &early_workspace_pool;
}

static uint64_t new_handle(void)
{
    return __atomic_add_fetch(&last_handle, 1, __ATOMIC_RELAXED);
}

static ms_key key_of(uintptr_t domain)
{
    switch (domain) {
    case 0:
        return ASCEND_KEY("default");
    case WORKSPACE:
        return ASCEND_KEY(WORKSPACE_DOMAIN);
    default:
        return domain;
    }
}

void send_message(uintptr_t domain, struct mstx_message message)
{
    message.domain = key_of(domain);
    bool with_stack = message.change == MSTX_REGION || is_failure(&message);
    ms_probe_send(ASCEND_KEY("mstx"), &message, sizeof(message), with_stack);
}

static uint64_t send_range(uintptr_t domain, enum mstx_change change, const struct range *range,
                           uint64_t heap)
{
    uint64_t handle = new_handle();
    send_message(domain, (struct mstx_message){change, ascend_named_device(range->device),
                                               .handle = handle, .heap = heap,
                                               .address = range->address, .size = range->size});
    return handle;
}

/* torch_npu calls this before each event. */
uintptr_t create_domain(const char *name)
{
    if (!name)
        return 0;
    if (strcmp(name, "ptaCaching") == 0)
        return CACHING;
    if (strcmp(name, "msleaks") == 0)
        return CACHING_AND_WORKSPACE;
    if (strcmp(name, "mindsporeMemPool") == 0)
        return MINDSPORE;
    if (strcmp(name, WORKSPACE_DOMAIN) == 0)
        return WORKSPACE;
    uintptr_t domain = ms_probe_name(name, strnlen(name, MS_MAX_TEXT)) ?: UNTRACED;
    profiler_create_domain(domain, name);
    return domain;
}

uint64_t register_heap(uintptr_t domain, const struct heap *heap)
{
    if (!heap || !heap->range)
        return 0;
    if (!as_caching(domain))
        return send_range(domain, MSTX_HEAP, heap->range, 0);
    const struct range *range = heap->range;
    heap_address = range->address;
    caching_set_reserved(as_caching(domain), ascend_opened_device(range->device), range->size);
    return domain;
}

void unregister_heap(uintptr_t domain, uint64_t heap)
{
    if (!as_caching(domain))
        send_message(domain, (struct mstx_message){MSTX_HEAP_END, .handle = heap});
}

void register_regions(uintptr_t domain, const struct regions *regions)
{
    for (size_t i = 0; regions && regions->ranges && i < regions->count; i++) {
        const struct range *range = &regions->ranges[i];
        struct caching_pool *pool = pool_of_block(domain, range->address);
        if (pool) {
            ms_device device = ascend_opened_device(range->device);
            if (domain == MINDSPORE)
                __atomic_store_n(&mindspore_device, device, __ATOMIC_RELAXED);
            caching_alloc(pool, device, range->address, range->size);
        } else if (domain == WORKSPACE) {
            send_range(domain, MSTX_REGION, range, 0);
        } else {
            uint64_t handle = send_range(domain, MSTX_REGION, range, regions->heap);
            if (regions->handles)
                regions->handles[i] = handle;
        }
    }
}

void unregister_regions(uintptr_t domain, const struct references *references)
{
    for (size_t i = 0; references && references->items && i < references->count; i++) {
        const struct reference *item = &references->items[i];
        struct caching_pool *pool = pool_of_block(domain, item->value);
        if (pool)
            caching_release(pool, item->value);
        else if (item->kind == BY_HANDLE)
            send_message(domain, (struct mstx_message){MSTX_REGION_END, .handle = item->value});
        else
            send_message(domain, (struct mstx_message){MSTX_REGION_END_AT, .address = item->value});
    }
}
