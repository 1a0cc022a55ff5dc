/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The calls above the driver: the lifetime of ACL, and requests for memory. Only here is a failure
 * final, and only here is it safe to ask how full the device is.
 */
#include "probe.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SAMPLE_ABOVE_BYTES (1 << 20)
#define LABELS_SIZE 64

static ms_probe_pool stream_pool = {.name = POOL_STREAM, .family = POOL_FAMILY};

/* ---- Failed requests ---- */

static void send_failure(ms_probe_pool *pool, ms_device device, const char *call, uint64_t size,
                         const char *labels)
{
    const char *layer = strstr(call, "Impl");
    ascend_thread.refusal.report = NULL;
    ascend_thread.failures++;
    sample_device(device);
    ms_probe_emit(&(ms_probe_event){
        .kind = MS_OOM,
        .pool = device == MS_CPU ? &host_pool : pool,
        .device = device,
        .size = size,
        .name = ms_probe_name(call, layer ? (size_t)(layer - call) : strlen(call)),
        .labels = *labels ? ms_probe_name(labels, strlen(labels)) : 0});
}

/* The call was no request for memory, but the runtime needed some to serve it. */
static void runtime_out_of_memory(const char *call)
{
    const struct ascend_refusal *refusal = &ascend_thread.refusal;
    char labels[LABELS_SIZE];
    snprintf(labels, sizeof(labels), "module=%s", module_name(refusal->module));
    send_failure(&device_pool, refusal->device, call, refusal->size, labels);
}

void note_refusal(ms_device device, uint32_t module, uint64_t size)
{
    ascend_thread.refusal = (struct ascend_refusal){runtime_out_of_memory, device, module, size};
}

static void out_of_memory(ms_probe_pool *pool, const char *call, uint64_t size)
{
    const struct ascend_refusal *refusal = &ascend_thread.refusal;
    ms_device device = refusal->report      ? refusal->device
                       : pool == &host_pool ? MS_CPU
                                            : ascend_current_device();
    char labels[LABELS_SIZE] = "";
    if (unmapped.bytes && strstr(call, "Physical")) {
        send_message((struct acl_message){ACL_REFUSED, .sequence = unmapped.first_sequence}, false);
        snprintf(labels, sizeof(labels), MS_UNMAPPED_BYTES "=%" PRIu64, unmapped.bytes);
    } else if (refusal->report && refusal->size > size) {
        snprintf(labels, sizeof(labels), MS_DRIVER_BYTES "=%" PRIu64, refusal->size);
    }
    send_failure(pool, device, call, size, labels);
}

static void granted(const ms_probe_pool *pool, uint64_t size)
{
    if (size >= SAMPLE_ABOVE_BYTES && pool != &host_pool)
        sample_device_if_due(ascend_current_device());
}

