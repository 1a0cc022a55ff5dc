/* SPDX-License-Identifier: Apache-2.0 */
/* How many devices there are, and how full each is. t/sim/README.md lists the variables. */
#include "memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t device_count, capacity, huge_capacity;
static uint64_t used[SIM_MAX_DEVICES], huge_used[SIM_MAX_DEVICES];

void hal_lock(void)
{
    pthread_mutex_lock(&lock);
}

int hal_unlock(int result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

static void unlock_after_fork(void)
{
    hal_unlock(HAL_OK);
}

uint64_t sim_setting(const char *name, uint64_t otherwise)
{
    static const char units[] = "KMG";
    const char *text = getenv(name);
    if (!text)
        return otherwise;
    char *unit;
    uint64_t value = strtoull(text, &unit, 10);
    const char *power = *unit ? strchr(units, *unit) : NULL;
    return power ? value << 10 * (power - units + 1) : value;
}

__attribute__((constructor)) static void power_on(void)
{
    device_count = sim_setting("ASCEND_SIM_DEVICES", 8);
    if (device_count > SIM_MAX_DEVICES)
        device_count = SIM_MAX_DEVICES;
    capacity = sim_setting("ASCEND_SIM_CAPACITY", UINT64_C(32) << 30);
    huge_capacity = sim_setting("ASCEND_SIM_HUGE_CAPACITY", capacity);
    pthread_atfork(hal_lock, unlock_after_fork, unlock_after_fork);
}

void *pages_take(size_t size)
{
    long pages = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == -1 ? NULL : (void *)pages;
}

void pages_return(void *pages, size_t size)
{
    syscall(SYS_munmap, pages, size);
}

int capacity_charge(uint32_t device, uint64_t size, bool huge)
{
    if (device == ON_HOST)
        return HAL_OK;
    if (device >= device_count)
        return HAL_INVALID;
    if (size > capacity - used[device] || (huge && size > huge_capacity - huge_used[device]))
        return HAL_OUT_OF_MEMORY;
    used[device] += size;
    huge_used[device] += huge ? size : 0;
    return HAL_OK;
}

void capacity_refund(uint32_t device, uint64_t size, bool huge)
{
    if (device == ON_HOST)
        return;
    used[device] -= size;
    huge_used[device] -= huge ? size : 0;
}

int drvGetDevNum(uint32_t *count)
{
    *count = device_count;
    return HAL_OK;
}

int halMemGetInfo(uint32_t device, unsigned type, struct hal_memory_info *info)
{
    if (device >= device_count)
        return HAL_INVALID;
    *info = (struct hal_memory_info){0};
    hal_lock();
    if (type == HAL_INFO_HBM) {
        info->huge_total = huge_used[device];
        info->total = capacity - huge_used[device];
        info->free = capacity - used[device];
    }
    return hal_unlock(HAL_OK);
}
