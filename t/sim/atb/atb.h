/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A stand-in for ATB and MKI, with their names and layouts. The compiler mangles the names and
 * places the fields, so this checks the probe's spellings and offsets. SIM_RELEASE is 80 for the
 * layout of 8.0, and 99 for one that no release has.
 */
#ifndef SIM_ATB_H
#define SIM_ATB_H

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#ifndef SIM_RELEASE
#define SIM_RELEASE 91
#endif

namespace Mki
{
class OperationIr;

template <class T> struct SVector {
    T items[49];
    size_t size;
};

struct Tensor {
    int32_t dtype;
    int32_t format;
    SVector<int64_t> dims;
#if SIM_RELEASE != 80
    std::vector<int64_t> strides;
    int64_t offset;
#endif
#if SIM_RELEASE == 99
    uint64_t addition;
#endif
    void *data;
    size_t dataSize;
    void *hostData;
};

class LaunchParam
{
  public:
    const SVector<Tensor> &GetInTensors() const;
    const SVector<Tensor> &GetOutTensors() const;
    void *parameter;
    SVector<Tensor> inputs, outputs;
};
} // namespace Mki

namespace atb
{
enum { NO_ERROR = 0, ERROR_INTERNAL_ERROR = 3, ERROR_RT_FAIL = 4 };

struct Tensor {
    int32_t dtype;
    int32_t format;
#if SIM_RELEASE == 99
    uint64_t addition;
#endif
    int64_t dims[8];
    uint64_t dimNum;
    char *deviceData;
    void *hostData;
    uint64_t dataSize;
};

/* A view here: what does not fit inline stays in the caller's vector. */
template <class T> struct SVector {
    void Assign(std::vector<T> &from)
    {
        size = from.size();
        heap = size > 64 ? from.data() : nullptr;
        capacity = heap ? 256 : 0;
        for (size_t i = 0; !heap && i < size; i++)
            items[i] = from[i];
    }
    const T &at(size_t index) const
    {
        return (heap ? heap : items)[index];
    }
    size_t capacity;
    size_t size;
    T items[65];
    T *heap;
};

/* Reports the workspace through mstx. As in ATB, all levels of a graph share one list. */
class MstxMemRegister
{
  public:
    ~MstxMemRegister();
    int32_t MstxHeapRegister(void *workspace, uint64_t size);
    void Register(const void *address, uint64_t size);
    void Unregister();

  private:
    void *heap_ = nullptr;
    void *region_ = nullptr;
};

struct RunnerVariantPack {
    SVector<Tensor> inTensors, outTensors;
    SVector<bool> isInTensorCanFree, isOutTensorNeedMalloc;
    void *hostTilingBuffer, *tilingBuffer;
    uint64_t tilingBufferSize;
    char *workspaceBuffer;
    uint64_t workspaceBufferSize;
    char *intermediateBuffer;
    uint64_t intermediateBufferSize;
    void *argsDeviceBuffer, *argsHostBuffer;
    void *context; /* here, just the stream */
    MstxMemRegister *mstxMemRegister;
};

struct Probe {
    static bool IsTensorNeedSave(const std::vector<int64_t> &ids, const std::string &opType);
    static bool IsSaveTensorDesc();
    static bool IsExecuteCountInRange(uint64_t count);
    static bool IsSaveTensorBefore();
    static bool IsSaveTensorAfter();
};

/* Each of these stands for a copy of every tensor to the host. */
struct StoreUtil {
    static void SaveVariantPack(void *stream, const RunnerVariantPack &, const std::string &path);
    static void SaveVariantPack(void *stream, const RunnerVariantPack &, const std::string &path,
                                const Mki::OperationIr *);
    static void SaveLaunchParam(void *stream, const Mki::LaunchParam &, const std::string &path);
};

struct Simulation {
    unsigned launches, dumps, dangling_uses;
    unsigned fail_at, throw_at, scribble_at; /* the launch, from 1 */
    char *victim;
    bool with_ir;
};
extern Simulation simulation;

/* A chain of nodes if it has any, else the kernels Copy and Add. */
class Runner
{
  public:
    explicit Runner(std::string name, std::vector<Runner> nodes = {});
    void Setup(const std::string &path);
    int32_t Execute(RunnerVariantPack &pack);
    bool IsSaveTensor() const;
    const std::string name;

  private:
    void Save(const RunnerVariantPack &pack, const char *suffix) const;
    int32_t RunNodes(RunnerVariantPack &pack);
    int32_t RunKernel(RunnerVariantPack &pack, int index, const std::vector<Tensor> &inputs,
                      const Tensor &output);
    std::vector<Runner> nodes_;
    std::string path_;
    bool chosen_ = false, set_up_ = false;
};

class Operation
{
  public:
    explicit Operation(Runner runner);
    void Setup();
    int32_t Execute(std::vector<Tensor> inputs, std::vector<Tensor> outputs, char *workspace,
                    uint64_t size, void *stream);

  private:
    Runner runner_;
    std::unique_ptr<RunnerVariantPack> pack_;
    unsigned setups_ = 0;
};

const uint64_t SCRATCH_BYTES = 4096;
} // namespace atb

#endif
