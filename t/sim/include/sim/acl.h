/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The part of ACL that the simulator has. It follows the vendor's ABI, so a program built with
 * this header also runs on a real CANN. Device numbers here are the user's.
 */
#ifndef SIM_ACL_H
#define SIM_ACL_H

#include <stddef.h>
#include <stdint.h>

enum {
    ACL_SUCCESS = 0,
    ACL_ERROR_INVALID_PARAM = 100000,
    ACL_ERROR_REPEAT_INITIALIZE = 100002,
    ACL_ERROR_RT_PARAM_INVALID = 107000,
    ACL_ERROR_RT_INVALID_DEVICEID = 107001,
    ACL_ERROR_RT_CONTEXT_NULL = 107002,
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
    ACL_ERROR_RT_DEV_SETUP_ERROR = 507033,
};

enum {
    ACL_MEM_MALLOC_HUGE_FIRST = 0,
    ACL_MEM_MALLOC_HUGE_ONLY = 1,
    ACL_MEM_MALLOC_NORMAL_ONLY = 2,
    ACL_MEM_MALLOC_HUGE1G_ONLY = 6,
};

enum {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT,
    ACL_MEMCPY_INNER_DEVICE_TO_DEVICE = 6,
};

enum { ACL_HBM_MEM = 1, ACL_HBM_MEM_HUGE = 4, ACL_DDR_MEM_HUGE = 2 };
enum { ACL_MEM_LOCATION_TYPE_HOST = 0, ACL_MEM_LOCATION_TYPE_DEVICE = 1 };
enum { ACL_HOST_REG_MAPPED = 0x2, ACL_HOST_REG_PINNED = 0x10000000 };

typedef struct aclrtPhysicalMemProp {
    int handleType;
    int allocationType;
    int memAttr;
    uint32_t locationId;
    int locationType;
    uint64_t reserve;
} aclrtPhysicalMemProp;

typedef struct aclrtMemcpyBatchAttr {
    uint32_t dstId;
    int dstType;
    uint32_t srcId;
    int srcType;
    uint8_t reserved[16];
} aclrtMemcpyBatchAttr;

