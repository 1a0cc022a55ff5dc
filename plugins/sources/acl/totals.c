/* SPDX-License-Identifier: Apache-2.0 */
/* The size and the free bytes of each device. */
#include "probe.h"

#include <errno.h>
#include <time.h>

#define SAMPLE_PERIOD_MS 250

enum { MEMORY_DDR = 1, MEMORY_HBM = 2 }; /* the driver's numbers, one above those of ACL */

struct memory_info {
    uint64_t total;
    uint64_t free;
    uint64_t huge_total;
    uint64_t huge_free;
    uint64_t other_answers[124]; /* it is a union in the driver, which may clear all of it */
};

int aclrtGetMemInfo(int kind, size_t *available, size_t *total);
int halMemGetInfo(uint32_t device, unsigned type, struct memory_info *info);

/* The driver is preferred: ACL knows only the thread's device, and could note an error. */
static bool measure(ms_device device, unsigned type, struct memory_info *info)
{
    typeof(halMemGetInfo) *driver = ASCEND_OPTIONAL(halMemGetInfo, IN_DRIVER);
    if (driver)
        return driver(MS_DEVICE_NUMBER(device), type, info) == 0;
    typeof(aclrtGetMemInfo) *acl = ASCEND_OPTIONAL(aclrtGetMemInfo, IN_PUBLIC_ACL);
    if (!acl || device != ascend_current_device())
        return false;
    ascend_thread.depth++;
    bool measured = acl((int)type - 1, &info->free, &info->total) == 0;
    ascend_thread.depth--;
    return measured;
}

void sample_device(ms_device device)
{
    if (MS_DEVICE_TYPE(device) != MS_DEVICE_NPU || !ms_probe_wants())
        return;
    int saved_errno = errno;
    for (unsigned type = MEMORY_HBM; type >= MEMORY_DDR; type--) {
        struct memory_info info = {0};
        if (!measure(device, type, &info) || info.total + info.huge_total == 0)
            continue;
        ms_probe_emit(&(ms_probe_event){.kind = MS_DEVICE_MEMORY,
                                        .device = device,
                                        .size = info.total + info.huge_total,
                                        .value = info.free + info.huge_free});
        break;
    }
    errno = saved_errno;
}

void sample_device_if_due(ms_device device)
{
    static uint64_t due_ms[ASCEND_MAX_DEVICES];
    uint64_t *due = &due_ms[MS_DEVICE_NUMBER(device) % ASCEND_MAX_DEVICES];
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    uint64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (now_ms < __atomic_load_n(due, __ATOMIC_RELAXED))
        return;
    __atomic_store_n(due, now_ms + SAMPLE_PERIOD_MS, __ATOMIC_RELAXED);
    sample_device(device);
}

/* clang-format off */
ACL_HOOK(aclrtSetDevice, (int32_t user), (user), ,
         if (result == 0) sample_device_if_due(ascend_opened_device(user)))
ACL_HOOK(aclrtGetMemInfo, (int kind, size_t *available, size_t *total), (kind, available, total), ,
         if (result == 0) sample_device(ascend_current_device()))
/* clang-format on */
