/* SPDX-License-Identifier: Apache-2.0 */
/* The runtime's allocations, copies and fills. */
#include "runtime.h"

#include <string.h>

int rtMalloc(void **out, uint64_t size, uint32_t type, uint16_t module)
{
    uint32_t device;
    int error = sim_current_device(&device);
    if (error)
        return error;
    uint64_t flag = device | HAL_KIND(HAL_KIND_DEVICE) | HAL_HBM | HAL_MODULE(module);
    int result = backend_allocate(out, size, type, flag);
    if (result != HAL_OK) /* the vendor's runtime trims its pools and tries again */
        result = backend_allocate(out, size, type, flag);
    return sim_driver_result(result);
}

int rtFree(void *address)
{
    return sim_driver_result(halMemFree(address));
}

int rtMallocHost(void **out, uint64_t size, uint16_t module)
{
    uint64_t flag = HAL_KIND(HAL_KIND_HOST) | HAL_MODULE(module);
    return sim_driver_result(backend_allocate(out, (size + 31) / 32 * 32, RT_NORMAL_ONLY, flag));
}

int rtFreeHost(void *address)
{
    return sim_driver_result(halMemFree(address));
}

int rtHostRegisterV2(void *host, uint64_t size, uint32_t flag)
{
    uint32_t device;
    void *mapped;
    int error = sim_current_device(&device);
    if (error || !(flag & ACL_HOST_REG_MAPPED)) /* pinning alone does not reach the driver */
        return error;
    return sim_driver_result(halHostRegister(host, size, 0, device, &mapped));
}

int rtsHostUnregister(void *host)
{
    uint32_t device;
    int error = sim_current_device(&device);
    return error ? error : sim_driver_result(halHostUnregister(host, device));
}

int rtMemcpy(void *to, uint64_t room, const void *from, uint64_t size, int kind)
{
    if (size > room)
        return fail(ACL_ERROR_RT_PARAM_INVALID);
    memmove(to, from, size);
    return ACL_SUCCESS;
}

int rtMemcpyAsync(void *to, uint64_t room, const void *from, uint64_t size, int kind, void *stream)
{
    return rtMemcpy(to, room, from, size, kind);
}

int rtMemset(void *to, uint64_t room, uint32_t value, uint64_t size)
{
    if (size > room)
        return fail(ACL_ERROR_RT_PARAM_INVALID);
    memset(to, (int)value, size);
    return ACL_SUCCESS;
}
