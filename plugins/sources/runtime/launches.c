/* SPDX-License-Identifier: Apache-2.0 */
/* Every entry point that launches a kernel. One launch is one event, at the outermost of them. */
#include "../ascend/hook.h"
#include "kernels.h"

#include <errno.h>

struct dim3 {
    uint32_t x, y, z;
};

struct cpu_kernel_names {
    const char *library;
    const char *kernel;
};

int rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream);
int rtStreamGetCaptureInfo(void *stream, int *status, void **graph);

static bool is_left_to_task_records(void *stream)
{
    enum { CAPTURING = 1 };
    if (!__atomic_load_n(&ascend_has_task_records, __ATOMIC_RELAXED))
        return false;
    int saved_errno = errno, status = 0;
    void *graph;
    typeof(rtStreamGetCaptureInfo) *get = ASCEND_OPTIONAL(rtStreamGetCaptureInfo, IN_RUNTIME);
    bool capturing = get && get(stream, &status, &graph) == 0 && status == CAPTURING;
    errno = saved_errno;
    return capturing;
}

/* A kernel's arguments are not decoded, so whoever wants accesses must know that some go unseen. */
static void begin_launch(const char *kernel)
{
    static bool announced;
    if (!__atomic_load_n(&announced, __ATOMIC_RELAXED) && ascend_wants_accesses()) {
        __atomic_store_n(&announced, true, __ATOMIC_RELAXED);
        ms_probe_emit(&(ms_probe_event){.kind = MS_SYSTEM, .name = ASCEND_KEY(MS_FIRST_KERNEL)});
    }
    ascend_thread.kernel = kernel;
    ascend_thread.launch_reported = false;
}

static bool is_to_report(int result, void *stream)
{
    return result == 0 && !ascend_thread.launch_reported && ms_probe_wants() & MS_WANT_KERNELS &&
           !is_left_to_task_records(stream);
}

/* The runtime keeps the ids of the thread's last task, so asking for them cannot fail. */
static void report(ms_key name, void *handle)
{
    uint32_t task = 0, stream = 0;
    typeof(rtGetTaskIdAndStreamID) *get = ASCEND_OPTIONAL(rtGetTaskIdAndStreamID, IN_RUNTIME);
    if (get)
        get(&task, &stream);
    else
        stream = ascend_stream_number(handle);
    ms_probe_emit(&(ms_probe_event){.kind = MS_LAUNCH,
                                    .device = ascend_current_device(),
                                    .stream = stream,
                                    .address = task,
                                    .name = name});
}

