/* SPDX-License-Identifier: Apache-2.0 */
/* The top of an operator's execution, and a model: Model = [Layer = [Demo, Demo], Demo]. */
#include "atb.h"

#include <sim/acl.h>
#include <sim/mstx.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <unistd.h>

namespace atb
{
Operation::Operation(Runner runner) : runner_(std::move(runner)), pack_(new RunnerVariantPack())
{
}

void Operation::Setup()
{
    int32_t device = 0;
    aclrtGetDevice(&device);
    const std::string path = std::to_string(device) + "_" + std::to_string(getpid()) + "/" +
                             std::to_string(setups_++) + "/0_" + runner_.name;
    runner_.Setup(Probe::IsSaveTensorDesc() ? path : "");
}

int32_t Operation::Execute(std::vector<Tensor> inputs, std::vector<Tensor> outputs, char *workspace,
                           uint64_t size, void *stream)
{
    /* As in ATB, the pack outlives the register, and is not told. */
    MstxMemRegister reporter;
    if (SIM_RELEASE != 80 && size && reporter.MstxHeapRegister(workspace, size) == NO_ERROR)
        pack_->mstxMemRegister = &reporter;
    pack_->inTensors.Assign(inputs);
    pack_->outTensors.Assign(outputs);
    pack_->workspaceBuffer = workspace;
    pack_->workspaceBufferSize = size ? SCRATCH_BYTES : 0;
    pack_->intermediateBuffer = workspace + SCRATCH_BYTES;
    pack_->intermediateBufferSize = size - pack_->workspaceBufferSize;
    pack_->context = stream;
    try {
        return runner_.Execute(*pack_);
    } catch (const std::exception &) {
        return ERROR_RT_FAIL;
    }
}
} // namespace atb

namespace
{
using namespace atb;

const uint64_t TENSOR_BYTES = 2048;
char **settings;

long setting(const char *name, long otherwise)
{
    const size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (!strncmp(*word, name, length) && (*word)[length] == '=')
            return strtol(*word + length + 1, nullptr, 10);
    return otherwise;
}

char *allocate(uint64_t size)
{
    void *address;
    if (aclrtMallocAlign32(&address, size, ACL_MEM_MALLOC_HUGE_FIRST))
        abort();
    return static_cast<char *>(address);
}

Tensor make_tensor()
{
    Tensor tensor = {static_cast<int32_t>(setting("dtype", 1)),
                     static_cast<int32_t>(setting("format", 2))};
    tensor.dims[0] = 8;
    tensor.dims[1] = 128;
    tensor.dimNum = 2;
    tensor.deviceData = allocate(tensor.dataSize = TENSOR_BYTES);
    return tensor;
}

Runner make_model(long wrappers)
{
    if (wrappers)
        return Runner("blocks/attention", {make_model(wrappers - 1)});
    const Runner demo("DemoOperation");
    return Runner("Model", {Runner("Layer", {demo, demo}), demo});
}

void run_model()
{
    void *stream;
    if (aclrtSetDevice(setting("device", 0)) || aclrtCreateStream(&stream))
        abort();
    const Tensor x = make_tensor(), y = make_tensor(), out = make_tensor();
    std::vector<Tensor> inputs(setting("inputs", 2), y);
    inputs[0] = x;
    inputs.resize(inputs.size() + setting("absent", 0), Tensor());
    const uint64_t size = SCRATCH_BYTES + (3 + setting("wrappers", 0)) * TENSOR_BYTES;
    char *workspace = allocate(size);
    printf("x=%p y=%p out=%p workspace=%p\n", x.deviceData, y.deviceData, out.deviceData,
           workspace);

    if (simulation.scribble_at)
        simulation.victim = static_cast<char *>(out.deviceData);
    Operation model(make_model(setting("wrappers", 0)));
    for (long round = 1; round <= setting("rounds", 1); round++) {
        if (round <= setting("setups", round))
            model.Setup();
        const uint64_t step = mstxRangeStartA("step start", nullptr);
        const uint64_t offered = round == setting("no_workspace_at", 0) ? 0 : size;
        if (int32_t status = model.Execute(inputs, {out}, workspace, offered, stream))
            printf("status=%d\n", status);
        mstxRangeEnd(step);
    }
    aclrtSynchronizeStream(stream);
}
} // namespace

extern "C" int atb_model_run(char **words)
{
    settings = words;
    simulation.fail_at = setting("fail_at", 0);
    simulation.throw_at = setting("throw_at", 0);
    simulation.scribble_at = setting("scribble_at", 0);
    simulation.with_ir = setting("ir", 0);
    aclInit(nullptr);
    std::vector<std::thread> threads;
    for (long i = 1; i < setting("threads", 1); i++)
        threads.emplace_back(run_model);
    run_model();
    for (std::thread &thread : threads)
        thread.join();
    printf("launches=%u dumps=%u dangling_uses=%u\n", simulation.launches, simulation.dumps,
           simulation.dangling_uses);
    return 0;
}