/* X(name, parameters, arguments). Each call forwards to the same name with the suffix Impl. */
#define ACL_CALLS(X)                                                                               \
    X(aclInit, (const char *config), (config))                                                     \
    X(aclFinalize, (void), ())                                                                     \
    X(aclrtSetDevice, (int32_t device), (device))                                                  \
    X(aclrtResetDevice, (int32_t device), (device))                                                \
    X(aclrtCreateContext, (void **out, int32_t device), (out, device))                             \
    X(aclrtGetDevice, (int32_t * device), (device))                                                \
    X(aclrtPeekAtLastError, (int level), (level))                                                  \
    X(aclrtGetMemInfo, (int kind, size_t *available, size_t *total), (kind, available, total))     \
    X(aclrtMalloc, (void **out, size_t size, int policy), (out, size, policy))                     \
    X(aclrtMallocAlign32, (void **out, size_t size, int policy), (out, size, policy))              \
    X(aclrtFree, (void *address), (address))                                                       \
    X(aclrtMallocHost, (void **out, size_t size), (out, size))                                     \
    X(aclrtFreeHost, (void *address), (address))                                                   \
    X(aclrtHostRegisterV2, (void *host, uint64_t size, uint32_t flag), (host, size, flag))         \
    X(aclrtHostUnregister, (void *host), (host))                                                   \
    X(aclrtReserveMemAddress, (void **out, size_t size, size_t align, void *hint, uint64_t flags), \
      (out, size, align, hint, flags))                                                             \
    X(aclrtReleaseMemAddress, (void *address), (address))                                          \
    X(aclrtMallocPhysical,                                                                         \
      (void **out, size_t size, const aclrtPhysicalMemProp *prop, uint64_t flags),                 \
      (out, size, prop, flags))                                                                    \
    X(aclrtFreePhysical, (void *handle), (handle))                                                 \
    X(aclrtMapMem, (void *address, size_t size, size_t offset, void *handle, uint64_t flags),      \
      (address, size, offset, handle, flags))                                                      \
    X(aclrtUnmapMem, (void *address), (address))                                                   \
    X(aclrtMemRetainAllocationHandle, (void *address, void **out), (address, out))                 \
    X(aclrtMemExportToShareableHandle, (void *handle, int type, uint64_t flags, uint64_t *out),    \
      (handle, type, flags, out))                                                                  \
    X(aclrtMemImportFromShareableHandle, (uint64_t shareable, int32_t device, void **out),         \
      (shareable, device, out))                                                                    \
    X(aclrtIpcMemGetExportKey,                                                                     \
      (void *address, size_t size, char *key, size_t room, uint64_t flags),                        \
      (address, size, key, room, flags))                                                           \
    X(aclrtIpcMemImportByKey, (void **out, const char *key, uint64_t flags), (out, key, flags))    \
    X(aclrtIpcMemClose, (const char *key), (key))                                                  \
    X(aclrtMemPoolMallocAsync, (void **out, size_t size, void *pool, void *stream),                \
      (out, size, pool, stream))                                                                   \
    X(aclrtMemPoolFreeAsync, (void *address, void *stream), (address, stream))                     \
    X(aclrtMemcpy, (void *to, size_t room, const void *from, size_t size, int kind),               \
      (to, room, from, size, kind))                                                                \
    X(aclrtMemcpyAsync,                                                                            \
      (void *to, size_t room, const void *from, size_t size, int kind, void *stream),              \
      (to, room, from, size, kind, stream))                                                        \
    X(aclrtMemcpy2d,                                                                               \
      (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,               \
       size_t height, int kind),                                                                   \
      (to, to_pitch, from, from_pitch, width, height, kind))                                       \
    X(aclrtMemcpyBatch,                                                                            \
      (void **to, size_t *rooms, void **from, size_t *sizes, size_t count,                         \
       aclrtMemcpyBatchAttr *attrs, size_t *firsts, size_t attr_count, size_t *failed),            \
      (to, rooms, from, sizes, count, attrs, firsts, attr_count, failed))                          \
    X(aclrtSetMemcpyDesc,                                                                          \
      (void *descriptor, int kind, void *from, void *to, size_t size, void *config),               \
      (descriptor, kind, from, to, size, config))                                                  \
    X(aclrtMemcpyAsyncWithDesc, (void *descriptor, int kind, void *stream),                        \
      (descriptor, kind, stream))                                                                  \
    X(aclrtMemset, (void *to, size_t room, int32_t value, size_t size), (to, room, value, size))   \
    X(aclrtMemsetD32, (void *to, size_t room, uint32_t value, size_t count),                       \
      (to, room, value, count))                                                                    \
    X(aclrtCreateStream, (void **out), (out))                                                      \
    X(aclrtDestroyStream, (void *stream), (stream))                                                \
    X(aclrtSynchronizeStream, (void *stream), (stream))                                            \
    X(aclrtStreamGetId, (void *stream, int32_t *id), (stream, id))                                 \
    X(aclrtBinaryLoadFromFile, (const char *path, void *options, void **out),                      \
      (path, options, out))                                                                        \
    X(aclrtBinaryUnLoad, (void *binary), (binary))                                                 \
    X(aclrtBinaryGetFunction, (void *binary, const char *name, void **out), (binary, name, out))   \
    X(aclrtLaunchKernel,                                                                           \
      (void *function, uint32_t blocks, const void *args, size_t size, void *stream),              \
      (function, blocks, args, size, stream))                                                      \
    X(aclrtLaunchKernelWithHostArgs,                                                               \
      (void *function, uint32_t blocks, void *stream, void *config, void *args, size_t size,       \
       void *holders, size_t count),                                                               \
      (function, blocks, stream, config, args, size, holders, count))

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ACL_DECLARE(name, parameters, arguments)                                                   \
    int name parameters;                                                                           \
    int name##Impl parameters;
ACL_CALLS(ACL_DECLARE)

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
