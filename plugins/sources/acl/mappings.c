/* SPDX-License-Identifier: Apache-2.0 */
/* The driver calls that count references. The collector's half, acl.c, keeps the counts. */
#include "probe.h"

#include <errno.h>

#define SIDE_DEVICE 1

struct properties {
    uint32_t side;
    uint32_t device; /* a NUMA node, on the host */
    uint32_t module;
    uint32_t page_type;
};

int halMemGetAddressRange(uint64_t address, uint64_t *base, size_t *size);

THREAD_LOCAL struct unmapped unmapped;

static uint64_t next_sequence(void)
{
    static uint64_t count;
    return __atomic_add_fetch(&count, 1, __ATOMIC_SEQ_CST);
}

static void acquired(struct acl_message message)
{
    message.sequence = next_sequence();
    if (!unmapped.bytes)
        unmapped.first_sequence = message.sequence;
    unmapped.bytes = message.change == ACL_CREATE ? unmapped.bytes + message.size : 0;
    send_message(message, true);
}

static void released(struct acl_message message)
{
    unmapped.bytes = 0;
    send_message(message, false);
}

/* The runtime takes a hook for proof that the driver has the call, so a missing one says so. */
#define ACQUIRE_HOOK(name, parameters, arguments, ...)                                             \
    ASCEND_EXPORT(name, parameters)                                                                \
    {                                                                                              \
        typeof(name) *real = ASCEND_REAL(name, IN_DRIVER);                                         \
        int result = real ? real arguments : HAL_NOT_SUPPORTED;                                    \
        if (result == 0)                                                                           \
            acquired((struct acl_message){__VA_ARGS__});                                           \
        return result;                                                                             \
    }

#define RELEASE_HOOK(name, kind, field)                                                            \
    ASCEND_EXPORT(name, (uint64_t field))                                                          \
    {                                                                                              \
        typeof(name) *real = ASCEND_REAL(name, IN_DRIVER);                                         \
        uint64_t sequence = next_sequence();                                                       \
        int result = real ? real(field) : HAL_NOT_SUPPORTED;                                       \
        if (result == 0)                                                                           \
            released((struct acl_message){kind, .field = (field), .sequence = sequence});          \
        return result;                                                                             \
    }

/* ---- Virtual memory ---- */

static ms_device device_of(const struct properties *properties)
{
    return properties->side == SIDE_DEVICE ? ASCEND_NPU(properties->device) : MS_CPU;
}

ASCEND_EXPORT(halMemCreate,
              (uint64_t * out, size_t size, const struct properties *properties, uint64_t flag))
{
    typeof(halMemCreate) *real = ASCEND_REAL(halMemCreate, IN_DRIVER);
    int result = real ? real(out, size, properties, flag) : HAL_NOT_SUPPORTED;
    if (result == 0)
        acquired((struct acl_message){ACL_CREATE, device_of(properties), properties->module,
                                      properties->page_type, .handle = *out, .size = size});
    if (result == 0 || result == HAL_OUT_OF_MEMORY)
        note_answer(result, device_of(properties), properties->module, size);
    return result;
}

#define MAP_HOOK(name)                                                                             \
    ACQUIRE_HOOK(name,                                                                             \
                 (uint64_t address, size_t size, size_t offset, uint64_t handle, uint64_t flag),   \
                 (address, size, offset, handle, flag), ACL_MAP, .handle = handle,                 \
                 .address = address, .size = size)

/* clang-format off */
MAP_HOOK(halMemMap)
MAP_HOOK(halMemMapNoAccess)
ACQUIRE_HOOK(halMemRetainAllocationHandle, (uint64_t *out, void *address), (out, address),
             ACL_RETAIN, .handle = *out)
ACQUIRE_HOOK(halMemImportFromShareableHandle, (uint64_t shared, uint32_t device, uint64_t *out),
             (shared, device, out), ACL_IMPORT, ASCEND_NPU(device), .handle = *out)
ACQUIRE_HOOK(halMemImportFromShareableHandleV2,
             (int type, void *shared, uint32_t device, uint64_t *out), (type, shared, device, out),
             ACL_IMPORT, ASCEND_NPU(device), .handle = *out)
