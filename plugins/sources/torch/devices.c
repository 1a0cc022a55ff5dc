/* SPDX-License-Identifier: Apache-2.0 */
#include "devices.h"

#include "libtorch.h"

#include <memscope/caller.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool ms_torch_observes_cuda;

/* ---- A std::function of libstdc++, which holds a small callable in itself ---- */

enum { CLONE = 2 }; /* an operation of its manager; the others need nothing done here */

struct callable {
    bool is_npu;
    bool has_pool_id;
    ms_key stack;
};

struct function {
    struct callable callable;
    bool (*manage)(struct callable *to, const struct callable *from, int operation);
    void (*invoke)(void); /* is given the callable, and then the address of each argument */
};

static ms_device device_of(const struct callable *callable, uint8_t index)
{
    return callable->is_npu ? ascend_named_device(index) : cuda_named_device(index);
}

/* ---- The allocator's trace. The allocator holds its lock while it calls. ---- */

enum action {
    ALLOC,
    FREE_REQUESTED,
    FREE_COMPLETED,
    SEGMENT_ALLOC,
    SEGMENT_FREE,
    SEGMENT_MAP,
    SEGMENT_UNMAP,
    SNAPSHOT,
    OUT_OF_MEMORY,
};

/* The start of a TraceEntry. Its device has one byte or four, and hosts are little-endian. */
struct trace_entry {
    enum action action;
    uint8_t device;
    uint64_t address;
    void *context[2];
    uint64_t stream;
    uint64_t size;
    uint64_t pool_id[2];
};

static bool manage_tracker(struct callable *to, const struct callable *from, int operation)
{
    if (operation == CLONE)
        *to = *from;
    return false;
}

static ms_key private_pool_label(const uint64_t id[2])
{
    static THREAD_LOCAL struct {
        uint64_t id[2];
        ms_key label;
    } last;
    if (!id[0] && !id[1])
        return 0;
    if (memcmp(last.id, id, sizeof(last.id)) != 0) {
        char text[LABELS_SIZE];
        snprintf(text, sizeof(text), MS_PRIVATE_POOL "=%" PRIu64 "-%" PRIu64, id[0], id[1]);
        memcpy(last.id, id, sizeof(last.id));
        last.label = ms_probe_name(text, strlen(text));
    }
    return last.label;
}

/* The allocator's reports would show a change of its segments only with the next block. */
static void on_rare_entry(const struct callable *tracker, const struct trace_entry *entry)
{
    struct caching_pool *pool = tracker->is_npu ? &caching_pta : &torch_pool;
    if (!caching_has_reported(pool))
        return;
    ms_device device = device_of(tracker, entry->device);
    uint64_t reserved = *caching_reserved(pool, device);
    if (entry->action == FREE_COMPLETED)
        ms_probe_emit(&(ms_probe_event){.kind = MS_FREE_COMPLETED,
                                        .pool = &pool->pool,
                                        .device = device,
                                        .address = entry->address});
    else if (entry->action == SEGMENT_ALLOC || entry->action == SEGMENT_MAP)
        caching_set_reserved(pool, device, reserved + entry->size);
    else if ((entry->action == SEGMENT_FREE || entry->action == SEGMENT_UNMAP) &&
             reserved >= entry->size)
        caching_set_reserved(pool, device, reserved - entry->size);
}

static void on_entry(const struct callable *tracker, const struct trace_entry *entry)
{
    if (entry->action == ALLOC || entry->action == OUT_OF_MEMORY)
        caching_trace = (struct caching_trace){
            .allocated = entry->action == ALLOC ? entry->address : 0,
            .requested_size = entry->size,
            .stream = entry->stream,
            .labels = tracker->has_pool_id ? private_pool_label(entry->pool_id) : 0};
    else if (entry->action == FREE_REQUESTED)
        caching_trace.pending = entry->address;
    else if (entry->action == FREE_COMPLETED && caching_trace.pending == entry->address)
        caching_trace.pending = 0;
    else
        on_rare_entry(tracker, entry);
}

void ms_torch_track(void *allocator, attach_method *attach, bool is_npu, bool has_pool_id)
{
    attach(allocator,
           &(struct function){{is_npu, has_pool_id}, manage_tracker, (void (*)(void))on_entry});
}

/* ---- Failures and settings ---- */

static struct caching_pool *pool_on(ms_device device)
{
    if (MS_DEVICE_TYPE(device) != MS_DEVICE_NPU)
        return &torch_pool;
    return caching_has_reported(&caching_pta) ? &caching_pta : NULL;
}

static void send_failure(ms_device device, uint64_t size, uint64_t limit)
{
    /* For a torch_npu that does not report its pool. */
    static ms_probe_pool driver_pool = {.name = "HAL"};
    struct caching_pool *pool = pool_on(device);
    if (pool && pool->trace_request)
        pool->trace_request(0);
    char labels[LABELS_SIZE] = MS_FINAL "=1";
    if (limit)
        snprintf(labels, sizeof(labels), MS_FINAL "=1\n" MS_LIMIT_BYTES "=%" PRIu64, limit);
    ms_probe_emit(&(ms_probe_event){.kind = MS_OOM,
                                    .pool = pool ? &pool->pool : &driver_pool,
                                    .device = device,
                                    .size = size,
                                    .stream = caching_trace.stream,
                                    .name = pool == &torch_pool ? ASCEND_KEY("CUDACachingAllocator")
                                                                : ASCEND_KEY("NPUCachingAllocator"),
                                    .labels = ms_probe_name(labels, strlen(labels))});
}

void ms_torch_report_failure(ms_device device, uint64_t size, uint64_t limit, uint64_t reserved,
                             uint64_t total, uint64_t available)
{
    struct caching_pool *pool = pool_on(device);
    if (pool)
        caching_set_reserved(pool, device, reserved);
    if (total)
        ms_probe_emit(&(ms_probe_event){
            .kind = MS_DEVICE_MEMORY, .device = device, .size = total, .value = available});
    send_failure(device, size, limit);
}

void ms_torch_report_fatal_request(uint64_t size, uint64_t limit)
{
    ms_probe_emit(&(ms_probe_event){
        .kind = MS_SYSTEM, .name = ASCEND_KEY(MS_FATAL_REQUEST), .size = size, .value = limit});
}

/* The rejected thread copies the observer, and a new thread calls the copy. */
static bool manage_rejection_observer(struct callable *to, const struct callable *from,
                                      int operation)
{
    if (operation == CLONE)
        *to = (struct callable){from->is_npu, .stack = ms_probe_stack()};
    return false;
}

static void on_rejection(const struct callable *observer, const int64_t *device, const size_t *size)
{
    ms_probe_caller before = ms_probe_set_caller((ms_probe_caller){observer->stack});
    send_failure(device_of(observer, (uint8_t)*device), *size, 0);
    ms_probe_set_caller(before);
}

void ms_torch_observe_rejections(void *allocator, attach_method *attach, bool is_npu)
{
    attach(allocator,
           &(struct function){{is_npu}, manage_rejection_observer, (void (*)(void))on_rejection});
}

void ms_torch_report_settings(const char *text)
{
    ms_probe_attached("torch");
    ms_probe_emit(&(ms_probe_event){.kind = MS_SYSTEM,
                                    .name = ASCEND_KEY(MS_ALLOC_CONF),
                                    .text = text,
                                    .text_length = strlen(text)});
}
