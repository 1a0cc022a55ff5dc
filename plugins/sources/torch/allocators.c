/* SPDX-License-Identifier: Apache-2.0 */
/* Pool TORCH: what PyTorch's CPU, shared-memory and CUDA allocators hand out and refuse. */
#include "devices.h"
#include "libtorch.h"

#include <memscope/caller.h>

#define ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define FREE_CPU "_ZN3c108free_cpuEPv"
#define FORGET_CPU "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv"
#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

void *alloc_cpu(size_t size) INTERPOSE(ALLOC_CPU);
void free_cpu(void *data) INTERPOSE(FREE_CPU);
void forget_cpu(void *reporter, void *data) INTERPOSE(FORGET_CPU);
void report_usage(void *data, int64_t change, size_t allocated, size_t reserved,
                  struct torch_device device) INTERPOSE(REPORT_USAGE);
void report_failure(int64_t size, size_t allocated, size_t reserved, struct torch_device device)
    INTERPOSE(REPORT_FAILURE);

struct caching_pool torch_pool = {{.name = "TORCH", .level = MS_LEVEL_SYSTEM}};

/* The CPU block that is on its way to free_cpu(), and that a running torch.profiler is told of. */
static THREAD_LOCAL void *being_freed;

struct request {
    size_t size;
    void *data;
};

/* Also runs when alloc_cpu() throws, which is how it fails. */
static inline void end_request(const struct request *request)
{
    ms_probe_unmute();
    if (request->data)
        ms_probe_alloc(&torch_pool.pool, MS_CPU, (uintptr_t)request->data, request->size,
                       ms_probe_module_labels());
    else if (request->size)
        ms_probe_emit(&(ms_probe_event){.kind = MS_OOM,
                                        .pool = &torch_pool.pool,
                                        .device = MS_CPU,
                                        .size = request->size,
                                        .name = ASCEND_KEY("c10::alloc_cpu")});
}

void *alloc_cpu(size_t size)
{
    ms_probe_mute();
    struct request request __attribute__((cleanup(end_request))) = {.size = size};
    request.data = TORCH_FUNCTION(alloc_cpu, ALLOC_CPU)(size);
    return request.data;
}

void free_cpu(void *data)
{
    if (data)
        ms_probe_free(&torch_pool.pool, (uintptr_t)data);
    ms_probe_mute();
    TORCH_FUNCTION(free_cpu, FREE_CPU)(data);
    ms_probe_unmute();
}

void forget_cpu(void *reporter, void *data)
{
    being_freed = data;
    TORCH_FUNCTION(forget_cpu, FORGET_CPU)(reporter, data);
    being_freed = NULL;
}

/* Tensors in shared memory, such as a DataLoader's batches, do not pass through alloc_cpu(). */
static bool is_shared_memory(const void *data, int64_t change, size_t reserved)
{
    return change > 0 ? reserved != 0 : data != being_freed;
}

/* Other devices are left alone: torch_npu's pools arrive through mstx. */
void report_usage(void *data, int64_t change, size_t allocated, size_t reserved,
                  struct torch_device device)
{
    bool on_cuda = device.type == TORCH_CUDA;
    if (on_cuda)
        caching_set_reserved(&torch_pool, torch_device_of(device), reserved);
    if (data &&
        (on_cuda || (device.type == TORCH_CPU && is_shared_memory(data, change, reserved)))) {
        if (change < 0)
            caching_release(&torch_pool, (uintptr_t)data);
        else if (change > 0 && on_cuda)
            caching_alloc(&torch_pool, torch_device_of(device), (uintptr_t)data, (uint64_t)change);
        else if (change > 0)
            ms_probe_alloc(&torch_pool.pool, MS_CPU, (uintptr_t)data, (uint64_t)change,
                           ASCEND_KEY(MS_MAPPED_FILE "=true"));
    }
    TORCH_FUNCTION(report_usage, REPORT_USAGE)(data, change, allocated, reserved, device);
}

void report_failure(int64_t size, size_t allocated, size_t reserved, struct torch_device device)
{
    if (device.type == TORCH_CUDA && !ms_torch_observes_cuda)
        ms_torch_report_failure(torch_device_of(device), (uint64_t)size, 0, reserved, 0, 0);
    TORCH_FUNCTION(report_failure, REPORT_FAILURE)(size, allocated, reserved, device);
}
