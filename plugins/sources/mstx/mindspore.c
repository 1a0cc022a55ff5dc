/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What MindSpore's pool does not tell mstx: blocks made or freed in batches, and failures. These
 * are methods of the pool's base class, which lies in another library than the Ascend pool.
 */
#include "../ascend/hook.h"
#include "probe.h"

#define POOL_METHOD(rest) "_ZN9mindspore6device22AbstractDynamicMemPool" rest
#define ALLOCATE POOL_METHOD("11AllocMemBufEmbj")
#define ALLOCATE_BATCH POOL_METHOD("24AllocContinuousTensorMemERKSt6vectorImSaImEEj")
#define FREE_PARTS POOL_METHOD("20DoFreePartTensorMemsERKSt6vectorIPvSaIS3_EES7_RKS2_ImSaImEE")

/* Only MindSpore calls a hook, so the library with its own definition is loaded. */
#define MINDSPORE_FUNCTION(hook, symbol) VENDOR_FUNCTION(hook, symbol, NULL)

/* A std::vector of addresses or sizes. */
struct vector {
    const uint64_t *first, *end, *end_of_storage;
};

/* A std::pair. */
struct buffer {
    void *buffer, *allocator;
};

MS_API struct buffer allocate(void *pool, size_t size, bool persistent,
                              uint32_t stream) __asm__(ALLOCATE);
MS_API struct vector allocate_batch(void *pool, const struct vector *sizes,
                                    uint32_t stream) __asm__(ALLOCATE_BATCH);
MS_API struct vector free_parts(void *pool, const struct vector *freed, const struct vector *kept,
                                const struct vector *sizes) __asm__(FREE_PARTS);

static THREAD_LOCAL uint64_t failed_requests;

static size_t count_of(const struct vector *vector)
{
    return (size_t)(vector->end - vector->first);
}

/* The pool may be one that does not report. MindSpore has one device in a process. */
static ms_device reporting_device(void)
{
    return __atomic_load_n(&mindspore_device, __ATOMIC_RELAXED);
}

static void report_failure(uint64_t size, uint64_t driver_failures_before)
{
    failed_requests++;
    if (!reporting_device())
        return;
    bool by_driver = ascend_thread.failures != driver_failures_before;
    send_message(0, (struct mstx_message){by_driver ? MSTX_DEVICE_FULL : MSTX_LIMIT_REACHED,
                                          reporting_device(), .size = size});
    *caching_reserved(&mindspore_pool, reporting_device()) = 0; /* so the next total is sent */
}

static void report_blocks(const struct vector *addresses, const struct vector *sizes)
{
    for (size_t i = 0; reporting_device() && i < count_of(addresses) && i < count_of(sizes); i++)
        if (addresses->first[i])
            ms_probe_alloc(&mindspore_pool.pool, reporting_device(), addresses->first[i],
                           sizes->first[i], 0);
}

struct buffer allocate(void *pool, size_t size, bool persistent, uint32_t stream)
{
    uint64_t driver_failures = ascend_thread.failures;
    struct buffer made = MINDSPORE_FUNCTION(allocate, ALLOCATE)(pool, size, persistent, stream);
    if (!made.buffer)
        report_failure(size, driver_failures);
    return made;
}

struct vector allocate_batch(void *pool, const struct vector *sizes, uint32_t stream)
{
    uint64_t driver_failures = ascend_thread.failures, failed_before = failed_requests;
    struct vector addresses =
        MINDSPORE_FUNCTION(allocate_batch, ALLOCATE_BATCH)(pool, sizes, stream);
    report_blocks(&addresses, sizes);
    if (count_of(&addresses) == 0 && count_of(sizes) && failed_requests == failed_before) {
        uint64_t total = 0;
        for (const uint64_t *size = sizes->first; size < sizes->end; size++)
            total += *size;
        report_failure(total, driver_failures);
    }
    return addresses;
}

/* The parts that are kept lie in the blocks that are freed. The caller holds the pool's lock. */
struct vector free_parts(void *pool, const struct vector *freed, const struct vector *kept,
                         const struct vector *sizes)
{
    for (const uint64_t *address = freed->first; reporting_device() && address < freed->end;
         address++)
        ms_probe_free(&mindspore_pool.pool, *address);
    report_blocks(kept, sizes);
    return MINDSPORE_FUNCTION(free_parts, FREE_PARTS)(pool, freed, kept, sizes);
}
