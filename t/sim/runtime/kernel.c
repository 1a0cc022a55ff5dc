/* SPDX-License-Identifier: Apache-2.0 */
/* Kernels and their launches. A binary is never read: it holds a kernel of any name. */
#include "runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_KERNELS 1024

/* A slot is used again once its binary is unloaded, so handles come back with other names. */
static struct kernel {
    void *binary;
    const void *stub;
    char *name;
} kernels[MAX_KERNELS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct kernel *kernel_of(const void *handle)
{
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)kernels;
    struct kernel *kernel = offset < sizeof(kernels) ? &kernels[offset / sizeof(*kernels)] : NULL;
    return kernel && kernel->name ? kernel : NULL;
}

static struct kernel *kernel_named(void *binary, const char *name)
{
    struct kernel *found = NULL, *unused = NULL;
    pthread_mutex_lock(&lock);
    for (struct kernel *kernel = kernels; !found && kernel < kernels + MAX_KERNELS; kernel++) {
        if (kernel->name && kernel->binary == binary && !strcmp(kernel->name, name))
            found = kernel;
        else if (!kernel->name && !unused)
            unused = kernel;
    }
    if (!found && unused && take_object_memory())
        *(found = unused) = (struct kernel){.binary = binary, .name = strdup(name)};
    pthread_mutex_unlock(&lock);
    return found;
}

static int launch(const struct kernel *kernel, uint32_t blocks, void *stream)
{
    return kernel && blocks ? submit_kernel(stream, kernel->name)
                            : fail(ACL_ERROR_RT_PARAM_INVALID);
}

int rtsBinaryLoadFromFile(const char *path, void *options, void **out)
{
    *out = strdup(path);
    return ACL_SUCCESS;
}

int rtsBinaryUnload(void *binary)
{
    pthread_mutex_lock(&lock);
    for (struct kernel *kernel = kernels; kernel < kernels + MAX_KERNELS; kernel++) {
        if (kernel->binary == binary) {
            free(kernel->name);
            *kernel = (struct kernel){0};
        }
    }
    pthread_mutex_unlock(&lock);
    free(binary);
    return ACL_SUCCESS;
}

int rtsFuncGetByName(void *binary, const char *name, void **out)
{
    *out = kernel_named(binary, name);
    return *out ? ACL_SUCCESS : fail(ACL_ERROR_RT_PARAM_INVALID);
}

int rtsFuncGetName(void *function, uint32_t room, char *name)
{
    const struct kernel *kernel = kernel_of(function);
    size_t size = kernel ? strlen(kernel->name) + 1 : 0;
    if (!kernel || size > room)
        return fail(ACL_ERROR_RT_PARAM_INVALID);
    memcpy(name, kernel->name, size);
    return ACL_SUCCESS;
}

int rtFunctionRegister(void *binary, const void *stub, const char *stub_name, const void *name,
                       uint32_t mode)
{
    struct kernel *kernel = kernel_named(binary, name ? name : stub_name);
    if (!kernel)
        return fail(ACL_ERROR_RT_PARAM_INVALID);
    kernel->stub = stub;
    return ACL_SUCCESS;
}

int rtKernelLaunch(const void *stub, uint32_t blocks, void *args, uint32_t size, void *description,
                   void *stream)
{
    struct kernel *kernel = kernels;
    while (kernel < kernels + MAX_KERNELS && kernel->stub != stub)
        kernel++;
    return launch(kernel_of(kernel), blocks, stream);
}

int rtLaunchKernelByFuncHandleV3(void *function, uint32_t blocks, const void *args, void *stream,
                                 const void *config)
{
    return launch(kernel_of(function), blocks, stream);
}

int rtsLaunchKernelWithHostArgs(void *function, uint32_t blocks, void *stream, void *config,
                                void *args, uint32_t size, void *holders, uint32_t count)
{
    return launch(kernel_of(function), blocks, stream);
}

/* A kernel's tiling key is the length of its name. */
int rtBinaryGetFunction(void *binary, uint64_t tiling_key, void **out)
{
    for (struct kernel *kernel = kernels; kernel < kernels + MAX_KERNELS; kernel++) {
        if (kernel->name && kernel->binary == binary && strlen(kernel->name) == tiling_key) {
            *out = kernel;
            return ACL_SUCCESS;
        }
    }
    return fail(ACL_ERROR_RT_PARAM_INVALID);
}

/* The highest key leaves the choice of kernel to the device. */
int rtKernelLaunchWithHandleV2(void *binary, uint64_t tiling_key, uint32_t blocks, void *args,
                               void *description, void *stream, const void *config)
{
    if (tiling_key == UINT64_MAX)
        return submit_kernel(stream, NULL);
    void *function;
    int error = rtBinaryGetFunction(binary, tiling_key, &function);
    return error ? error : launch(function, blocks, stream);
}

/* The task record of such a kernel has no name. */
int rtCpuKernelLaunchWithFlag(const char *library, const char *name, uint32_t blocks, void *args,
                              void *description, void *stream, uint32_t flags)
{
    return submit_kernel(stream, NULL);
}
