/* SPDX-License-Identifier: Apache-2.0 */
/* Uses and reports a pool as MindSpore's Ascend layer does, and then asks it for too much. */
#include "../sim/mindspore/pool.h"

#include <sim/acl.h>
#include <sim/mstx.h>

using mindspore::device::AbstractDynamicMemPool;

constexpr size_t MIB = 1 << 20, LIMIT = 200 * MIB;

static void *domain()
{
    return mstxDomainCreateA("mindsporeMemPool");
}

static void report_total(const AbstractDynamicMemPool &pool, const void *address)
{
    mstx_range range = {0, address, pool.mapped};
    mstx_heap heap = {0, 0, &range};
    mstxMemHeapRegister(domain(), &heap);
}

static char *allocate(AbstractDynamicMemPool &pool, size_t size)
{
    void *address = pool.AllocMemBuf(size, false, 0).first;
    mstx_range range = {0, address, size};
    mstx_regions regions = {nullptr, 0, 1, &range, nullptr};
    if (address) {
        mstxMemRegionsRegister(domain(), &regions);
        report_total(pool, address);
    }
    return static_cast<char *>(address);
}

static void release(const AbstractDynamicMemPool &pool, const void *address)
{
    mstx_reference reference = {mstx_reference::MSTX_BY_ADDRESS, address};
    mstx_references references = {1, &reference};
    mstxMemRegionsUnregister(domain(), &references);
    report_total(pool, address);
}

int main(int argc, char **)
{
    aclInit(nullptr);
    aclrtSetDevice(0);
    AbstractDynamicMemPool pool(LIMIT);
    allocate(pool, 10 * MIB);
    for (void *part : pool.AllocContinuousTensorMem({20 * MIB, 30 * MIB}, 0))
        release(pool, part);
    char *whole = allocate(pool, 40 * MIB);
    pool.DoFreePartTensorMems({whole}, {whole + MIB}, {2 * MIB});
    if (argc > 1)
        return pool.AllocContinuousTensorMem({100 * MIB, 50 * MIB}, 0).empty() ? 0 : 1;
    return allocate(pool, 150 * MIB) ? 1 : 0;
}
