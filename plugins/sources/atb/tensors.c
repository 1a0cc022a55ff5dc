/* SPDX-License-Identifier: Apache-2.0 */
/* No symbol or version tells of a new layout, so every value is checked before it is trusted. */
#include "tensors.h"

#include "../ascend/atb.h"

#include <stdio.h>
#include <string.h>

/* Offsets in a tensor. All layouts begin with the dtype, the format and the dimensions. */
struct tensor_layout {
    size_t stride, rank, address, size;
    size_t max_rank;
};

enum { TENSOR_DTYPE = 0, TENSOR_FORMAT = 4, TENSOR_SHAPE = 8 };

static const struct tensor_layout atb_layout = {104, 72, 80, 96, 8};
static const struct tensor_layout mki_layouts[] = {
    {464, 400, 440, 448, 48}, /* from 8.1 */
    {432, 400, 408, 416, 48}, /* 8.0 */
};

/* atb::SVector<Tensor> */
struct atb_vector {
    uint64_t capacity;
    uint64_t count;
    char slots[65][104];
    const char *heap;
};

/* atb::RunnerVariantPack, as far as all releases agree. */
struct pack {
    struct atb_vector inputs, outputs;
    char flags_and_tiling[216];
    uint64_t scratch, scratch_size;
    uint64_t intermediates, intermediates_size;
};

_Static_assert(offsetof(struct pack, scratch) == 13784, "the layout of RunnerVariantPack");

enum { ATB_MAX_INLINE = 64, ATB_MAX_ON_HEAP = 256, MKI_SLOTS = 49, MKI_MAX = 48 };

#define MAX_BYTES (UINT64_C(1) << 42) /* more than any device has, and less than most pointers */
#define MIN_ADDRESS 65536
#define MAX_ADDRESS (UINT64_C(1) << 56)

static const char *const dtype_names[] = {
    [0] = "ACL_FLOAT",          [1] = "ACL_FLOAT16",      [2] = "ACL_INT8",
    [3] = "ACL_INT32",          [4] = "ACL_UINT8",        [6] = "ACL_INT16",
    [7] = "ACL_UINT16",         [8] = "ACL_UINT32",       [9] = "ACL_INT64",
    [10] = "ACL_UINT64",        [11] = "ACL_DOUBLE",      [12] = "ACL_BOOL",
    [13] = "ACL_STRING",        [16] = "ACL_COMPLEX64",   [17] = "ACL_COMPLEX128",
    [27] = "ACL_BF16",          [29] = "ACL_INT4",        [30] = "ACL_UINT1",
    [33] = "ACL_COMPLEX32",     [34] = "ACL_HIFLOAT8",    [35] = "ACL_FLOAT8_E5M2",
    [36] = "ACL_FLOAT8_E4M3FN", [37] = "ACL_FLOAT8_E8M0", [38] = "ACL_FLOAT6_E3M2",
    [39] = "ACL_FLOAT6_E2M3",   [40] = "ACL_FLOAT4_E2M1", [41] = "ACL_FLOAT4_E1M2",
};

static const char *const format_names[] = {
    [0] = "ACL_FORMAT_NCHW",
    [1] = "ACL_FORMAT_NHWC",
    [2] = "ACL_FORMAT_ND",
    [3] = "ACL_FORMAT_NC1HWC0",
    [4] = "ACL_FORMAT_FRACTAL_Z",
    [12] = "ACL_FORMAT_NC1HWC0_C04",
    [16] = "ACL_FORMAT_HWCN",
    [27] = "ACL_FORMAT_NDHWC",
    [29] = "ACL_FORMAT_FRACTAL_NZ",
    [30] = "ACL_FORMAT_NCDHW",
    [32] = "ACL_FORMAT_NDC1HWC0",
    [33] = "ACL_FRACTAL_Z_3D",
    [35] = "ACL_FORMAT_NC",
    [47] = "ACL_FORMAT_NCL",
    [50] = "ACL_FORMAT_FRACTAL_NZ_C0_16",
    [51] = "ACL_FORMAT_FRACTAL_NZ_C0_32",
    [52] = "ACL_FORMAT_FRACTAL_NZ_C0_2",
    [53] = "ACL_FORMAT_FRACTAL_NZ_C0_4",
    [54] = "ACL_FORMAT_FRACTAL_NZ_C0_8",
};

struct codes {
    const char *const *names;
    size_t count;
    ms_key keys[64];
};

static struct codes dtypes = {dtype_names, MS_COUNT(dtype_names)};
static struct codes formats = {format_names, MS_COUNT(format_names)};

static __attribute__((noinline)) ms_key name_code(struct codes *codes, int32_t code)
{
    if ((uint32_t)code >= codes->count || !codes->names[code]) {
        char number[16];
        return ms_probe_name(number, (size_t)snprintf(number, sizeof number, "%d", code));
    }
    ms_key key = ms_probe_name(codes->names[code], strlen(codes->names[code]));
    __atomic_store_n(&codes->keys[code], key, __ATOMIC_RELEASE);
    return key;
}

static ms_key key_of_code(struct codes *codes, const char *field)
{
    int32_t code = *(const int32_t *)field;
    bool listed = (uint32_t)code < MS_COUNT(codes->keys);
    ms_key key = listed ? __atomic_load_n(&codes->keys[code], __ATOMIC_ACQUIRE) : 0;
    return key ? key : name_code(codes, code);
}

