/* SPDX-License-Identifier: Apache-2.0 */
#include "pool.h"

#include <sim/acl.h>

#include <numeric>

namespace mindspore::device
{

constexpr size_t PIECE = 2 << 20;

AbstractDynamicMemPool::AbstractDynamicMemPool(size_t bytes) : limit(bytes)
{
    aclrtReserveMemAddress(reinterpret_cast<void **>(&base), limit, 0, nullptr, 1);
}

/* After a failure, the pieces of that request are unmapped but not released. */
void *AbstractDynamicMemPool::take(size_t size)
{
    aclrtPhysicalMemProp where = {0, 0, ACL_HBM_MEM_HUGE, 0, ACL_MEM_LOCATION_TYPE_DEVICE, 0};
    size_t before = mapped;
    for (void *handle; mapped < used + size; mapped += PIECE) {
        if (mapped >= limit || aclrtMallocPhysical(&handle, PIECE, &where, 0)) {
            while (mapped > before)
                aclrtUnmapMem(base + (mapped -= PIECE));
            return nullptr;
        }
        aclrtMapMem(base + mapped, PIECE, 0, handle, 0);
    }
    return base + std::exchange(used, used + size);
}

std::pair<void *, void *> AbstractDynamicMemPool::AllocMemBuf(size_t size, bool, uint32_t)
{
    return {take(size), nullptr};
}

std::vector<void *>
AbstractDynamicMemPool::AllocContinuousTensorMem(const std::vector<size_t> &sizes, uint32_t)
{
    std::vector<void *> parts;
    auto *next = static_cast<char *>(take(std::accumulate(sizes.begin(), sizes.end(), size_t{0})));
    for (size_t i = 0; next && i < sizes.size(); next += sizes[i++])
        parts.push_back(next);
    return parts;
}

std::vector<void *> AbstractDynamicMemPool::DoFreePartTensorMems(const std::vector<void *> &,
                                                                 const std::vector<void *> &kept,
                                                                 const std::vector<size_t> &)
{
    return kept;
}

} // namespace mindspore::device
