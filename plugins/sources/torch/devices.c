/* SPDX-License-Identifier: Apache-2.0 */
#include "devices.h"

#include "libtorch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LABELS_SIZE 64

bool ms_torch_observes_cuda;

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

struct tracked {
    struct caching_pool *pool;
    bool has_pool_id;
};

/* A std::function of libstdc++, whose callable is a struct tracked. */
struct tracker {
    struct tracked callable;
    bool (*manage)(struct tracked *to, const struct tracked *from, int operation);
    void (*invoke)(const struct tracked *callable, const struct trace_entry *entry);
};

static bool manage_tracker(struct tracked *to, const struct tracked *from, int operation)
{
    enum { CLONE = 2 };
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
static void on_rare_entry(struct caching_pool *pool, const struct trace_entry *entry)
{
    if (!caching_has_reported(pool))
        return;
    uint8_t type = pool == &torch_pool ? TORCH_CUDA : TORCH_PRIVATE_USE;
    ms_device device = torch_device_of((struct torch_device){(int8_t)type, (int8_t)entry->device});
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

static void on_entry(const struct tracked *tracked, const struct trace_entry *entry)
{
    if (entry->action == ALLOC || entry->action == OUT_OF_MEMORY)
        caching_trace = (struct caching_trace){
            .allocated = entry->action == ALLOC ? entry->address : 0,
            .requested_size = entry->size,
            .stream = entry->stream,
            .labels = tracked->has_pool_id ? private_pool_label(entry->pool_id) : 0};
    else if (entry->action == FREE_REQUESTED)
        caching_trace.pending = entry->address;
    else if (entry->action == FREE_COMPLETED && caching_trace.pending == entry->address)
        caching_trace.pending = 0;
    else
        on_rare_entry(tracked->pool, entry);
}

void ms_torch_track(void *allocator, void (*attach)(void *allocator, void *tracker), bool is_npu,
                    bool has_pool_id)
{
    struct tracked tracked = {is_npu ? &caching_pta : &torch_pool, has_pool_id};
    attach(allocator, &(struct tracker){tracked, manage_tracker, on_entry});
}

/* ---- Failures and settings ---- */

void ms_torch_report_failure(ms_device device, uint64_t size, uint64_t limit, uint64_t reserved,
                             uint64_t total, uint64_t available)
{
    /* Stands in for PTA where torch_npu does not report that pool. */
    static ms_probe_pool driver_pool = {.name = "HAL"};
    bool is_npu = MS_DEVICE_TYPE(device) == MS_DEVICE_NPU;
    struct caching_pool *pool = is_npu ? &caching_pta : &torch_pool;
    bool is_traced = !is_npu || caching_has_reported(pool);
    if (is_traced)
        caching_set_reserved(pool, device, reserved);
    if (total)
        ms_probe_emit(&(ms_probe_event){
            .kind = MS_DEVICE_MEMORY, .device = device, .size = total, .value = available});
    char labels[LABELS_SIZE] = MS_FINAL "=1";
    if (limit)
        snprintf(labels, sizeof(labels), MS_FINAL "=1\n" MS_LIMIT_BYTES "=%" PRIu64, limit);
    ms_probe_emit(&(ms_probe_event){.kind = MS_OOM,
                                    .pool = is_traced ? &pool->pool : &driver_pool,
                                    .device = device,
                                    .size = size,
                                    .stream = caching_trace.stream,
                                    .name = is_npu ? ASCEND_KEY("NPUCachingAllocator")
                                                   : ASCEND_KEY("CUDACachingAllocator"),
                                    .labels = ms_probe_name(labels, strlen(labels))});
}

void ms_torch_report_settings(const char *text)
{
    ms_probe_emit(&(ms_probe_event){.kind = MS_SYSTEM,
                                    .name = ASCEND_KEY(MS_ALLOC_CONF),
                                    .text = text,
                                    .text_length = strlen(text)});
}