/* A kernel that has no name gets the name of the call. */
#define LAUNCH_ON(on, given, hook, call, name, parameters, arguments)                              \
    hook(                                                                                          \
        call, parameters, arguments, begin_launch(given), ascend_thread.kernel = NULL;             \
        if (is_to_report(result, on)) {                                                            \
            int saved_errno = errno;                                                               \
            ms_key key = (name);                                                                   \
            report(key ? key : ASCEND_KEY(#call), on);                                             \
            errno = saved_errno;                                                                   \
        })

#define LAUNCH(hook, call, name, parameters, arguments)                                            \
    LAUNCH_ON(stream, NULL, hook, call, name, parameters, arguments)
#define BY_FUNCTION(hook, call, parameters, arguments)                                             \
    LAUNCH(hook, call, function_name(function), parameters, arguments)
#define BY_STUB(call, parameters, arguments)                                                       \
    LAUNCH(RT_HOOK, call, stub_name(stub), parameters, arguments)
#define BY_NAME(call, text, parameters, arguments)                                                 \
    LAUNCH_ON(stream, text, RT_HOOK, call, given_name(text), parameters, arguments)
#define UNNAMED(call, parameters, arguments) LAUNCH(RT_HOOK, call, 0, parameters, arguments)

/* clang-format off */
#define GRID void *function, uint32_t blocks
#define ON void *stream, void *config
BY_FUNCTION(ACL_HOOK, aclrtLaunchKernel, (GRID, void *args, size_t size, void *stream),
            (function, blocks, args, size, stream))
BY_FUNCTION(ACL_HOOK, aclrtLaunchKernelV2,
            (GRID, void *args, size_t size, void *config, void *stream),
            (function, blocks, args, size, config, stream))
BY_FUNCTION(RT_HOOK, rtsLaunchKernelWithDevArgs, (GRID, ON, void *args, uint32_t size, void *more),
            (function, blocks, stream, config, args, size, more))
BY_FUNCTION(RT_HOOK, rtsLaunchCpuKernel, (GRID, ON, void *args),
            (function, blocks, stream, config, args))
BY_FUNCTION(RT_HOOK, rtLaunchKernelByFuncHandle, (GRID, void *args, void *stream),
            (function, blocks, args, stream))
BY_FUNCTION(RT_HOOK, rtLaunchKernelByFuncHandleV2, (GRID, void *args, ON),
            (function, blocks, args, stream, config))
BY_FUNCTION(RT_HOOK, rtLaunchKernelByFuncHandleV3, (GRID, void *args, ON),
            (function, blocks, args, stream, config))

/* These exist in both layers, which differ only in the type of a size. */
#define SIMT void *function, struct dim3 grid, struct dim3 block, size_t buffer
#define HOST_ARGS(size_type) void *args, size_type size, void *holders, size_type count
#define IN_BOTH(hook, size_type, with_config, with_host_args, with_array, simt_host, simt_array)   \
    BY_FUNCTION(hook, with_config, (GRID, ON, void *args, void *more),                             \
                (function, blocks, stream, config, args, more))                                    \
    BY_FUNCTION(hook, with_host_args, (GRID, ON, HOST_ARGS(size_type)),                            \
                (function, blocks, stream, config, args, size, holders, count))                    \
    BY_FUNCTION(hook, with_array, (GRID, ON, void **args),                                         \
                (function, blocks, stream, config, args))                                          \
    BY_FUNCTION(hook, simt_host, (SIMT, ON, HOST_ARGS(size_type)),                                 \
                (function, grid, block, buffer, stream, config, args, size, holders, count))       \
    BY_FUNCTION(hook, simt_array, (SIMT, ON, void **args),                                         \
                (function, grid, block, buffer, stream, config, args))
IN_BOTH(ACL_HOOK, size_t, aclrtLaunchKernelWithConfig, aclrtLaunchKernelWithHostArgs,
        aclrtLaunchKernelWithArgsArray, aclrtLaunchSIMTKernelWithHostArgs,
        aclrtLaunchSIMTKernelWithArgsArray)
IN_BOTH(RT_HOOK, uint32_t, rtsLaunchKernelWithConfig, rtsLaunchKernelWithHostArgs,
        rtLaunchKernelWithArgsArray, rtLaunchSIMTKernelWithHostArgs,
        rtLaunchSIMTKernelWithArgsArray)

#define TASK uint32_t blocks, void *args, void *l2, void *stream
#define TASK_ARGUMENTS blocks, args, l2, stream
LAUNCH_ON(NULL, NULL, RT_HOOK, rtLaunch, stub_name(stub), (void *stub), (stub))
BY_STUB(rtKernelLaunch,
        (void *stub, uint32_t blocks, void *args, uint32_t size, void *l2, void *stream),
        (stub, blocks, args, size, l2, stream))
BY_STUB(rtKernelLaunchWithFlag, (void *stub, TASK, uint32_t flags), (stub, TASK_ARGUMENTS, flags))
BY_STUB(rtKernelLaunchWithFlagV2, (void *stub, TASK, uint32_t flags, void *config),
        (stub, TASK_ARGUMENTS, flags, config))
BY_STUB(rtVectorCoreKernelLaunch, (void *stub, TASK, uint32_t flags, void *config),
        (stub, TASK_ARGUMENTS, flags, config))

BY_NAME(rtAicpuKernelLaunchExWithArgs, name,
        (uint32_t type, const char *name, TASK, uint32_t flags), (type, name, TASK_ARGUMENTS, flags))
BY_NAME(rtAicpuKernelLaunchWithFlag, names ? names->kernel : NULL,
        (const struct cpu_kernel_names *names, TASK, uint32_t flags), (names, TASK_ARGUMENTS, flags))
BY_NAME(rtCpuKernelLaunchWithFlag, name, (void *library, const char *name, TASK, uint32_t flags),
        (library, name, TASK_ARGUMENTS, flags))
BY_NAME(rtKernelLaunchFwk, name,
        (const char *name, void *args, uint32_t size, uint32_t flags, void *stream),
        (name, args, size, flags, stream))

#define BY_TILING_KEY(call)                                                                        \
    LAUNCH(RT_HOOK, call, tiled_name(binary, tiling),                                              \
           (void *binary, uint64_t tiling, TASK, void *config),                                    \
           (binary, tiling, TASK_ARGUMENTS, config))
BY_TILING_KEY(rtKernelLaunchWithHandle)
BY_TILING_KEY(rtKernelLaunchWithHandleV2)
BY_TILING_KEY(rtVectorCoreKernelLaunchWithHandle)
UNNAMED(rtKernelLaunchEx, (void *args, uint32_t size, uint32_t flags, void *stream),
        (args, size, flags, stream))
UNNAMED(rtFusionLaunch, (void *task, void *stream, void *args), (task, stream, args))
UNNAMED(rtFftsPlusTaskLaunch, (void *task, void *stream), (task, stream))
UNNAMED(rtFftsPlusTaskLaunchWithFlag, (void *task, void *stream, uint32_t flags),
        (task, stream, flags))
/* clang-format on */
