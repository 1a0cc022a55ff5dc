/* SPDX-License-Identifier: Apache-2.0 */
/* The allocator's C++ interface: the names and layouts of torch_npu's, with fewer methods. */
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <atomic>
#include <functional>

namespace c10_npu::NPUCachingAllocator
{

struct TraceEntry {
    enum Action { ALLOC, FREE_REQUESTED, FREE_COMPLETED };
    Action action_;
    int device_;
    int64_t addr_;
    std::shared_ptr<c10::GatheredContext> context_;
    void *stream_;
    int64_t size_;
    c10::MempoolId_t mempool_;
};

using OomRejectionObserver = std::function<void(int64_t, size_t, size_t, size_t)>;
using AllocatorTraceTracker = std::function<void(const TraceEntry &)>;

class NPUAllocator : public c10::DeviceAllocator
{
  public:
    virtual void *raw_alloc(size_t size) = 0;
    /* Neither this override nor the word virtual in a comment adds a slot. */
    void resetAccumulatedStats(c10::DeviceIndex) override
    {
    }
    virtual void attachOomRejectionObserver(OomRejectionObserver observer) = 0;
    virtual void attachAllocatorTraceTracker(AllocatorTraceTracker tracker) = 0;
    virtual std::string name()
    {
        return "native";
    }
};

C10_EXPORT extern std::atomic<NPUAllocator *> allocator;

} // namespace c10_npu::NPUCachingAllocator
