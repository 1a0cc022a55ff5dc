/* SPDX-License-Identifier: Apache-2.0 */
/* libtorch_npu.so: two allocators that take memory from ACL and report as torch_npu's do. */
#ifndef SIM_TORCH_NPU_H
#define SIM_TORCH_NPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The actions of the allocator's trace, with torch_npu's numbers. */
enum caching_action {
    CACHING_ALLOC,
    CACHING_FREE_REQUESTED,
    CACHING_FREE_COMPLETED,
    CACHING_SEGMENT_ALLOC,
    CACHING_SEGMENT_FREE,
    CACHING_SEGMENT_MAP,
    CACHING_SEGMENT_UNMAP,
    CACHING_OOM = 8,
};

struct caching_trace {
    enum caching_action action;
    int device;
    const void *address;
    size_t size;
    void *stream;
    uint64_t private_pool; /* 0 for the common pool */
};

struct caching_stats {
    uint64_t allocated, peak_allocated;
    uint64_t reserved, peak_reserved;
    uint64_t requested;
    uint64_t pending; /* freed, and still in use on another stream */
    uint64_t limit;   /* of the memory fraction, or 0 */
};

typedef void caching_tracker(const struct caching_trace *trace);
typedef void caching_observer(int64_t device, int64_t size, int64_t limit, int64_t available);

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* On the thread's device. NULL if the request fails even with the cache emptied. */
void *caching_malloc(size_t size);
void caching_free(void *address);
void caching_empty(void);
bool caching_owns(const void *address);
struct caching_stats caching_stats(int device);

/* For the calling thread's later requests. NULL is the default stream, 0 the common pool. */
void caching_use_stream(void *stream);
void caching_use_private_pool(uint64_t id);

/* After its free, the block is not used again until caching_synchronize(). */
void caching_record_stream(const void *address, void *stream);
void caching_synchronize(void);

/* These start from PYTORCH_NPU_ALLOC_CONF, of which only expandable_segments is followed. */
void caching_set_settings(const char *settings);
void caching_set_fraction(double fraction);

/* The tracker runs under the allocator's lock. The observer is told of each final failure. */
void caching_set_tracker(caching_tracker *tracker);
void caching_set_observer(caching_observer *observer);

/* One buffer for each stream, grown on demand. A free is counted against the latest request. */
void *workspace_malloc(size_t size, void *stream);
void workspace_free(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
