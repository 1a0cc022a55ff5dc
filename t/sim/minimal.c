/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A CANN in one file, apart from the simulator: it has a name of its own, and answers no question
 * but those of the public ACL. It has one device, of 1 GiB, and one kernel.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CAPACITY (UINT64_C(1) << 30)

static int32_t current;
static int32_t (*on_record)(uint32_t aging, const void *record, uint32_t size);

int halMemAlloc(void **out, uint64_t size, uint64_t flag)
{
    (void)flag;
    return size <= CAPACITY && (*out = malloc(size)) ? 0 : 6;
}

int halMemFree(void *address)
{
    free(address);
    return 0;
}

int MsprofRegisterProfileCallback(int32_t type, void *callback, uint32_t size)
{
    if (type == 4 && size == sizeof callback)
        on_record = callback;
    return 0;
}

int profSetProfCommand(void *command, uint32_t size)
{
    return command && size == 5424 ? 0 : -1;
}

int aclrtSetDeviceImpl(int32_t device)
{
    current = device;
    return 0;
}

int aclrtMallocImpl(void **out, size_t size, int policy)
{
    (void)policy;
    return halMemAlloc(out, size, 0x2100000000904400 | current) ? 207001 : 0;
}

int aclrtGetMemInfoImpl(int kind, size_t *available, size_t *total)
{
    *total = kind == 1 ? CAPACITY : 0;
    *available = *total / 4;
    return 0;
}

int aclrtLaunchKernelImpl(void *function, uint32_t blocks, void *args, size_t size, void *stream)
{
    (void)function, (void)blocks, (void)args, (void)size;
    uint32_t record[16] = {0x5a5a | 5000 << 16, 802, [6] = current | *(int *)stream << 16};
    return on_record ? on_record(1, record, sizeof record) : 0;
}

int aclrtGetDevice(int32_t *device)
{
    *device = current;
    return 0;
}

int aclrtGetMemInfo(int kind, size_t *available, size_t *total)
{
    return aclrtGetMemInfoImpl(kind, available, total);
}

int aclrtGetFunctionName(void *function, uint32_t room, char *name)
{
    return snprintf(name, room, "%s", (char *)function) < (int)room ? 0 : 107000;
}

int aclrtStreamGetId(void *stream, int32_t *id)
{
    *id = *(int *)stream;
    return 0;
}

/* Returns whether every call gave what it should. */
int run(void)
{
    void *block, *refused;
    int stream = 7;
    return aclrtSetDeviceImpl(3) == 0 && aclrtMallocImpl(&block, 4096, 0) == 0 &&
           aclrtLaunchKernelImpl("add_custom", 1, NULL, 0, &stream) == 0 &&
           aclrtMallocImpl(&refused, 2 * CAPACITY, 0) == 207001 && halMemFree(block) == 0;
}
