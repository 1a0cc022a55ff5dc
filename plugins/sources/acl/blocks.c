/* SPDX-License-Identifier: Apache-2.0 */
/* Device and pinned blocks are seen at the driver, which every layer of CANN has to call. */
#include "probe.h"

#include <string.h>

/* The flag of halMemAlloc(). */
#define FLAG_DEVICE(flag) ((flag)&0x3ff)
#define FLAG_KIND(flag) ((flag) >> 10 & 15)
#define FLAG_HUGE (UINT64_C(1) << 17)
#define FLAG_GIANT (UINT64_C(1) << 31)
#define FLAG_MODULE(flag) ((flag) >> 56)

enum { KIND_HOST = 2, KIND_HOST_AGENT = 4, KIND_RESERVE = 5, KIND_HOST_UVA = 6, KIND_UVM = 7 };

ms_probe_pool device_pool = {.name = POOL_DEVICE, .family = POOL_FAMILY};
ms_probe_pool host_pool = {.name = POOL_HOST, .family = POOL_FAMILY};

static ms_device latest = ASCEND_NPU(0);

ms_device latest_device(void)
{
    return __atomic_load_n(&latest, __ATOMIC_RELAXED);
}

static ms_device device_of(uint64_t flag)
{
    switch (FLAG_KIND(flag)) {
    case KIND_HOST:
    case KIND_HOST_AGENT:
    case KIND_HOST_UVA:
        return MS_CPU;
    case KIND_UVM:
        return latest_device();
    default:
        if (latest_device() != ASCEND_NPU(FLAG_DEVICE(flag)))
            __atomic_store_n(&latest, ASCEND_NPU(FLAG_DEVICE(flag)), __ATOMIC_RELAXED);
        return ASCEND_NPU(FLAG_DEVICE(flag));
    }
}

static __attribute__((noinline)) ms_key name_labels(uint32_t module, enum page_type page_type)
{
    char text[96];
    char *end = stpcpy(stpcpy(text, "module="), module_name(module));
    end = stpcpy(stpcpy(end, "\npage_type="), page_type_name(page_type));
    end = stpcpy(end, "\nalloc_type=alloc");
    return ms_probe_name(text, end - text);
}

static ms_key labels_of(uint64_t flag)
{
    static ms_key keys[256][PAGE_TYPE_COUNT];
    enum page_type page_type = flag & FLAG_GIANT  ? PAGE_GIANT
                               : flag & FLAG_HUGE ? PAGE_HUGE
                                                  : PAGE_NORMAL;
    ms_key *kept = &keys[FLAG_MODULE(flag)][page_type];
    ms_key key = __atomic_load_n(kept, __ATOMIC_ACQUIRE);
    if (!key)
        __atomic_store_n(kept, key = name_labels(FLAG_MODULE(flag), page_type), __ATOMIC_RELEASE);
    return key;
}

ASCEND_EXPORT(halMemAlloc, (void **out, uint64_t size, uint64_t flag))
{
    typeof(halMemAlloc) *real = ASCEND_REAL(halMemAlloc, IN_DRIVER);
    if (!real)
        return HAL_NOT_SUPPORTED;
    int result = real(out, size, flag);
    ms_device device = device_of(flag);
    note_answer(result, device, FLAG_MODULE(flag), size);
    if (result == 0) /* A reservation holds no memory, but its free should still find it. */
        ms_probe_alloc(device == MS_CPU ? &host_pool : &device_pool, device, (uintptr_t)*out,
                       FLAG_KIND(flag) == KIND_RESERVE ? 0 : size, labels_of(flag));
    return result;
}

ASCEND_EXPORT(halMemFree, (void *address))
{
    typeof(halMemFree) *real = ASCEND_REAL(halMemFree, IN_DRIVER);
    if (!real)
        return HAL_NOT_SUPPORTED;
    if (!address)
        return real(address);
    ms_probe_free_begin(&device_pool, (uintptr_t)address, 0);
    int result = real(address);
    ms_probe_free_end((uintptr_t)address, result == 0);
    return result;
}

/* ---- A reset, which takes back all of the device's memory with no halMemFree() ---- */

enum { CLOSE_HOST_AND_DEVICE = 0 }; /* the other ways of closing keep the memory for a restore */

int drvDeviceClose(uint32_t device);
int drvMemDeviceClose(uint32_t device);

/* What the runtime would have done, had this hook not made the driver look newer than it is. */
static int close_older_driver(uint32_t device)
{
    typeof(drvDeviceClose) *close_tasks = ASCEND_REAL(drvDeviceClose, IN_DRIVER);
    typeof(drvMemDeviceClose) *close_memory = ASCEND_REAL(drvMemDeviceClose, IN_DRIVER);
    if (!close_tasks || !close_memory)
        return HAL_NOT_SUPPORTED;
    return close_tasks(device) ?: close_memory(device);
}

ASCEND_EXPORT(halDeviceClose, (uint32_t device, const uint32_t *how))
{
    typeof(halDeviceClose) *real = ASCEND_REAL(halDeviceClose, IN_DRIVER);
    bool releases = !how || *how == CLOSE_HOST_AND_DEVICE;
    int result = real       ? real(device, how)
                 : releases ? close_older_driver(device)
                            : HAL_NOT_SUPPORTED;
    if (result == 0 && releases)
        send_message((struct acl_message){ACL_RESET, ASCEND_NPU(device)}, false);
    return result;
}
