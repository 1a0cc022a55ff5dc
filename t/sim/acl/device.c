/* SPDX-License-Identifier: Apache-2.0 */
/* The Impl layer: lifetime, devices, streams and kernels. */
#include <sim/rt.h>

#include <stdbool.h>

static bool initialized;

int aclInitImpl(const char *config)
{
    bool again = __atomic_exchange_n(&initialized, true, __ATOMIC_RELAXED);
    return again ? ACL_ERROR_REPEAT_INITIALIZE : ACL_SUCCESS;
}

int aclFinalizeImpl(void)
{
    __atomic_store_n(&initialized, false, __ATOMIC_RELAXED);
    return ACL_SUCCESS;
}

int aclrtSetDeviceImpl(int32_t device)
{
    return rtSetDevice(device);
}

int aclrtResetDeviceImpl(int32_t device)
{
    return rtDeviceReset(device);
}

int aclrtCreateContextImpl(void **out, int32_t device)
{
    return rtCtxCreateEx(out, 0, device);
}

int aclrtGetDeviceImpl(int32_t *device)
{
    return rtGetDevice(device);
}

int aclrtPeekAtLastErrorImpl(int level)
{
    return rtPeekAtLastError(level);
}

int aclrtCreateStreamImpl(void **out)
{
    return rtStreamCreate(out, 0);
}

int aclrtDestroyStreamImpl(void *stream)
{
    return rtStreamDestroy(stream);
}

int aclrtSynchronizeStreamImpl(void *stream)
{
    return rtStreamSynchronize(stream);
}

int aclrtStreamGetIdImpl(void *stream, int32_t *id)
{
    return rtGetStreamId(stream, id);
}

int aclrtBinaryLoadFromFileImpl(const char *path, void *options, void **out)
{
    return rtsBinaryLoadFromFile(path, options, out);
}

int aclrtBinaryUnLoadImpl(void *binary)
{
    return rtsBinaryUnload(binary);
}

int aclrtBinaryGetFunctionImpl(void *binary, const char *name, void **out)
{
    return rtsFuncGetByName(binary, name, out);
}

int aclrtLaunchKernelImpl(void *function, uint32_t blocks, const void *args, size_t size,
                          void *stream)
{
    return rtLaunchKernelByFuncHandleV3(function, blocks, args, stream, NULL);
}

int aclrtLaunchKernelWithHostArgsImpl(void *function, uint32_t blocks, void *stream, void *config,
                                      void *args, size_t size, void *holders, size_t count)
{
    return rtsLaunchKernelWithHostArgs(function, blocks, stream, config, args, size, holders,
                                       count);
}
