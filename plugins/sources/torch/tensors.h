/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads tensors straight from PyTorch's objects. Its accessors may throw, call into Python or copy
 * a lazily cloned tensor; reading cannot. The offsets are measured in the running program.
 */
#ifndef MS_TORCH_TENSORS_H
#define MS_TORCH_TENSORS_H

#include "libtorch.h"

#include <memscope/watch.h>

/* c10::IValue */
struct torch_value {
    const void *payload;
    uint32_t tag;
};

/* In words. python/memscope/_operators.py measures it. */
struct torch_layout {
    uint32_t header; /* of a counted object; a storage's data and a list's items come next */
    uint32_t sizes;  /* in a tensor: its rank, sizes and strides, then offset, count and dtype */
    uint32_t string; /* the size of a std::string */
};

extern struct torch_layout torch_layout;

struct torch_tensor {
    ms_watch_range extent; /* from its first element to its last; address 0 if it has no memory */
    uint64_t bytes;
    ms_probe_tensor facts;
};

typedef void torch_tensor_visitor(const struct torch_tensor *tensor, void *context);

/* Visits the tensor that a value holds, or those of its list, except the empty ones. */
void torch_each_tensor(const struct torch_value *value, torch_tensor_visitor *visit, void *context);

#endif
