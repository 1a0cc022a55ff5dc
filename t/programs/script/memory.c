/* SPDX-License-Identifier: Apache-2.0 */
/* Commands that take and release memory. */
#include "script.h"

#include <sim/hal.h>
#include <sim/rt.h>
#include <sim/torch_npu.h>

#include <stdlib.h>

static char ipc_key[65];

/* Sizes the variable NAME of `NAME SIZE`, and returns it. */
static struct value *sized(char **words)
{
    struct value *value = variable(words[0]);
    value->size = number(words[1], 0);
    return value;
}

static int policy(const char *word)
{
    static const int policies[] = {ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY,
                                   ACL_MEM_MALLOC_NORMAL_ONLY, ACL_MEM_MALLOC_HUGE1G_ONLY};
    return policies[choice(word, (const char *[]){"huge_first", "huge", "normal", "giant", NULL})];
}

static int device_malloc(char **words)
{
    struct value *block = sized(words);
    return aclrtMallocAlign32(&block->pointer, block->size, policy(words[2]));
}

static int padded_malloc(char **words)
{
    struct value *block = sized(words);
    return aclrtMalloc(&block->pointer, block->size, policy(words[2]));
}

static int module_malloc(char **words)
{
    struct value *block = sized(words);
    return rtMalloc(&block->pointer, block->size, 0, number(words[2], 0));
}

static int driver_malloc(char **words)
{
    struct value *block = sized(words);
    return halMemAlloc(&block->pointer, block->size, number(words[2], 0));
}

static int device_free(char **words)
{
    return aclrtFree(value_of(words[0]).pointer);
}

static int host_malloc(char **words)
{
    struct value *block = sized(words);
    return aclrtMallocHost(&block->pointer, block->size);
}

static int host_free(char **words)
{
    return aclrtFreeHost(value_of(words[0]).pointer);
}

static int heap_malloc(char **words)
{
    struct value *block = sized(words);
    return posix_memalign(&block->pointer, 4096, block->size);
}

static int host_register(char **words)
{
    struct value block = value_of(words[0]);
    bool pinned = choice(words[1], (const char *[]){"mapped", "pinned", NULL});
    return aclrtHostRegisterV2(block.pointer, block.size,
                               pinned ? ACL_HOST_REG_PINNED : ACL_HOST_REG_MAPPED);
}

static int host_unregister(char **words)
{
    return aclrtHostUnregister(value_of(words[0]).pointer);
}

static int reserve(char **words)
{
    struct value *range = sized(words);
    return aclrtReserveMemAddress(&range->pointer, range->size, 0, NULL, 1);
}

static int unreserve(char **words)
{
    return aclrtReleaseMemAddress(value_of(words[0]).pointer);
}

static int create(char **words)
{
    struct value *handle = sized(words);
    aclrtPhysicalMemProp where = {.memAttr = ACL_HBM_MEM_HUGE,
                                  .locationId = script_device,
                                  .locationType = ACL_MEM_LOCATION_TYPE_DEVICE};
    if (choice(words[2], (const char *[]){"device", "host", NULL}))
        where = (aclrtPhysicalMemProp){.memAttr = ACL_DDR_MEM_HUGE};
    return aclrtMallocPhysical(&handle->pointer, handle->size, &where, 0);
}

static int release(char **words)
{
    return aclrtFreePhysical(value_of(words[0]).pointer);
}

static int map(char **words)
{
    struct value handle = value_of(words[1]);
    return aclrtMapMem(value_of(words[0]).pointer, handle.size, 0, handle.pointer, 0);
}

static int unmap(char **words)
{
    return aclrtUnmapMem(value_of(words[0]).pointer);
}

static int retain(char **words)
{
    return aclrtMemRetainAllocationHandle(value_of(words[1]).pointer, &variable(words[0])->pointer);
}

static int import(char **words)
{
    uint64_t shareable;
    struct value *handle = variable(words[0]);
    *handle = value_of(words[1]);
    int error = aclrtMemExportToShareableHandle(handle->pointer, 0, 0, &shareable);
    return error ? error
                 : aclrtMemImportFromShareableHandle(shareable, script_device, &handle->pointer);
}

static int ipc_export(char **words)
{
    struct value block = value_of(words[0]);
    return aclrtIpcMemGetExportKey(block.pointer, block.size, ipc_key, sizeof(ipc_key), 0);
}

static int ipc_open(char **words)
{
    return aclrtIpcMemImportByKey(&variable(words[0])->pointer, ipc_key, 0);
}

static int ipc_close(char **words)
{
    return aclrtIpcMemClose(ipc_key);
}

static int async_malloc(char **words)
{
    struct value *block = sized(words);
    return aclrtMemPoolMallocAsync(&block->pointer, block->size, NULL, NULL);
}

static int async_free(char **words)
{
    return aclrtMemPoolFreeAsync(value_of(words[0]).pointer, NULL);
}

static int pool_malloc(char **words)
{
    struct value *block = sized(words);
    block->pointer = caching_malloc(block->size);
    return block->pointer ? 0 : ACL_ERROR_RT_MEMORY_ALLOCATION;
}

static int pool_free(char **words)
{
    caching_free(value_of(words[0]).pointer);
    return 0;
}

static int empty_cache(char **words)
{
    caching_empty();
    return 0;
}

static int take_workspace(char **words)
{
    struct value *block = sized(words);
    block->pointer = workspace_malloc(block->size, value_of(words[2]).pointer);
    return block->pointer ? 0 : ACL_ERROR_RT_MEMORY_ALLOCATION;
}

static int return_workspace(char **words)
{
    workspace_free();
    return 0;
}

const struct command memory_commands[] = {
    {"malloc", 2, device_malloc},
    {"free", 1, device_free},
    {"pool_malloc", 2, pool_malloc},
    {"pool_free", 1, pool_free},
    {"empty_cache", 0, empty_cache},
    {"workspace", 2, take_workspace},
    {"workspace_free", 0, return_workspace},
    {"padded_malloc", 2, padded_malloc},
    {"rt_malloc", 3, module_malloc},
    {"hal_malloc", 3, driver_malloc},
    {"host_malloc", 2, host_malloc},
    {"host_free", 1, host_free},
    {"heap_malloc", 2, heap_malloc},
    {"register", 1, host_register},
    {"unregister", 1, host_unregister},
    {"reserve", 2, reserve},
    {"unreserve", 1, unreserve},
    {"create", 2, create},
    {"release", 1, release},
    {"map", 2, map},
    {"unmap", 1, unmap},
    {"retain", 2, retain},
    {"import", 2, import},
    {"ipc_export", 1, ipc_export},
    {"ipc_open", 1, ipc_open},
    {"ipc_close", 0, ipc_close},
    {"async_malloc", 2, async_malloc},
    {"async_free", 1, async_free},
    {NULL},
};
