/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A PyTorch device over the simulated stack. Its memory is host memory, so each operator runs as
 * its CPU kernel on the same bytes, and what that kernel allocates comes from the caching pool.
 */
#include <sim/acl.h>
#include <sim/torch_npu.h>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>
#include <torch_npu/csrc/core/npu/NPUCachingAllocator.h>

#include <thread>

using namespace c10_npu::NPUCachingAllocator;

namespace
{

constexpr auto NPU = c10::DeviceType::PrivateUse1;
constexpr c10::DeviceIndex DEVICES = 4;

thread_local c10::DeviceIndex current_device;
thread_local c10::StreamId current_stream; /* its ACL handle; 0 is the default stream */
thread_local bool in_kernel;

/* A device is opened only when it is needed, as autograd names every device to its threads. */
void open_device()
{
    int32_t open = -1;
    if (aclrtGetDevice(&open) || open != current_device)
        TORCH_CHECK(aclrtSetDevice(current_device) == ACL_SUCCESS, "cannot open the NPU");
}

struct Guard : c10::impl::NoOpDeviceGuardImpl<NPU> {
    c10::Device exchangeDevice(c10::Device device) const override
    {
        return {NPU, std::exchange(current_device, device.index())};
    }
    c10::Device getDevice() const override
    {
        return {NPU, current_device};
    }
    void setDevice(c10::Device device) const override
    {
        current_device = device.index();
    }
    void uncheckedSetDevice(c10::Device device) const noexcept override
    {
        current_device = device.index();
    }
    c10::DeviceIndex deviceCount() const noexcept override
    {
        return DEVICES;
    }
    c10::Stream getStream(c10::Device device) const noexcept override
    {
        return c10::Stream(c10::Stream::UNSAFE, device, current_stream);
    }
    c10::Stream getDefaultStream(c10::Device device) const override
    {
        return c10::Stream(c10::Stream::DEFAULT, device);
    }
    c10::Stream exchangeStream(c10::Stream stream) const noexcept override
    {
        c10::Stream before = getStream(stream.device());
        current_stream = stream.id();
        caching_use_stream(reinterpret_cast<void *>(current_stream));
        return before;
    }
    void record(void **, const c10::Stream &, c10::DeviceIndex, c10::EventFlag) const override
    {
    }
    void block(void *, const c10::Stream &) const override
    {
    }
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct Hooks : at::PrivateUse1HooksInterface {
    bool isBuilt() const override
    {
        return true;
    }
    bool isAvailable() const override
    {
        return true;
    }
    bool hasPrimaryContext(c10::DeviceIndex) const override
    {
        return true;
    }
};

/* ---- Memory ---- */

std::vector<AllocatorTraceTracker> trackers;

void call_trackers(const caching_trace *trace)
{
    TraceEntry entry{static_cast<TraceEntry::Action>(trace->action),
                     trace->device,
                     reinterpret_cast<int64_t>(trace->address),
                     nullptr,
                     trace->stream,
                     static_cast<int64_t>(trace->size),
                     {0, trace->private_pool}};
    for (const auto &tracker : trackers)
        tracker(entry);
}

std::vector<OomRejectionObserver> rejection_observers;

/* torch_npu detaches the thread; here it is awaited, so that a test knows the order. */
bool is_rejected(size_t size)
{
    const char *settings = getenv("PYTORCH_NPU_ALLOC_CONF");
    if (!settings || !strstr(settings, "throw_on_npumalloc_oom:True"))
        return false;
    size_t available, total, reserved = caching_stats(current_device).reserved;
    if (aclrtGetMemInfo(ACL_HBM_MEM, &available, &total) || reserved + size <= total)
        return false;
    std::thread([=, observers = rejection_observers, device = current_device] {
        for (const auto &observer : observers)
            observer(device, size, reserved, total);
    }).join();
    return true;
}

struct NpuCachingAllocator : NPUAllocator {
    void *raw_alloc(size_t size) override
    {
        open_device();
        void *address = is_rejected(size) ? nullptr : caching_malloc(size);
        TORCH_CHECK_WITH(OutOfMemoryError, address, "NPU out of memory. Tried to allocate ", size,
                         " bytes");
        return address;
    }
    c10::DataPtr allocate(size_t size) override
    {
        void *address = size ? raw_alloc(size) : nullptr;
        return {address, address, caching_free, {NPU, current_device}};
    }
    void copy_data(void *to, const void *from, size_t size) const override
    {
        default_copy_data(to, from, size);
    }
    void attachAllocatorTraceTracker(AllocatorTraceTracker tracker) override
    {
        trackers.push_back(std::move(tracker));
        caching_set_tracker(call_trackers);
    }
    void attachOomRejectionObserver(OomRejectionObserver observer) override
    {
        rejection_observers.push_back(std::move(observer));
    }
    bool initialized() override
    {
        return true;
    }
    void emptyCache(c10::MempoolId_t) override
    {
        caching_empty();
    }
    void recordStream(const c10::DataPtr &data, c10::Stream stream) override
    {
        caching_record_stream(data.get(), reinterpret_cast<void *>(stream.id()));
    }
    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override
    {
        return {};
    }
    void resetPeakStats(c10::DeviceIndex) override
    {
    }
} device_memory;

/* Takes the place of the CPU's allocator, and gives device memory to the kernels of the device. */
struct KernelMemory : c10::Allocator {
    c10::DataPtr allocate(size_t size) override
    {
        if (!in_kernel)
            return c10::GetDefaultCPUAllocator()->allocate(size);
        c10::DataPtr data = device_memory.allocate(size);
        data.unsafe_set_device(c10::kCPU);
        return data;
    }
    static void release(void *address)
    {
        if (caching_owns(address))
            caching_free(address);
        else
            c10::GetDefaultCPUAllocator()->raw_deallocate(address);
    }
    c10::DeleterFnPtr raw_deleter() const override
    {
        return release;
    }
    void copy_data(void *to, const void *from, size_t size) const override
    {
        default_copy_data(to, from, size);
    }
} kernel_memory;

/* ---- Operators ---- */

void copy_shape(const at::Tensor &to, const at::Tensor &from)
{
    if (to.sizes() != from.sizes() || to.strides() != from.strides() ||
        to.storage_offset() != from.storage_offset())
        to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                        from.storage_offset());
}

at::Tensor tensor_like(const at::Tensor &model, c10::Storage storage, c10::DispatchKey key)
{
    auto view = at::detail::make_tensor<c10::TensorImpl>(std::move(storage),
                                                         c10::DispatchKeySet(key), model.dtype());
    copy_shape(view, model);
    return view;
}

/* It has the argument's dispatch keys, which matters in inference mode. */
at::Tensor view_of_argument(const at::Tensor &model, const at::Tensor &argument)
{
    auto view = at::detail::make_tensor<c10::TensorImpl>(
        c10::TensorImpl::VIEW, c10::Storage(argument.storage()), argument.key_set(), model.dtype());
    copy_shape(view, model);
    return view;
}

/* One call of a CPU kernel on device tensors. */
struct Call {
    std::vector<std::pair<at::Tensor, at::Tensor>> arguments; /* on the device, and as on the CPU */
    c10::Device device{NPU, current_device};

