/* SPDX-License-Identifier: Apache-2.0 */
/* A best-fit caching allocator, with PyTorch's segment sizes and its rule for splitting. */
#include "blocks.h"
#include "report.h"

#include <sim/acl.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define GRAIN 512
#define PADDING 32

struct caching_stats stats[SIM_MAX_DEVICES];

/* torch_npu exports this pointer to its allocator, which t/sim/pytorch sets. */
__attribute__((visibility("default"))) void *
    allocator_object __asm__("_ZN7c10_npu19NPUCachingAllocator9allocatorE");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pool *pools;
static bool configured, expandable;
static caching_tracker *tracker;
static caching_observer *observer;
static __thread void *current_stream;
static __thread uint64_t current_private_pool;

void trace(enum caching_action action, const struct pool *pool, const void *address, size_t size)
{
    if (tracker)
        tracker(&(struct caching_trace){action, pool->device, address, size, pool->stream,
                                        pool->private_pool});
}

static struct pool *pool_for(int device, bool small)
{
    struct pool *pool = pools;
    while (pool && (pool->device != device || pool->stream != current_stream ||
                    pool->private_pool != current_private_pool || pool->small != small))
        pool = pool->next;
    if (pool)
        return pool;
    if (!(pool = malloc(sizeof(*pool))))
        abort();
    *pool = (struct pool){device, current_stream, current_private_pool, small, .next = pools};
    return pools = pool;
}

static struct block *used_block(const void *address)
{
    for (struct pool *pool = pools; pool; pool = pool->next)
        for (struct block *block = pool->blocks; block; block = block->next)
            if (block->address == address && block->state == USED)
                return block;
    return NULL;
}

static struct block *best_fit(const struct pool *pool, size_t size)
{
    struct block *best = NULL;
    for (struct block *block = pool->blocks; block; block = block->next)
        if (block->state == FREE && block->size >= size &&
            (!best || block->size < best->size ||
             (block->size == best->size && block->address < best->address)))
            best = block;
    return best;
}

static size_t segment_size(size_t size)
{
    return size <= MIB ? 2 * MIB : size < 10 * MIB ? 20 * MIB : round_up(size, 2 * MIB);
}

/* A memory fraction refuses before any call to ACL. */
static struct block *grow(struct pool *pool, size_t size)
{
    const struct caching_stats *device = &stats[pool->device];
    if (device->limit && device->reserved + segment_size(size) > device->limit)
        return NULL;
    return expandable ? expand_segment(pool, size) : add_segment(pool, segment_size(size));
}

static struct block *complete_free(struct block *block)
{
    trace(CACHING_FREE_COMPLETED, block->pool, block->address, block->requested);
    block->state = FREE;
    block->used_on_other_stream = false;
    return coalesce(block);
}

static void complete_pending_frees(void)
{
    for (struct pool *pool = pools; pool; pool = pool->next) {
        for (struct block *block = pool->blocks; block; block = block->next) {
            if (block->state == PENDING) {
                stats[pool->device].pending -= block->size;
                block = complete_free(block);
            }
        }
    }
}

/* A private pool keeps its segments for the graph that will run in them. */
static void empty_cache(void)
{
    complete_pending_frees();
    for (struct pool *pool = pools; pool; pool = pool->next)
        if (!pool->private_pool)
            release_free_memory(pool);
}

static void *hand_out(struct block *block, size_t size, size_t requested)
{
    const struct pool *pool = block->pool;
    struct caching_stats *device = &stats[pool->device];
    size_t rest = block->size - size;
    if (pool->small || expandable ? rest >= GRAIN : rest > MIB)
        split(block, size);
    block->state = USED;
    block->requested = requested;
    trace(CACHING_ALLOC, pool, block->address, requested);
    device->requested += requested;
    device->allocated += block->size;
    if (device->allocated > device->peak_allocated)
        device->peak_allocated = device->allocated;
    report_reserved(CACHING_DOMAIN, pool->device, block->address, device->reserved);
    report_region(CACHING_DOMAIN, pool->device, block->address, block->size);
    return block->address;
}