static uint64_t word_at(const char *object, size_t offset)
{
    return *(const uint64_t *)(object + offset);
}

struct atb_tensor atb_tensor_at(const struct atb_tensors *tensors, size_t index)
{
    const struct tensor_layout *layout = tensors->layout;
    const char *tensor = tensors->first + index * layout->stride;
    return (struct atb_tensor){
        .address = word_at(tensor, layout->address),
        .size = word_at(tensor, layout->size),
        .details = {.dtype = key_of_code(&dtypes, tensor + TENSOR_DTYPE),
                    .format = key_of_code(&formats, tensor + TENSOR_FORMAT),
                    .shape = (const int64_t *)(tensor + TENSOR_SHAPE),
                    .rank = (uint32_t)word_at(tensor, layout->rank)},
    };
}

static bool are_plausible(const struct atb_tensors *tensors)
{
    const struct tensor_layout *layout = tensors->layout;
    for (size_t i = 0; i < tensors->count; i++) {
        const char *tensor = tensors->first + i * layout->stride;
        if (word_at(tensor, layout->rank) > layout->max_rank ||
            word_at(tensor, layout->size) > MAX_BYTES)
            return false;
    }
    return true;
}

static bool is_plausible_pointer(uintptr_t address)
{
    return address % sizeof(uint64_t) == 0 && address >= MIN_ADDRESS && address < MAX_ADDRESS;
}

/* In an unknown layout the pointer is garbage, so it is followed only if all fields look valid. */
static bool view_atb_vector(const struct atb_vector *vector, struct atb_tensors *view)
{
    uintptr_t heap = (uintptr_t)vector->heap;
    if (vector->capacity > ATB_MAX_ON_HEAP ||
        vector->count > (heap ? ATB_MAX_ON_HEAP : ATB_MAX_INLINE) ||
        (heap && !is_plausible_pointer(heap)))
        return false;
    *view =
        (struct atb_tensors){&atb_layout, heap ? vector->heap : vector->slots[0], vector->count};
    return are_plausible(view);
}

static struct atb_arguments reject_layout(bool *unknown)
{
    static bool told;
    __atomic_store_n(unknown, true, __ATOMIC_RELAXED);
    if (!__atomic_exchange_n(&told, true, __ATOMIC_RELAXED))
        ms_probe_notice("atb", "this release of ATB lays out its tensors in an unknown way: "
                               "operators and kernels are shown without them");
    return (struct atb_arguments){0};
}

/*
 * The caller's workspace is the kernels' scratch, and then the intermediate tensors. A node of a
 * graph may have parts of the two that lie apart, and the gap between them is not its own.
 */
static void find_workspace(const struct pack *pack, struct atb_arguments *arguments)
{
    bool adjoin = pack->scratch + pack->scratch_size == pack->intermediates;
    if (pack->scratch_size) {
        arguments->workspace = pack->scratch;
        arguments->workspace_size = pack->scratch_size + (adjoin ? pack->intermediates_size : 0);
    } else if (pack->intermediates_size) {
        arguments->workspace = pack->intermediates;
        arguments->workspace_size = pack->intermediates_size;
    }
}

struct atb_arguments atb_operator_arguments(const void *variant_pack)
{
    static bool unknown;
    const struct pack *pack = variant_pack;
    struct atb_arguments arguments = {0};
    if (__atomic_load_n(&unknown, __ATOMIC_RELAXED) || pack->scratch_size > MAX_BYTES ||
        pack->intermediates_size > MAX_BYTES ||
        !view_atb_vector(&pack->inputs, &arguments.inputs) ||
        !view_atb_vector(&pack->outputs, &arguments.outputs))
        return reject_layout(&unknown);
    find_workspace(pack, &arguments);
    return arguments;
}

static bool view_mki_vector(const char *vector, const struct tensor_layout *layout,
                            struct atb_tensors *view)
{
    *view = (struct atb_tensors){layout, vector, word_at(vector, MKI_SLOTS * layout->stride)};
    return view->count <= MKI_MAX && are_plausible(view);
}

typedef const char *mki_accessor(const void *launch_param);

struct atb_arguments atb_kernel_arguments(const void *launch_param)
{
    static bool unknown;
    if (__atomic_load_n(&unknown, __ATOMIC_RELAXED))
        return (struct atb_arguments){0};
    mki_accessor *get_inputs = ATB_REAL(mki_accessor, "_ZNK3Mki11LaunchParam12GetInTensorsEv");
    mki_accessor *get_outputs = ATB_REAL(mki_accessor, "_ZNK3Mki11LaunchParam13GetOutTensorsEv");
    if (!get_inputs || !get_outputs)
        return reject_layout(&unknown);

    /* The two vectors are neighbours, so their distance gives the size of a tensor. */
    const char *inputs = get_inputs(launch_param), *outputs = get_outputs(launch_param);
    struct atb_arguments arguments = {0};
    for (size_t i = 0; i < MS_COUNT(mki_layouts); i++) {
        const struct tensor_layout *layout = &mki_layouts[i];
        if (outputs == inputs + MKI_SLOTS * layout->stride + sizeof(uint64_t) &&
            view_mki_vector(inputs, layout, &arguments.inputs) &&
            view_mki_vector(outputs, layout, &arguments.outputs))
            return arguments;
    }
    return reject_layout(&unknown);
}
