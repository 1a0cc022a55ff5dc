/* SPDX-License-Identifier: Apache-2.0 */
/* The Impl layer: allocations, copies and fills. */
#include <sim/hal.h>
#include <sim/rt.h>

#include <string.h>

#define PADDING 32
#define POOL_BYTES (16 << 20)

static int allocate(void **out, size_t size, int policy, size_t padding)
{
    if (!out || !size)
        return ACL_ERROR_INVALID_PARAM;
    uint32_t type = policy == ACL_MEM_MALLOC_HUGE1G_ONLY   ? RT_GIANT_ONLY
                    : policy == ACL_MEM_MALLOC_HUGE_ONLY   ? RT_HUGE_ONLY
                    : policy == ACL_MEM_MALLOC_NORMAL_ONLY ? RT_NORMAL_ONLY
                                                           : RT_HUGE_FIRST;
    size += type == RT_GIANT_ONLY ? 0 : padding;
    return rtMalloc(out, (size + 31) / 32 * 32, type, HAL_MODULE_APP);
}

int aclrtMallocImpl(void **out, size_t size, int policy)
{
    return allocate(out, size, policy, PADDING);
}

int aclrtMallocAlign32Impl(void **out, size_t size, int policy)
{
    return allocate(out, size, policy, 0);
}

int aclrtFreeImpl(void *address)
{
    return rtFree(address);
}

int aclrtMallocHostImpl(void **out, size_t size)
{
    return rtMallocHost(out, size, HAL_MODULE_APP);
}

int aclrtFreeHostImpl(void *address)
{
    return rtFreeHost(address);
}

int aclrtHostRegisterV2Impl(void *host, uint64_t size, uint32_t flag)
{
    return rtHostRegisterV2(host, size, flag);
}

int aclrtHostUnregisterImpl(void *host)
{
    return rtsHostUnregister(host);
}

int aclrtGetMemInfoImpl(int kind, size_t *available, size_t *total)
{
    uint32_t device;
    struct hal_memory_info info;
    int error = sim_current_device(&device);
    if (!error)
        error = sim_driver_result(halMemGetInfo(device, HAL_INFO_HBM, &info));
    if (error)
        return error;
    *available = info.free + info.huge_free;
    *total = info.total + info.huge_total;
    return ACL_SUCCESS;
}

/* The device serves a stream-ordered pool, so no driver call is made. It never reuses memory. */
int aclrtMemPoolMallocAsyncImpl(void **out, size_t size, void *pool, void *stream)
{
    static char memory[POOL_BYTES];
    static size_t used;
    size_t offset = __atomic_fetch_add(&used, size, __ATOMIC_RELAXED);
    if (offset + size > POOL_BYTES)
        return sim_driver_result(HAL_OUT_OF_MEMORY);
    *out = memory + offset;
    return ACL_SUCCESS;
}

int aclrtMemPoolFreeAsyncImpl(void *address, void *stream)
{
    return ACL_SUCCESS;
}

int aclrtMemcpyImpl(void *to, size_t room, const void *from, size_t size, int kind)
{
    return rtMemcpy(to, room, from, size, kind);
}

int aclrtMemcpyAsyncImpl(void *to, size_t room, const void *from, size_t size, int kind,
                         void *stream)
{
    return rtMemcpyAsync(to, room, from, size, kind, stream);
}

int aclrtMemcpy2dImpl(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                      size_t height, int kind)
{
    int error = ACL_SUCCESS;
    for (size_t row = 0; !error && row < height; row++)
        error = rtMemcpy((char *)to + row * to_pitch, to_pitch,
                         (const char *)from + row * from_pitch, width, kind);
    return error;
}

int aclrtMemcpyBatchImpl(void **to, size_t *rooms, void **from, size_t *sizes, size_t count,
                         aclrtMemcpyBatchAttr *attrs, size_t *firsts, size_t attr_count,
                         size_t *failed)
{
    int error = ACL_SUCCESS;
    for (size_t i = 0; !error && i < count; i++)
        error = rtMemcpy(to[i], rooms[i], from[i], sizes[i], ACL_MEMCPY_DEFAULT);
    return error;
}

struct descriptor {
    void *from;
    void *to;
    size_t size;
};

int aclrtSetMemcpyDescImpl(void *descriptor, int kind, void *from, void *to, size_t size,
                           void *config)
{
    *(struct descriptor *)descriptor = (struct descriptor){from, to, size};
    return ACL_SUCCESS;
}

int aclrtMemcpyAsyncWithDescImpl(void *descriptor, int kind, void *stream)
{
    const struct descriptor *copy = descriptor;
    if (!stream)
        return ACL_ERROR_INVALID_PARAM;
    memmove(copy->to, copy->from, copy->size);
    return ACL_SUCCESS;
}

int aclrtMemsetImpl(void *to, size_t room, int32_t value, size_t size)
{
    return rtMemset(to, room, value, size);
}

int aclrtMemsetD32Impl(void *to, size_t room, uint32_t value, size_t count)
{
    if (count > room / sizeof(value))
        return ACL_ERROR_INVALID_PARAM;
    for (size_t i = 0; i < count; i++)
        ((uint32_t *)to)[i] = value;
    return ACL_SUCCESS;
}
