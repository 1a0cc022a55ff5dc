/* SPDX-License-Identifier: Apache-2.0 */
#include "tensors.h"
#include "../../common/torch_dtypes.h"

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

struct torch_layout torch_layout;

static const void *word_at(const void *object, uint32_t word)
{
    return (const uint64_t *)object + word;
}

static ms_key dtype_key(uint16_t dtype)
{
    static _Atomic ms_key keys[MS_COUNT(torch_dtypes)];
    if (dtype >= MS_COUNT(torch_dtypes) || !torch_dtypes[dtype].name)
        return 0;
    if (!keys[dtype])
        keys[dtype] = ms_probe_name(torch_dtypes[dtype].name, strlen(torch_dtypes[dtype].name));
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

    unsigned shift =
        geometry->dtype < MS_COUNT(torch_dtypes) ? torch_dtypes[geometry->dtype].log_size : 0;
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
