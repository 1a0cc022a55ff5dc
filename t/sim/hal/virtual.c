/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Physical blocks, address ranges and what is shared with other processes. Only sizes are
 * counted: two mappings of one block do not show the same bytes.
 */
#include "memory.h"

#include <stdio.h>
#include <stdlib.h>

#define SLOTS 4096

struct hal_physical {
    uint64_t size;
    uint32_t device;
    uint32_t references; /* handles and mappings; 0 in an unused slot */
};

struct range {
    void *address; /* NULL in an unused slot */
    size_t size;
    struct hal_physical *physical;
};

static struct hal_physical physicals[SLOTS];
static struct range reservations[SLOTS], mappings[SLOTS], opened[SLOTS];

static struct range *range_at(struct range *ranges, const void *address)
{
    for (size_t i = 0; i < SLOTS; i++)
        if (ranges[i].address == address)
            return &ranges[i];
    return NULL;
}

static int add_range(struct range *ranges, void **address, size_t size)
{
    hal_lock();
    struct range *range = range_at(ranges, NULL);
    if (!range || !(*address = pages_take(size)))
        return hal_unlock(HAL_OUT_OF_MEMORY);
    *range = (struct range){*address, size};
    return hal_unlock(HAL_OK);
}

static int drop_range(struct range *ranges, void *address)
{
    hal_lock();
    struct range *range = address ? range_at(ranges, address) : NULL;
    if (!range)
        return hal_unlock(HAL_INVALID);
    pages_return(address, range->size);
    range->address = NULL;
    return hal_unlock(HAL_OK);
}

static int add_physical(struct hal_physical **handle, uint64_t size, uint32_t device)
{
    hal_lock();
    struct hal_physical *slot = physicals;
    while (slot < physicals + SLOTS && slot->references)
        slot++;
    int result = slot < physicals + SLOTS ? capacity_charge(device, size, false) : HAL_INVALID;
    if (result == HAL_OK) {
        *slot = (struct hal_physical){size, device, 1};
        *handle = slot;
    }
    return hal_unlock(result);
}

static int drop_reference(struct hal_physical *physical)
{
    if (!physical || !physical->references)
        return HAL_INVALID;
    if (--physical->references == 0)
        capacity_refund(physical->device, physical->size, false);
    return HAL_OK;
}

bool is_reserved(const void *address)
{
    for (size_t i = 0; i < SLOTS; i++)
        if ((uintptr_t)address - (uintptr_t)reservations[i].address < reservations[i].size)
            return reservations[i].address;
    return false;
}

void physicals_close(uint32_t device)
{
    for (size_t i = 0; i < SLOTS; i++)
        if (mappings[i].address && mappings[i].physical->device == device)
            mappings[i].address = NULL;
    for (size_t i = 0; i < SLOTS; i++)
        while (physicals[i].references && physicals[i].device == device)
            drop_reference(&physicals[i]);
}

int halMemAddressReserve(void **address, size_t size, size_t alignment, void *hint, uint64_t flag)
{
    return add_range(reservations, address, size);
}

int halMemAddressFree(void *address)
{
    return drop_range(reservations, address);
}

int halMemCreate(struct hal_physical **handle, size_t size, const struct hal_properties *properties,
                 uint64_t flag)
{
    bool on_device = properties->side == HAL_SIDE_DEVICE;
    return add_physical(handle, size, on_device ? properties->device : ON_HOST);
}

int halMemRelease(struct hal_physical *handle)
{
    hal_lock();
    return hal_unlock(drop_reference(handle));
}

int halMemMap(void *address, size_t size, size_t offset, struct hal_physical *handle, uint64_t flag)
{
    hal_lock();
    struct range *mapping = range_at(mappings, NULL);
    if (!mapping || range_at(mappings, address) || !handle->references ||
        offset + size > handle->size)
        return hal_unlock(HAL_INVALID);
    *mapping = (struct range){address, size, handle};
    handle->references++;
    return hal_unlock(HAL_OK);
}

int halMemUnmap(void *address)
{
    hal_lock();
    struct range *mapping = address ? range_at(mappings, address) : NULL;
    if (!mapping)
        return hal_unlock(HAL_INVALID);
    mapping->address = NULL;
    return hal_unlock(drop_reference(mapping->physical));
}

int halMemRetainAllocationHandle(struct hal_physical **handle, void *address)
{
    hal_lock();
    struct range *mapping = address ? range_at(mappings, address) : NULL;
    if (!mapping)
        return hal_unlock(HAL_INVALID);
    *handle = mapping->physical;
    (*handle)->references++;
    return hal_unlock(HAL_OK);
}

/* What is shared is named by its size, which is all that another process needs. */
int halMemExportToShareableHandle(struct hal_physical *handle, int type, uint64_t flags,
                                  uint64_t *shareable)
{
    *shareable = handle->size;
    return HAL_OK;
}

int halMemImportFromShareableHandle(uint64_t shareable, uint32_t device,
                                    struct hal_physical **handle)
{
    return add_physical(handle, shareable, ON_HOST);
}

int halShmemCreateHandle(void *address, size_t size, char *name, uint32_t name_size)
{
    snprintf(name, name_size, "%zu", size);
    return HAL_OK;
}

int halShmemOpenHandleByDevId(uint32_t device, const char *name, void **address)
{
    return add_range(opened, address, strtoull(name, NULL, 10));
}

int halShmemCloseHandle(void *address)
{
    return drop_range(opened, address);
}

int halMemGetAddressRange(void *address, void **base, size_t *size)
{
    hal_lock();
    struct range *range = address ? range_at(opened, address) : NULL;
    if (!range)
        return hal_unlock(HAL_INVALID);
    *base = range->address;
    *size = range->size;
    return hal_unlock(HAL_OK);
}

int halHostRegister(void *host, uint64_t size, uint32_t flag, uint32_t device, void **address)
{
    *address = host;
    return HAL_OK;
}

int halHostUnregister(void *host, uint32_t device)
{
    return HAL_OK;
}