/* Releases the lock before it calls the observer. */
static void give_up(const struct pool *pool, size_t size)
{
    size_t available, total, limit = stats[pool->device].limit;
    aclrtGetMemInfo(ACL_HBM_MEM, &available, &total);
    trace(CACHING_OOM, pool, (void *)available, size);
    pthread_mutex_unlock(&lock);
    if (observer)
        observer(pool->device, (int64_t)segment_size(size), (int64_t)(limit ? limit : total),
                 (int64_t)available);
}

void caching_set_settings(const char *settings)
{
    configured = true;
    expandable = settings && strstr(settings, "expandable_segments:True");
}

void *caching_malloc(size_t requested)
{
    int32_t device;
    if (aclrtGetDevice(&device))
        return NULL;
    size_t size = round_up(requested + PADDING, GRAIN);
    pthread_mutex_lock(&lock);
    if (!configured)
        caching_set_settings(getenv("PYTORCH_NPU_ALLOC_CONF"));
    struct pool *pool = pool_for(device, size <= MIB);
    struct block *block = best_fit(pool, size);
    if (!block)
        block = grow(pool, size);
    if (!block) {
        empty_cache();
        block = grow(pool, size);
    }
    if (!block) {
        give_up(pool, size);
        return NULL;
    }
    void *address = hand_out(block, size, requested);
    pthread_mutex_unlock(&lock);
    return address;
}

void caching_free(void *address)
{
    pthread_mutex_lock(&lock);
    struct block *block = used_block(address);
    if (!block)
        abort();
    int device = block->pool->device;
    stats[device].allocated -= block->size;
    stats[device].requested -= block->requested;
    trace(CACHING_FREE_REQUESTED, block->pool, address, block->requested);
    if (block->used_on_other_stream) {
        block->state = PENDING;
        stats[device].pending += block->size;
    } else {
        complete_free(block);
    }
    report_reserved(CACHING_DOMAIN, device, address, stats[device].reserved);
    report_release(CACHING_DOMAIN, address);
    pthread_mutex_unlock(&lock);
}

void caching_empty(void)
{
    pthread_mutex_lock(&lock);
    empty_cache();
    pthread_mutex_unlock(&lock);
}

bool caching_owns(const void *address)
{
    pthread_mutex_lock(&lock);
    bool owned = used_block(address);
    pthread_mutex_unlock(&lock);
    return owned;
}

struct caching_stats caching_stats(int device)
{
    return stats[device];
}

void caching_use_stream(void *stream)
{
    current_stream = stream;
}

/* A c10_npu::NPUStream, which C++ returns through memory. C needs a third word for that. */
struct npu_stream {
    uint64_t device, id, padding;
};

__attribute__((visibility("default"))) struct npu_stream
get_current_stream(signed char device) __asm__("_ZN7c10_npu19getCurrentNPUStreamEa");

struct npu_stream get_current_stream(signed char device)
{
    return (struct npu_stream){.id = (uintptr_t)current_stream};
}

void caching_use_private_pool(uint64_t id)
{
    current_private_pool = id;
}

void caching_record_stream(const void *address, void *stream)
{
    pthread_mutex_lock(&lock);
    struct block *block = used_block(address);
    if (block && block->pool->stream != stream)
        block->used_on_other_stream = true;
    pthread_mutex_unlock(&lock);
}

void caching_synchronize(void)
{
    pthread_mutex_lock(&lock);
    complete_pending_frees();
    pthread_mutex_unlock(&lock);
}

void caching_set_fraction(double fraction)
{
    int32_t device;
    size_t available, total;
    if (!aclrtGetDevice(&device) && !aclrtGetMemInfo(ACL_HBM_MEM, &available, &total))
        stats[device].limit = (uint64_t)(fraction * (double)total);
}

void caching_set_tracker(caching_tracker *function)
{
    tracker = function;
}

void caching_set_observer(caching_observer *function)
{
    observer = function;
}