RELEASE_HOOK(halMemRelease, ACL_RELEASE, handle)
RELEASE_HOOK(halMemUnmap, ACL_UNMAP, address)
RELEASE_HOOK(halShmemCloseHandle, ACL_CLOSE, address)
/* clang-format on */

/* ---- Blocks of another process ---- */

static int opened(int result, ms_device device, const uint64_t *address)
{
    if (result != 0)
        return result;
    int saved_errno = errno;
    uint64_t base;
    size_t size;
    typeof(halMemGetAddressRange) *measure = ASCEND_OPTIONAL(halMemGetAddressRange, IN_DRIVER);
    bool measured = measure && measure(*address, &base, &size) == 0 && *address - base < size;
    acquired((struct acl_message){ACL_OPEN, device, .address = *address,
                                  .size = measured ? base + size - *address : 0});
    errno = saved_errno;
    return result;
}

ASCEND_EXPORT(halShmemOpenHandle, (const char *name, uint64_t *out))
{
    typeof(halShmemOpenHandle) *real = ASCEND_REAL(halShmemOpenHandle, IN_DRIVER);
    return real ? opened(real(name, out), latest_device(), out) : HAL_NOT_SUPPORTED;
}

/* Where the driver lacks one of these two, the runtime would have used the one before it. */
ASCEND_EXPORT(halShmemOpenHandleByDevId, (uint32_t device, const char *name, uint64_t *out))
{
    typeof(halShmemOpenHandleByDevId) *real = ASCEND_REAL(halShmemOpenHandleByDevId, IN_DRIVER);
    return real ? opened(real(device, name, out), ASCEND_NPU(device), out)
                : halShmemOpenHandle(name, out);
}

ASCEND_EXPORT(halShmemOpenHandleV2,
              (uint32_t device, const char *name, uint64_t *out, uint64_t flag))
{
    typeof(halShmemOpenHandleV2) *real = ASCEND_REAL(halShmemOpenHandleV2, IN_DRIVER);
    return real ? opened(real(device, name, out, flag), ASCEND_NPU(device), out)
                : halShmemOpenHandleByDevId(device, name, out);
}

/* ---- Host ranges. Pinning alone may not reach the driver, so all layers are hooked. ---- */

static void registered(int result, const void *host, uint64_t size)
{
    if (result == 0)
        acquired(
            (struct acl_message){ACL_REGISTER, MS_CPU, .address = (uintptr_t)host, .size = size});
}

static void unregistered(int result, const void *host)
{
    if (result == 0)
        released((struct acl_message){ACL_UNREGISTER, .address = (uintptr_t)host});
}

#define HAL_HOOK(name, parameters, arguments, before, after)                                       \
    ASCEND_WRAP(name, parameters, arguments, before, after, HAL_NOT_SUPPORTED, IN_DRIVER)
#define REGISTER(hook, name, parameters, arguments)                                                \
    hook(name, parameters, arguments, , registered(result, host, size))
#define UNREGISTER(hook, name, parameters, arguments)                                              \
    hook(name, parameters, arguments, , unregistered(result, host))

/* clang-format off */
REGISTER(ACL_HOOK, aclrtHostRegister, (void *host, uint64_t size, int type, void **out),
         (host, size, type, out))
REGISTER(ACL_HOOK, aclrtHostRegisterV2, (void *host, uint64_t size, uint32_t flag),
         (host, size, flag))
REGISTER(RT_HOOK, rtsHostRegister, (void *host, uint64_t size, int type, void **out),
         (host, size, type, out))
REGISTER(RT_HOOK, rtHostRegisterV2, (void *host, uint64_t size, uint32_t flag), (host, size, flag))
REGISTER(HAL_HOOK, halHostRegister,
         (void *host, uint64_t size, uint32_t flag, uint32_t device, void **out),
         (host, size, flag, device, out))
UNREGISTER(ACL_HOOK, aclrtHostUnregister, (void *host), (host))
UNREGISTER(RT_HOOK, rtsHostUnregister, (void *host), (host))
UNREGISTER(HAL_HOOK, halHostUnregister, (void *host, uint32_t device), (host, device))
UNREGISTER(HAL_HOOK, halHostUnregisterEx, (void *host, uint32_t device, uint32_t flag),
           (host, device, flag))
/* clang-format on */