#define REQUEST(hook, name, pool, parameters, arguments)                                           \
    hook(name, parameters, arguments, ,                                                            \
         if (result == ACL_OUT_OF_MEMORY) out_of_memory(&(pool), #name, size);                     \
         else if (result == 0) granted(&(pool), size))

#define BY_POLICY(name)                                                                            \
    REQUEST(ACL_HOOK, name, device_pool, (void **out, size_t size, int policy), (out, size, policy))
#define BY_CONFIG(name)                                                                            \
    REQUEST(ACL_HOOK, name, device_pool, (void **out, size_t size, int policy, void *config),      \
            (out, size, policy, config))
#define BY_TYPE(name)                                                                              \
    REQUEST(RT_HOOK, name, device_pool,                                                            \
            (void **out, uint64_t size, uint32_t type, uint16_t module),                           \
            (out, size, type, module))
#define BY_ADVICE(name)                                                                            \
    REQUEST(RT_HOOK, name, device_pool,                                                            \
            (void **out, uint64_t size, int policy, int advice, void *config),                     \
            (out, size, policy, advice, config))
#define PHYSICAL(hook, name)                                                                       \
    REQUEST(hook, name, device_pool, (void **out, size_t size, void *where, uint64_t flags),       \
            (out, size, where, flags))
#define HOST_BY_CONFIG(hook, name)                                                                 \
    REQUEST(hook, name, host_pool, (void **out, uint64_t size, void *config), (out, size, config))

/* clang-format off */
BY_POLICY(aclrtMalloc)
BY_POLICY(aclrtMallocAlign32)
BY_POLICY(aclrtMallocCached)
BY_CONFIG(aclrtMallocWithCfg)
BY_CONFIG(aclrtMallocForTaskScheduler)
BY_TYPE(rtMalloc)
BY_TYPE(rtMallocCached)
BY_TYPE(rtMemAllocManaged)
BY_TYPE(rtDvppMallocWithFlag)
BY_ADVICE(rtsMalloc)
BY_ADVICE(rtMemAlloc)
PHYSICAL(ACL_HOOK, aclrtMallocPhysical)
PHYSICAL(RT_HOOK, rtMallocPhysical)
HOST_BY_CONFIG(ACL_HOOK, aclrtMallocHostWithCfg)
HOST_BY_CONFIG(RT_HOOK, rtsMallocHost)
REQUEST(ACL_HOOK, aclrtMemAllocManaged, device_pool, (void **out, uint64_t size, uint32_t flag),
        (out, size, flag))
REQUEST(ACL_HOOK, aclrtMallocHost, host_pool, (void **out, size_t size), (out, size))
REQUEST(RT_HOOK, rtMallocHost, host_pool, (void **out, uint64_t size, uint16_t module),
        (out, size, module))
REQUEST(RT_HOOK, rtDvppMalloc, device_pool, (void **out, uint64_t size, uint16_t module),
        (out, size, module))
REQUEST(RT_HOOK, rtsMemMallocPhysical, device_pool,
        (void **out, size_t size, int policy, void *config), (out, size, policy, config))
/* clang-format on */

/* ---- Stream-ordered pools, which the device serves with no call to the driver ---- */

static void pooled(int result, const char *call, void *const *out, uint64_t size)
{
    if (result == 0 && size)
        ms_probe_alloc(&stream_pool, ascend_current_device(), (uintptr_t)*out, size, 0);
    else if (result == ACL_OUT_OF_MEMORY)
        out_of_memory(&stream_pool, call, size);
}

/* clang-format off */
#define STREAM_POOL(hook, take, give)                                                              \
    hook(take, (void **out, size_t size, void *pool, void *stream), (out, size, pool, stream),     \
         , pooled(result, #take, out, size))                                                       \
    hook(give, (void *address, void *stream), (address, stream),                                   \
         ms_probe_free_begin(&stream_pool, (uintptr_t)address, 0),                                 \
         ms_probe_free_end((uintptr_t)address, result == 0))
STREAM_POOL(ACL_HOOK, aclrtMemPoolMallocAsync, aclrtMemPoolFreeAsync)
STREAM_POOL(RT_HOOK, rtMemPoolMallocAsync, rtMemPoolFreeAsync)
/* clang-format on */

/* ---- Lifetime ---- */

static void system_event(bool reached, ms_key name)
{
    if (reached)
        ms_probe_emit(&(ms_probe_event){.kind = MS_SYSTEM, .name = name});
}

/* clang-format off */
ACL_HOOK(aclInit, (const char *config), (config), , system_event(result == 0, ASCEND_KEY("ACL_INIT")))
ACL_HOOK(aclFinalize, (void), (), , system_event(result == 0, ASCEND_KEY("ACL_FINI")))
ACL_HOOK(aclFinalizeReference, (uint64_t *left), (left), ,
         system_event(result == 0 && left && *left == 0, ASCEND_KEY("ACL_FINI")))
/* clang-format on */

/* ---- Objects for which the runtime takes device memory. Wrapping them is enough. ---- */

#define TAKES_MEMORY(hook, name, parameters, arguments) hook(name, parameters, arguments, , )

/* clang-format off */
TAKES_MEMORY(ACL_HOOK, aclrtCreateContext, (void **out, int32_t user), (out, user))
TAKES_MEMORY(ACL_HOOK, aclrtCreateStream, (void **out), (out))
TAKES_MEMORY(ACL_HOOK, aclrtCreateStreamV2, (void **out, const void *config), (out, config))
TAKES_MEMORY(ACL_HOOK, aclrtCreateStreamWithConfig, (void **out, uint32_t priority, uint32_t flag),
             (out, priority, flag))
TAKES_MEMORY(ACL_HOOK, aclrtCreateEvent, (void **out), (out))
TAKES_MEMORY(ACL_HOOK, aclrtCreateEventWithFlag, (void **out, uint32_t flag), (out, flag))
TAKES_MEMORY(ACL_HOOK, aclrtCreateEventExWithFlag, (void **out, uint32_t flag), (out, flag))
TAKES_MEMORY(ACL_HOOK, aclrtBinaryLoad, (void *binary, void **out), (binary, out))
TAKES_MEMORY(ACL_HOOK, aclrtBinaryLoadFromFile, (const char *path, void *options, void **out),
             (path, options, out))
TAKES_MEMORY(ACL_HOOK, aclrtBinaryLoadFromData,
             (const void *data, size_t size, const void *options, void **out),
             (data, size, options, out))
TAKES_MEMORY(ACL_HOOK, aclrtBinaryGetFunction, (void *binary, const char *name, void **out),
             (binary, name, out))
TAKES_MEMORY(ACL_HOOK, aclrtBinaryGetFunctionByEntry, (void *binary, uint64_t entry, void **out),
             (binary, entry, out))
/* clang-format on */
