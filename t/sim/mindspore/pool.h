/* SPDX-License-Identifier: Apache-2.0 */
/* The base class of MindSpore's pools, with the signatures of the methods that memscope hooks. */
#ifndef SIM_MINDSPORE_POOL_H
#define SIM_MINDSPORE_POOL_H

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace mindspore::device
{

/* Maps pieces of 2 MiB on demand, up to a limit of its own. It never uses an address twice. */
class __attribute__((visibility("default"))) AbstractDynamicMemPool
{
  public:
    explicit AbstractDynamicMemPool(size_t bytes);
    virtual ~AbstractDynamicMemPool() = default;

    std::pair<void *, void *> AllocMemBuf(size_t size, bool persistent, uint32_t stream);
    virtual std::vector<void *> AllocContinuousTensorMem(const std::vector<size_t> &sizes,
                                                         uint32_t stream);
    virtual std::vector<void *> DoFreePartTensorMems(const std::vector<void *> &freed,
                                                     const std::vector<void *> &kept,
                                                     const std::vector<size_t> &sizes);

    size_t mapped = 0;

  private:
    void *take(size_t size);

    char *base = nullptr;
    size_t used = 0, limit;
};

} // namespace mindspore::device

#endif
