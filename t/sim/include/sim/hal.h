/* SPDX-License-Identifier: Apache-2.0 */
/* The simulated driver, libascend_hal.so. Device numbers here are logical ones. */
#ifndef SIM_HAL_H
#define SIM_HAL_H

#include <stddef.h>
#include <stdint.h>

#define SIM_MAX_DEVICES 64

enum { HAL_OK = 0, HAL_INVALID = 3, HAL_OUT_OF_MEMORY = 6, HAL_NOT_SUPPORTED = 0xfffe };

/* The flag of halMemAlloc(); the device is in its lowest ten bits. */
#define HAL_KIND(kind) ((uint64_t)(kind) << 10)
#define HAL_HBM (UINT64_C(1) << 14)
#define HAL_HUGE (UINT64_C(1) << 17)
#define HAL_ALIGN_512 (UINT64_C(9) << 20)
#define HAL_GIANT (UINT64_C(1) << 31)
#define HAL_MODULE(module) ((uint64_t)(module) << 56)

enum { HAL_KIND_DEVICE = 1, HAL_KIND_HOST = 2, HAL_KIND_HOST_UVA = 6, HAL_KIND_UVM = 7 };
enum { HAL_MODULE_RUNTIME = 7, HAL_MODULE_APP = 33 };
enum { HAL_SIDE_HOST = 0, HAL_SIDE_DEVICE = 1, HAL_SIDE_HOST_NUMA = 2 };
enum { HAL_INFO_HBM = 2 };

struct hal_physical;

struct hal_properties {
    uint32_t side;
    uint32_t device;
    uint32_t module;
    uint32_t page_type;
    uint32_t memory_type;
    uint64_t reserved;
};

struct hal_memory_info {
    unsigned long total;
    unsigned long free;
    unsigned long huge_total;
    unsigned long huge_free;
};

#pragma GCC visibility push(default)

/* The simulator's own: the number in a variable of the environment, such as 512, 4K or 2G. */
uint64_t sim_setting(const char *name, uint64_t otherwise);

int drvGetDevNum(uint32_t *count);
/* Takes back all that the process holds on the device, with no call of halMemFree(). */
int halDeviceClose(uint32_t device, const void *how);
int halMemGetInfo(uint32_t device, unsigned type, struct hal_memory_info *info);

/* Only the first word of the answer is filled in: the kind of memory. */
int drvMemGetAttribute(const void *address, uint32_t *type);
int halMemAlloc(void **address, uint64_t size, uint64_t flag);
int halMemFree(void *address);
/* In no header of the vendor's, but msMemScope forwards to them. */
int halMemAllocInner(void **address, uint64_t size, uint64_t flag);
int halMemFreeInner(void *address);

int halMemAddressReserve(void **address, size_t size, size_t alignment, void *hint, uint64_t flag);
int halMemAddressFree(void *address);
int halMemCreate(struct hal_physical **handle, size_t size, const struct hal_properties *properties,
                 uint64_t flag);
int halMemRelease(struct hal_physical *handle);
int halMemMap(void *address, size_t size, size_t offset, struct hal_physical *handle,
              uint64_t flag);
int halMemUnmap(void *address);
int halMemRetainAllocationHandle(struct hal_physical **handle, void *address);
int halMemExportToShareableHandle(struct hal_physical *handle, int type, uint64_t flags,
                                  uint64_t *shareable);
int halMemImportFromShareableHandle(uint64_t shareable, uint32_t device,
                                    struct hal_physical **handle);

/* As on an older driver, halShmemOpenHandleV2() is missing. */
int halShmemCreateHandle(void *address, size_t size, char *name, uint32_t name_size);
int halShmemOpenHandleByDevId(uint32_t device, const char *name, void **address);
int halShmemCloseHandle(void *address);
int halMemGetAddressRange(void *address, void **base, size_t *size);

int halHostRegister(void *host, uint64_t size, uint32_t flag, uint32_t device, void **address);
int halHostUnregister(void *host, uint32_t device);

#pragma GCC visibility pop

#endif
