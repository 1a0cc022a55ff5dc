/* SPDX-License-Identifier: Apache-2.0 */
/* The thread's device and last error, and the numbering of ASCEND_RT_VISIBLE_DEVICES. */
#include "runtime.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>

#define RUNTIME_BYTES "ASCEND_SIM_RUNTIME_BYTES"
#define OBJECT_BYTES 65536

static bool has_own_memory[SIM_MAX_DEVICES];
static uint32_t visible[SIM_MAX_DEVICES];
static uint32_t visible_count;
static pthread_once_t visible_once = PTHREAD_ONCE_INIT;
static __thread int32_t current = -1;
static __thread int last_error;

int fail(int error)
{
    return last_error = error;
}

int rtPeekAtLastError(int level)
{
    return last_error;
}

int sim_driver_result(int result)
{
    switch (result) {
    case HAL_OK:
        return ACL_SUCCESS;
    case HAL_OUT_OF_MEMORY:
        return fail(ACL_ERROR_RT_MEMORY_ALLOCATION);
    case HAL_NOT_SUPPORTED:
        return fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    default:
        return fail(ACL_ERROR_RT_PARAM_INVALID);
    }
}

static void list_visible_devices(void)
{
    uint32_t count;
    drvGetDevNum(&count);
    char *list = getenv("ASCEND_RT_VISIBLE_DEVICES");
    for (; !list && visible_count < count; visible_count++)
        visible[visible_count] = visible_count;
    while (list && isdigit((unsigned char)*list)) {
        unsigned long device = strtoul(list, &list, 10);
        if (device >= count || (*list && *list++ != ','))
            return;
        if (visible_count && device <= visible[visible_count - 1]) {
            visible_count = 0;
            return;
        }
        visible[visible_count++] = device;
    }
}

int sim_logical_device(int32_t user, uint32_t *logical)
{
    pthread_once(&visible_once, list_visible_devices);
    if ((uint32_t)user >= visible_count)
        return fail(ACL_ERROR_RT_INVALID_DEVICEID);
    *logical = visible[user];
    return ACL_SUCCESS;
}

int rtsGetLogicDevIdByUserDevId(int32_t user, int32_t *logical)
{
    return sim_logical_device(user, (uint32_t *)logical);
}

int sim_current_device(uint32_t *logical)
{
    if (current < 0)
        return fail(ACL_ERROR_RT_CONTEXT_NULL);
    *logical = visible[current];
    return ACL_SUCCESS;
}

static bool take_memory(uint32_t device, uint64_t size)
{
    void *address;
    uint64_t flag = device | HAL_KIND(HAL_KIND_DEVICE) | HAL_HBM | HAL_MODULE(HAL_MODULE_RUNTIME);
    return backend_allocate(&address, size, 0, flag) == HAL_OK;
}

bool take_object_memory(void)
{
    return !getenv(RUNTIME_BYTES) || current < 0 || take_memory(visible[current], OBJECT_BYTES);
}

static int take_own_memory(uint32_t device)
{
    uint64_t bytes = sim_setting(RUNTIME_BYTES, 0);
    if (!bytes || has_own_memory[device])
        return ACL_SUCCESS;
    has_own_memory[device] = take_memory(device, bytes);
    return has_own_memory[device] ? ACL_SUCCESS : fail(ACL_ERROR_RT_DEV_SETUP_ERROR);
}

int rtSetDevice(int32_t device)
{
    uint32_t logical;
    int error = sim_logical_device(device, &logical);
    if (!error)
        error = take_own_memory(logical);
    if (error)
        return error;
    current = device;
    return MsprofNotifySetDevice(0, logical, true);
}

int rtDeviceReset(int32_t device)
{
    if (current == device)
        current = -1;
    uint32_t logical;
    int error = sim_logical_device(device, &logical);
    if (error)
        return error;
    MsprofNotifySetDevice(0, logical, false);
    has_own_memory[logical] = false;
    return sim_driver_result(halDeviceClose(logical, &(uint32_t[4]){0}));
}

int rtCtxCreateEx(void **out, uint32_t flags, int32_t device)
{
    int error = rtSetDevice(device);
    if (error)
        return error;
    *out = &has_own_memory[visible[device]];
    return take_object_memory() ? ACL_SUCCESS : fail(ACL_ERROR_RT_DEV_SETUP_ERROR);
}

int rtGetDevice(int32_t *device)
{
    if (current < 0)
        return ACL_ERROR_RT_CONTEXT_NULL; /* not recorded as an error */
    *device = current;
    return ACL_SUCCESS;
}
