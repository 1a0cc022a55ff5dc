/* SPDX-License-Identifier: Apache-2.0 */
/* What the Python package sets up for the caching allocators of torch_npu and CUDA. */
#ifndef MS_TORCH_DEVICES_H
#define MS_TORCH_DEVICES_H

#include "../ascend/caching.h"

#define LABELS_SIZE 64

/* Pool TORCH. Its reserved bytes are those of the CUDA devices. */
extern struct caching_pool torch_pool;

/* The OOM observer has the device's totals and the limit, so once attached it alone reports. */
MS_API bool ms_torch_observes_cuda;

/* A virtual method of the allocator that takes a std::function. */
typedef void attach_method(void *allocator, void *function);

/* By attachAllocatorTraceTracker. `has_pool_id`: a TraceEntry has the id of a private pool. */
MS_API void ms_torch_track(void *allocator, attach_method *attach, bool is_npu, bool has_pool_id);
/* By attachOomRejectionObserver: throw_on_npumalloc_oom skips the ordinary observers. */
MS_API void ms_torch_observe_rejections(void *allocator, attach_method *attach, bool is_npu);

/*
 * A c10_npu::NPUStream. Its destructor makes C++ return it through memory, which C does only for a
 * struct of more than two words.
 */
struct npu_stream {
    uint64_t device;
    uint64_t id; /* 0 is the default stream */
    uint64_t padding;
};

typedef struct npu_stream current_stream_function(signed char device);

/* In place of the tracker: takes c10_npu::getCurrentNPUStream. */
MS_API void ms_torch_follow_streams(current_stream_function *function);
/* After that. In between, the blocks of the thread's current stream lie in that private pool. */
MS_API void ms_torch_begin_capture(const char *pool);
MS_API void ms_torch_end_capture(void);

/* The allocator has given up a request. `limit` is 0 if it has none. */
MS_API void ms_torch_report_failure(ms_device device, uint64_t size, uint64_t limit,
                                    uint64_t reserved, uint64_t total, uint64_t available);

/* As the error that ended the program has them. */
MS_API void ms_torch_report_fatal_request(uint64_t size, uint64_t limit);

MS_API void ms_torch_report_settings(const char *text);

#endif
