/* SPDX-License-Identifier: Apache-2.0 */
/* Runs operators, asking atb::Probe and calling the Save functions where ATB does. */
#include "atb.h"

#include <sim/acl.h>

#include <stdexcept>

namespace atb
{
#if SIM_RELEASE != 99
static_assert(sizeof(RunnerVariantPack) == 13848, "as ATB's");
static_assert(sizeof(Mki::Tensor) == (SIM_RELEASE == 80 ? 432 : 464), "as MKI's");
#endif

Runner::Runner(std::string name_, std::vector<Runner> nodes)
    : name(std::move(name_)), nodes_(std::move(nodes)), path_(name + "Runner")
{
}

void Runner::Setup(const std::string &path)
{
    if (!set_up_)
        chosen_ = Probe::IsTensorNeedSave({0}, name);
    set_up_ = true;
    if (!path.empty())
        path_ = path;
    for (size_t i = 0; i < nodes_.size(); i++)
        nodes_[i].Setup(path.empty() ? path
                                     : path + "/" + std::to_string(i) + "_" + nodes_[i].name);
}

bool Runner::IsSaveTensor() const
{
    return Probe::IsExecuteCountInRange(0) && chosen_;
}

void Runner::Save(const RunnerVariantPack &pack, const char *suffix) const
{
    if (simulation.with_ir && nodes_.empty())
        StoreUtil::SaveVariantPack(pack.context, pack, path_ + suffix, nullptr);
    else
        StoreUtil::SaveVariantPack(pack.context, pack, path_ + suffix);
}

static Tensor intermediate(const RunnerVariantPack &pack)
{
    Tensor tensor = pack.outTensors.at(0);
    tensor.deviceData = pack.intermediateBuffer;
    return tensor;
}

static std::vector<Tensor> inputs_with_first(const RunnerVariantPack &pack, const Tensor &first)
{
    return {first, pack.inTensors.at(1)};
}

int32_t Runner::Execute(RunnerVariantPack &pack)
{
    if (IsSaveTensor() && Probe::IsSaveTensorBefore())
        Save(pack, "/before");
    const Tensor copy = intermediate(pack);
    int32_t status =
        nodes_.empty() ? RunKernel(pack, 0, {pack.inTensors.at(0)}, copy) : RunNodes(pack);
    if (nodes_.empty() && status == NO_ERROR)
        status = RunKernel(pack, 1, inputs_with_first(pack, copy), pack.outTensors.at(0));
    if (IsSaveTensor() && Probe::IsSaveTensorAfter())
        Save(pack, "/after");
    return status;
}

int32_t Runner::RunNodes(RunnerVariantPack &pack)
{
    std::vector<Tensor> outputs = {pack.inTensors.at(0)};
    int32_t status = NO_ERROR;
    for (size_t i = 0; i < nodes_.size() && status == NO_ERROR; i++) {
        std::vector<Tensor> inputs = inputs_with_first(pack, outputs[0]);
        outputs = {i + 1 == nodes_.size() ? pack.outTensors.at(0) : intermediate(pack)};
        auto child = std::make_unique<RunnerVariantPack>(pack);
        child->inTensors.Assign(inputs);
        child->outTensors.Assign(outputs);
        const uint64_t taken = pack.intermediateBufferSize ? outputs[0].dataSize : 0;
        child->intermediateBuffer += taken;
        child->intermediateBufferSize -= taken;
        status = nodes_[i].Execute(*child);
    }
    return status;
}

static void append(Mki::SVector<Mki::Tensor> &list, const Tensor &from)
{
    Mki::Tensor &to = list.items[list.size++];
    to.dtype = from.dtype;
    to.format = from.format;
    std::copy(from.dims, from.dims + from.dimNum, to.dims.items);
    to.dims.size = from.dimNum;
    to.data = from.deviceData;
    to.dataSize = from.dataSize;
}

static int32_t launch(const char *name, void *stream)
{
    const unsigned number = __atomic_add_fetch(&simulation.launches, 1, __ATOMIC_RELAXED);
    if (number == simulation.throw_at)
        throw std::runtime_error("launch");
    if (number == simulation.scribble_at)
        simulation.victim[5]++;
    void *function;
    return number == simulation.fail_at || aclrtBinaryGetFunction(&simulation, name, &function) ||
                   aclrtLaunchKernel(function, 1, nullptr, 0, stream)
               ? ERROR_INTERNAL_ERROR
               : NO_ERROR;
}

int32_t Runner::RunKernel(RunnerVariantPack &pack, int index, const std::vector<Tensor> &inputs,
                          const Tensor &output)
{
    const char *kernel = index ? "AddKernel" : "CopyKernel";
    const std::string path = path_ + "/" + std::to_string(index) + "_" + kernel;
    auto parameters = std::make_unique<Mki::LaunchParam>();
    for (const Tensor &input : inputs)
        append(parameters->inputs, input);
    append(parameters->outputs, output);

    if (pack.mstxMemRegister)
        pack.mstxMemRegister->Register(pack.workspaceBuffer, pack.workspaceBufferSize);
    if (IsSaveTensor() && Probe::IsSaveTensorBefore())
        StoreUtil::SaveLaunchParam(pack.context, *parameters, path + "/before");
    if (int32_t status = launch(kernel, pack.context))
        return status;
    if (IsSaveTensor() && Probe::IsSaveTensorAfter())
        StoreUtil::SaveLaunchParam(pack.context, *parameters, path + "/after");
    if (pack.mstxMemRegister)
        pack.mstxMemRegister->Unregister();
    return NO_ERROR;
}
} // namespace atb
