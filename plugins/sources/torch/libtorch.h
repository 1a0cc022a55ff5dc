/* SPDX-License-Identifier: Apache-2.0 */
/* How the probe reaches PyTorch's C++ libraries, which Python loads late and with local scope. */
#ifndef MS_TORCH_LIBTORCH_H
#define MS_TORCH_LIBTORCH_H

#include "../ascend/hook.h"

#include <stdatomic.h>

/* Declares a C function that stands in for the C++ one with this mangled name. */
#define INTERPOSE(mangled) __asm__(mangled) __attribute__((visibility("default")))

/* c10::Device */
struct torch_device {
    int8_t type;
    int8_t index;
};

enum { TORCH_CPU = 0, TORCH_CUDA = 1, TORCH_PRIVATE_USE = 20 };

/* 0 for a device that memscope has no name for. */
static inline ms_device torch_device_of(struct torch_device device)
{
    switch (device.type) {
    case TORCH_CPU:
        return MS_CPU;
    case TORCH_CUDA:
        return cuda_named_device((uint8_t)device.index);
    case TORCH_PRIVATE_USE:
        return ascend_named_device((uint8_t)device.index);
    default:
        return 0;
    }
}

#define TORCH_FUNCTION(like, symbol)                                                               \
    VENDOR_FUNCTION(like, symbol, "libc10.so", "libtorch_cpu.so", "libtorch_npu.so", "libcuda.so.1")

#endif
