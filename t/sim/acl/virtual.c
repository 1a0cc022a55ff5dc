/* SPDX-License-Identifier: Apache-2.0 */
/* The Impl layer: virtual memory, and memory shared between processes. */
#include <sim/hal.h>
#include <sim/rt.h>

/* The vendor's runtime tests the address of this newer call, and so does this one. */
__attribute__((weak, visibility("default"))) int
halShmemOpenHandleV2(uint32_t device, const char *name, void **address, uint64_t flag);

static void *imported_by_key; /* one at a time */

int aclrtReserveMemAddressImpl(void **out, size_t size, size_t align, void *hint, uint64_t flags)
{
    return sim_driver_result(halMemAddressReserve(out, size, align, hint, flags));
}

int aclrtReleaseMemAddressImpl(void *address)
{
    return sim_driver_result(halMemAddressFree(address));
}

int aclrtMallocPhysicalImpl(void **out, size_t size, const aclrtPhysicalMemProp *prop,
                            uint64_t flags)
{
    struct hal_properties properties = {.module = HAL_MODULE_APP, .page_type = 1};
    if (prop->locationType == ACL_MEM_LOCATION_TYPE_DEVICE) {
        properties.side = HAL_SIDE_DEVICE;
        int error = sim_logical_device((int32_t)prop->locationId, &properties.device);
        if (error)
            return error;
    }
    return sim_driver_result(halMemCreate((struct hal_physical **)out, size, &properties, flags));
}

int aclrtFreePhysicalImpl(void *handle)
{
    return sim_driver_result(halMemRelease(handle));
}

int aclrtMapMemImpl(void *address, size_t size, size_t offset, void *handle, uint64_t flags)
{
    return sim_driver_result(halMemMap(address, size, offset, handle, flags));
}

int aclrtUnmapMemImpl(void *address)
{
    return sim_driver_result(halMemUnmap(address));
}

int aclrtMemRetainAllocationHandleImpl(void *address, void **out)
{
    return sim_driver_result(halMemRetainAllocationHandle((struct hal_physical **)out, address));
}

int aclrtMemExportToShareableHandleImpl(void *handle, int type, uint64_t flags, uint64_t *out)
{
    return sim_driver_result(halMemExportToShareableHandle(handle, type, flags, out));
}

int aclrtMemImportFromShareableHandleImpl(uint64_t shareable, int32_t device, void **out)
{
    uint32_t logical;
    int error = sim_logical_device(device, &logical);
    if (error)
        return error;
    return sim_driver_result(
        halMemImportFromShareableHandle(shareable, logical, (struct hal_physical **)out));
}

int aclrtIpcMemGetExportKeyImpl(void *address, size_t size, char *key, size_t room, uint64_t flags)
{
    return sim_driver_result(halShmemCreateHandle(address, size, key, room));
}

int aclrtIpcMemImportByKeyImpl(void **out, const char *key, uint64_t flags)
{
    uint32_t device;
    int error = sim_current_device(&device);
    if (error)
        return error;
    int result = halShmemOpenHandleV2 ? halShmemOpenHandleV2(device, key, out, flags)
                                      : halShmemOpenHandleByDevId(device, key, out);
    if (result == HAL_OK)
        imported_by_key = *out;
    return sim_driver_result(result);
}

int aclrtIpcMemCloseImpl(const char *key)
{
    return sim_driver_result(halShmemCloseHandle(imported_by_key));
}