    at::Tensor to_cpu(const at::Tensor &tensor)
    {
        if (!tensor.defined() || !tensor.is_privateuseone())
            return tensor;
        device = tensor.device();
        const c10::Storage &storage = tensor.storage();
        c10::Storage alias(c10::Storage::use_byte_size_t(), storage.nbytes(),
                           c10::DataPtr(storage.mutable_data(), c10::kCPU), &kernel_memory, true);
        arguments.emplace_back(tensor, tensor_like(tensor, alias, c10::DispatchKey::CPU));
        return arguments.back().second;
    }

    c10::DataPtr take_data(const c10::Storage &storage) const
    {
        c10::DataPtr data = storage.set_data_ptr({storage.mutable_data(), c10::kCPU});
        data.unsafe_set_device(device);
        return data;
    }

    /* The kernel may have resized an argument. */
    void update_arguments() const
    {
        for (const auto &[tensor, alias] : arguments) {
            if (alias.storage().data_ptr().get_context()) {
                tensor.storage().set_data_ptr(take_data(alias.storage()));
                tensor.storage().set_nbytes(alias.storage().nbytes());
            }
            copy_shape(tensor, alias);
        }
    }

    at::Tensor to_device(const at::Tensor &result) const
    {
        for (const auto &[tensor, alias] : arguments)
            if (result.is_same(alias))
                return tensor;
        if (!result.defined())
            return result;
        for (const auto &[tensor, alias] : arguments)
            if (result.storage().is_alias_of(alias.storage()))
                return view_of_argument(result, tensor);
        if (result.storage().data() && result.storage().data_ptr().get_deleter() != caching_free)
            return result; /* a CPU argument, such as the target of a copy */
        return tensor_like(result,
                           c10::Storage(c10::Storage::use_byte_size_t(), result.storage().nbytes(),
                                        take_data(result.storage()), &device_memory, true),
                           c10::DispatchKey::PrivateUse1);
    }
};

void replace_tensors(c10::IValue &value, const std::function<at::Tensor(const at::Tensor &)> &with)
{
    if (value.isTensor()) {
        value = with(value.toTensor());
    } else if (value.isList()) {
        c10::impl::GenericList list = value.toList().copy();
        for (size_t i = 0; i < list.size(); i++)
            if (list.get(i).isTensor())
                list.set(i, with(list.get(i).toTensor()));
        value = list;
    }
}

void run_on_cpu(const c10::OperatorHandle &op, c10::Stack *stack)
{
    Call call;
    size_t first = stack->size() - op.schema().arguments().size();
    for (size_t i = first; i < stack->size(); i++) {
        c10::IValue &value = (*stack)[i];
        replace_tensors(value, [&](const at::Tensor &tensor) { return call.to_cpu(tensor); });
        if (value.isDevice() && value.toDevice().type() == NPU) {
            if (value.toDevice().has_index())
                call.device = value.toDevice();
            value = c10::Device(c10::kCPU);
        }
    }
    struct Scope {
        c10::DeviceIndex device;
        bool nested = std::exchange(in_kernel, true);
        ~Scope()
        {
            current_device = device;
            in_kernel = nested;
        }
    } scope{std::exchange(current_device, call.device.index())};
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    call.update_arguments();
    for (size_t i = first; i < stack->size(); i++)
        replace_tensors((*stack)[i], [&](const at::Tensor &made) { return call.to_device(made); });
}

void record_stream(const c10::OperatorHandle &, c10::Stack *stack)
{
    c10::Stream stream = torch::jit::pop(*stack).toStream();
    device_memory.recordStream(torch::jit::pop(*stack).toTensor().storage().data_ptr(), stream);
}

} // namespace

TORCH_LIBRARY_IMPL(_, PrivateUse1, library)
{
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    allocator = &device_memory;
    c10::SetAllocator(NPU, &device_memory);
    c10::SetCPUAllocator(&kernel_memory, 1);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    /* These have a kernel for all devices, which would be chosen before the fallback. */
    for (const char *name :
         {"copy_", "convolution", "convolution_backward", "native_layer_norm", "native_group_norm"})
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
    library.impl("record_stream", torch::CppFunction::makeFromBoxedFunction<record_stream>());
}

extern "C" {

C10_EXPORT int backend_device()
{
    return current_device;
}

C10_EXPORT void backend_set_device(int device)
{
    current_device = static_cast<c10::DeviceIndex>(device);
}

C10_EXPORT int64_t backend_exchange_stream(int64_t handle)
{
    return Guard()
        .exchangeStream(c10::Stream(c10::Stream::UNSAFE, {NPU, current_device}, handle))
        .id();
}
}
