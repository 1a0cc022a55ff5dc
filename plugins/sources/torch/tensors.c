/* SPDX-License-Identifier: Apache-2.0 */
#include "tensors.h"

#include <string.h>

enum { TAG_TENSOR = 1, INLINE_RANK = 5 };

/* The run of fields in c10::TensorImpl that starts with its SizesAndStrides. */
struct geometry {
    size_t rank;
    union {
        const int64_t *spilled; /* sizes, then strides */
        int64_t held[2 * INLINE_RANK];
    };
    int64_t offset;
    int64_t count;
    uint16_t dtype;
};

/* c10::DataPtr */
struct storage {
    uint64_t address;
    void *owner[2];
    struct torch_device device;
};

/* By c10::ScalarType. Those left out take one byte and have no name here. */
static const struct {
    const char *name;
    unsigned log_size;
} dtypes[] = {
    [0] = {"torch.uint8", 0},
    [1] = {"torch.int8", 0},
    [2] = {"torch.int16", 1},
    [3] = {"torch.int32", 2},
    [4] = {"torch.int64", 3},
    [5] = {"torch.float16", 1},
    [6] = {"torch.float32", 2},
    [7] = {"torch.float64", 3},
    [8] = {"torch.complex32", 2},
    [9] = {"torch.complex64", 3},
    [10] = {"torch.complex128", 4},
    [11] = {"torch.bool", 0},
    [12] = {"torch.qint8", 0},
    [13] = {"torch.quint8", 0},
    [14] = {"torch.qint32", 2},
    [15] = {"torch.bfloat16", 1},
    [22] = {"torch.bits16", 1},
    [23] = {"torch.float8_e5m2", 0},
    [24] = {"torch.float8_e4m3fn", 0},
    [25] = {"torch.float8_e5m2fnuz", 0},
    [26] = {"torch.float8_e4m3fnuz", 0},
    [27] = {"torch.uint16", 1},
    [28] = {"torch.uint32", 2},
    [29] = {"torch.uint64", 3},
    [44] = {"torch.float8_e8m0fnu", 0},
    [45] = {"torch.float4_e2m1fn_x2", 0},
};

struct torch_layout torch_layout;

static const void *word_at(const void *object, uint32_t word)
{
    return (const uint64_t *)object + word;
}

static ms_key dtype_key(uint16_t dtype)
{
    static _Atomic ms_key keys[MS_COUNT(dtypes)];
    if (dtype >= MS_COUNT(dtypes) || !dtypes[dtype].name)
        return 0;
    if (!keys[dtype])
        keys[dtype] = ms_probe_name(dtypes[dtype].name, strlen(dtypes[dtype].name));
    return keys[dtype];
}

static void visit_tensor(const void *object, torch_tensor_visitor *visit, void *context)
{
    const struct geometry *geometry = word_at(object, torch_layout.sizes);
    bool spilled = geometry->rank > INLINE_RANK;
    const int64_t *sizes = spilled ? geometry->spilled : geometry->held;
    const int64_t *strides = sizes + (spilled ? geometry->rank : INLINE_RANK);
    uint64_t count = 1;
    uint64_t span = 1;
    for (size_t i = 0; i < geometry->rank; i++) {
        if (sizes[i] == 0)
            return;
        count *= (uint64_t)sizes[i];
        span += (uint64_t)(sizes[i] - 1) * (uint64_t)strides[i];
    }

    unsigned shift = geometry->dtype < MS_COUNT(dtypes) ? dtypes[geometry->dtype].log_size : 0;
    struct torch_tensor tensor = {
        .extent.size = span << shift,
        .bytes = (count < span ? count : span) << shift, /* a broadcast repeats its elements */
        .facts = {.dtype = dtype_key(geometry->dtype), .shape = sizes},
    };
    tensor.facts.rank = geometry->rank < MS_MAX_RANK ? (uint32_t)geometry->rank : MS_MAX_RANK;
    const void *owner = *(const void *const *)word_at(object, torch_layout.header);
    const struct storage *storage = owner ? word_at(owner, torch_layout.header) : NULL;
    if (storage && storage->address) {
        tensor.extent.address = storage->address + ((uint64_t)geometry->offset << shift);
        tensor.extent.device = torch_device_of(storage->device);
    }
    visit(&tensor, context);
}

static bool is_tensor_list(const struct torch_value *value)
{
    return TORCH_FUNCTION(is_tensor_list, "_ZNK3c106IValue12isTensorListEv")(value) ||
           TORCH_FUNCTION(is_tensor_list, "_ZNK3c106IValue20isOptionalTensorListEv")(value);
}

void torch_each_tensor(const struct torch_value *value, torch_tensor_visitor *visit, void *context)
{
    if (value->tag == TAG_TENSOR) {
        visit_tensor(value->payload, visit, context);
    } else if (is_tensor_list(value)) {
        const struct torch_value *const *vector = word_at(value->payload, torch_layout.header);
        for (const struct torch_value *item = vector[0]; item != vector[1]; item++)
            if (item->tag == TAG_TENSOR)
                visit_tensor(item->payload, visit, context);
    }
}
