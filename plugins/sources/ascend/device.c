/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the devices and streams of a program into the driver's numbers. */
#include "hook.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int aclrtGetDevice(int32_t *user);
int aclrtStreamGetId(void *stream, int32_t *id);
int rtGetDevice(int32_t *user);
int rtGetStreamId(void *stream, int32_t *id);
int rtsGetLogicDevIdByUserDevId(int32_t user, int32_t *logical);

static ms_device opened[ASCEND_MAX_DEVICES];

static ms_device known_device(uint32_t user)
{
    return user < ASCEND_MAX_DEVICES ? __atomic_load_n(&opened[user], __ATOMIC_RELAXED) : 0;
}

/* As both runtimes do, this keeps the items before the first bad one. */
static uint32_t listed_number(const char *variable, uint32_t user)
{
    const char *item = getenv(variable);
    for (uint32_t position = 0; item; position++) {
        size_t digits = strspn(item, "0123456789");
        if (digits == 0 || digits > 9 || (item[digits] && item[digits] != ','))
            break;
        if (position == user)
            return (uint32_t)strtoul(item, NULL, 10);
        item = item[digits] ? item + digits + 1 : NULL;
    }
    return user;
}

static ms_device listed_device(uint32_t user)
{
    return ASCEND_NPU(listed_number("ASCEND_RT_VISIBLE_DEVICES", user));
}

/* CUDA has read the variable by the time that a tensor lies on a device, and never does again. */
ms_device cuda_named_device(uint32_t user)
{
    static ms_device known[ASCEND_MAX_DEVICES];
    if (user >= ASCEND_MAX_DEVICES)
        return MS_DEVICE(MS_DEVICE_CUDA, user);
    ms_device device = __atomic_load_n(&known[user], __ATOMIC_RELAXED);
    if (!device) {
        device = MS_DEVICE(MS_DEVICE_CUDA, listed_number("CUDA_VISIBLE_DEVICES", user));
        __atomic_store_n(&known[user], device, __ATOMIC_RELAXED);
    }
    return device;
}

ms_device ascend_named_device(uint32_t user)
{
    ms_device device = known_device(user);
    return device ? device : listed_device(user);
}

/* The runtime is asked, as the program may have changed the variable since it was read. */
ms_device ascend_opened_device(uint32_t user)
{
    ms_device device = known_device(user);
    if (device)
        return device;
    int saved_errno = errno;
    int32_t logical;
    typeof(rtsGetLogicDevIdByUserDevId) *convert =
        ASCEND_REAL(rtsGetLogicDevIdByUserDevId, IN_RUNTIME);
    device = convert && convert((int32_t)user, &logical) == 0 ? ASCEND_NPU(logical)
                                                              : listed_device(user);
    if (user < ASCEND_MAX_DEVICES)
        __atomic_store_n(&opened[user], device, __ATOMIC_RELAXED);
    errno = saved_errno;
    return device;
}

ms_device ascend_current_device(void)
{
    int saved_errno = errno;
    int32_t user;
    typeof(rtGetDevice) *get = ASCEND_QUERY(rtGetDevice, aclrtGetDevice);
    bool found = get && get(&user) == 0;
    errno = saved_errno;
    return found ? ascend_opened_device(user) : 0;
}

uint32_t ascend_stream_number(void *stream)
{
    int saved_errno = errno;
    int32_t id = 0;
    typeof(rtGetStreamId) *get = ASCEND_QUERY(rtGetStreamId, aclrtStreamGetId);
    if (get)
        get(stream, &id);
    errno = saved_errno;
    return (uint32_t)id;
}
