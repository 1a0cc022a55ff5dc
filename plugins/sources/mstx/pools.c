/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Memory pools. The caching pools of the frameworks are busy and need no books, so their events
 * are sent as they are. Any other domain is just the key of its name, and goes to mstx.c.
 */
#include "../ascend/hook.h"
#include "probe.h"
#include "protocol.h"

#include <pthread.h>
#include <string.h>

/* Domains that no key can be. Clients take 0 for a refusal. */
#define UNTRACED UINTPTR_MAX
#define WORKSPACE (UINTPTR_MAX - 1)

/* Here a heap is no range: its size is all that the pool now reserves on the device. */
static struct caching {
    ms_probe_pool pool;
    uint64_t reserved[ASCEND_MAX_DEVICES];
} caching[] = {{{.name = "PTA", .level = MS_LEVEL_POOL}},
               {{.name = "MINDSPORE", .level = MS_LEVEL_POOL}}};

static uint64_t last_handle;

static void forget_totals(void)
{
    for (size_t i = 0; i < MS_COUNT(caching); i++)
        memset(caching[i].reserved, 0, sizeof(caching[i].reserved));
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_totals);
}

static struct caching *as_caching(uintptr_t domain)
{
    return domain - (uintptr_t)caching < sizeof(caching) ? (struct caching *)domain : NULL;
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

static void tell(uintptr_t domain, struct mstx_message message)
{
    message.domain = key_of(domain);
    ms_probe_send(ASCEND_KEY("mstx"), &message, sizeof(message), message.change == MSTX_REGION);
}

static uint64_t tell_range(uintptr_t domain, enum mstx_change change, const struct range *range,
                           uint64_t heap)
{
    uint64_t handle = new_handle();
    tell(domain,
         (struct mstx_message){change, ascend_named_device(range->device), .handle = handle,
                               .heap = heap, .address = range->address, .size = range->size});
    return handle;
}

/* torch_npu calls this before each event. */
uintptr_t create_domain(const char *name)
{
    if (!name)
        return 0;
    if (strcmp(name, "ptaCaching") == 0 || strcmp(name, "msleaks") == 0)
        return (uintptr_t)&caching[0];
    if (strcmp(name, "mindsporeMemPool") == 0)
        return (uintptr_t)&caching[1];
    if (strcmp(name, WORKSPACE_DOMAIN) == 0)
        return WORKSPACE;
    ms_key key = ms_probe_name(name, strnlen(name, MS_MAX_TEXT));
    return key ? key : UNTRACED;
}

static void set_reserved(struct caching *pool, const struct range *range)
{
    uint64_t *kept = &pool->reserved[range->device % ASCEND_MAX_DEVICES];
    if (__atomic_load_n(kept, __ATOMIC_RELAXED) == range->size)
        return;
    __atomic_store_n(kept, range->size, __ATOMIC_RELAXED);
    ms_probe_emit(&(ms_probe_event){.kind = MS_POOL_SIZE,
                                    .pool = &pool->pool,
                                    .device = ascend_opened_device(range->device),
                                    .size = range->size});
}

uint64_t register_heap(uintptr_t domain, const struct heap *heap)
{
    if (!heap || !heap->range)
        return 0;
    if (!as_caching(domain))
        return tell_range(domain, MSTX_HEAP, heap->range, 0);
    set_reserved(as_caching(domain), heap->range);
    return domain;
}

void unregister_heap(uintptr_t domain, uint64_t heap)
{
    if (!as_caching(domain))
        tell(domain, (struct mstx_message){MSTX_HEAP_END, .handle = heap});
}

void register_regions(uintptr_t domain, const struct regions *regions)
{
    struct caching *pool = as_caching(domain);
    for (size_t i = 0; regions && regions->ranges && i < regions->count; i++) {
        const struct range *range = &regions->ranges[i];
        if (pool) {
            ms_probe_alloc(&pool->pool, ascend_opened_device(range->device), range->address,
                           range->size, 0);
        } else if (domain == WORKSPACE) {
            tell_range(domain, MSTX_REGION, range, 0);
        } else {
            uint64_t handle = tell_range(domain, MSTX_REGION, range, regions->heap);
            if (regions->handles)
                regions->handles[i] = handle;
        }
    }
}

void unregister_regions(uintptr_t domain, const struct references *references)
{
    struct caching *pool = as_caching(domain);
    for (size_t i = 0; references && references->items && i < references->count; i++) {
        const struct reference *item = &references->items[i];
        if (pool)
            ms_probe_free(&pool->pool, item->value);
        else if (item->kind == BY_HANDLE)
            tell(domain, (struct mstx_message){MSTX_REGION_END, .handle = item->value});
        else
            tell(domain, (struct mstx_message){MSTX_REGION_END_AT, .address = item->value});
    }
}
