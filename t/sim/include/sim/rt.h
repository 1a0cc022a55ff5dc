/* SPDX-License-Identifier: Apache-2.0 */
/* The part of libruntime.so that the simulator has. Results are numbered as ACL's. */
#ifndef SIM_RT_H
#define SIM_RT_H

#include <sim/acl.h>

/* Page policies, in the `type` of rtMalloc(). */
enum {
    RT_HUGE_FIRST = 0x400,
    RT_HUGE_ONLY = 0x800,
    RT_NORMAL_ONLY = 0x1000,
    RT_GIANT_ONLY = 0x10000
};

#pragma GCC visibility push(default)

int rtSetDevice(int32_t device);
int rtDeviceReset(int32_t device);
int rtCtxCreateEx(void **out, uint32_t flags, int32_t device);
int rtGetDevice(int32_t *device);
int rtsGetLogicDevIdByUserDevId(int32_t user, int32_t *logical);
int rtPeekAtLastError(int level);

int rtMalloc(void **out, uint64_t size, uint32_t type, uint16_t module);
int rtFree(void *address);
int rtMallocHost(void **out, uint64_t size, uint16_t module);
int rtFreeHost(void *address);
int rtHostRegisterV2(void *host, uint64_t size, uint32_t flag);
int rtsHostUnregister(void *host);
int rtMemcpy(void *to, uint64_t room, const void *from, uint64_t size, int kind);
int rtMemcpyAsync(void *to, uint64_t room, const void *from, uint64_t size, int kind, void *stream);
int rtMemset(void *to, uint64_t room, uint32_t value, uint64_t size);

int rtStreamCreate(void **out, int32_t priority);
int rtStreamDestroy(void *stream);
int rtStreamSynchronize(void *stream);
int rtGetStreamId(void *stream, int32_t *id);
int rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream);

int rtsBinaryLoadFromFile(const char *path, void *options, void **out);
int rtsBinaryUnload(void *binary);
int rtsFuncGetByName(void *binary, const char *name, void **out);
int rtsFuncGetName(void *function, uint32_t room, char *name);
int rtFunctionRegister(void *binary, const void *stub, const char *stub_name, const void *name,
                       uint32_t mode);
int rtKernelLaunch(const void *stub, uint32_t blocks, void *args, uint32_t size, void *description,
                   void *stream);
int rtBinaryGetFunction(void *binary, uint64_t tiling_key, void **out);
int rtKernelLaunchWithHandleV2(void *binary, uint64_t tiling_key, uint32_t blocks, void *args,
                               void *description, void *stream, const void *config);
int rtCpuKernelLaunchWithFlag(const char *library, const char *name, uint32_t blocks, void *args,
                              void *description, void *stream, uint32_t flags);
int rtLaunchKernelByFuncHandleV3(void *function, uint32_t blocks, const void *args, void *stream,
                                 const void *config);
int rtsLaunchKernelWithHostArgs(void *function, uint32_t blocks, void *stream, void *config,
                                void *args, uint32_t size, void *holders, uint32_t count);

/* The simulator's own, for its ACL layer. */
int sim_logical_device(int32_t user, uint32_t *logical);
int sim_current_device(uint32_t *logical);
/* Turns a driver's result into ACL's, and records a failure as the thread's last error. */
int sim_driver_result(int result);

#pragma GCC visibility pop

#endif
