/* SPDX-License-Identifier: Apache-2.0 */
/* What a tool may replace. It is apart from its callers, so that no compiler inlines it. */
#include "atb.h"

#include <sim/mstx.h>

#include <set>

const Mki::SVector<Mki::Tensor> &Mki::LaunchParam::GetInTensors() const
{
    return inputs;
}

const Mki::SVector<Mki::Tensor> &Mki::LaunchParam::GetOutTensors() const
{
    return outputs;
}

namespace atb
{
Simulation simulation;

bool Probe::IsTensorNeedSave(const std::vector<int64_t> &, const std::string &)
{
    return false;
}

bool Probe::IsSaveTensorDesc()
{
    return false;
}

bool Probe::IsExecuteCountInRange(uint64_t)
{
    return false;
}

bool Probe::IsSaveTensorBefore()
{
    return false;
}

bool Probe::IsSaveTensorAfter()
{
    return false;
}

void StoreUtil::SaveVariantPack(void *, const RunnerVariantPack &, const std::string &)
{
    simulation.dumps++;
}

void StoreUtil::SaveVariantPack(void *, const RunnerVariantPack &, const std::string &,
                                const Mki::OperationIr *)
{
    simulation.dumps++;
}

void StoreUtil::SaveLaunchParam(void *, const Mki::LaunchParam &, const std::string &)
{
    simulation.dumps++;
}

static thread_local std::set<const MstxMemRegister *> live_registers;

static void *domain()
{
    static void *const atb = mstxDomainCreateA("atb");
    return atb;
}

int32_t MstxMemRegister::MstxHeapRegister(void *workspace, uint64_t size)
{
    live_registers.insert(this);
    const mstx_range range = {0, workspace, size};
    const mstx_heap heap = {0, 0, &range};
    heap_ = mstxMemHeapRegister(domain(), &heap);
    return heap_ ? NO_ERROR : ERROR_INTERNAL_ERROR;
}

MstxMemRegister::~MstxMemRegister()
{
    live_registers.erase(this);
    if (heap_)
        mstxMemHeapUnregister(domain(), heap_);
}

void MstxMemRegister::Register(const void *address, uint64_t size)
{
    if (!live_registers.count(this)) {
        simulation.dangling_uses++;
        return;
    }
    const mstx_range range = {0, address, size};
    const mstx_regions regions = {heap_, 0, 1, &range, &region_};
    mstxMemRegionsRegister(domain(), &regions);
}

void MstxMemRegister::Unregister()
{
    if (!live_registers.count(this))
        return;
    const mstx_reference region = {mstx_reference::MSTX_BY_HANDLE, region_};
    const mstx_references references = {1, &region};
    mstxMemRegionsUnregister(domain(), &references);
}
} // namespace atb
