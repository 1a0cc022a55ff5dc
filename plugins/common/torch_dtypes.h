/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_COMMON_TORCH_DTYPES_H
#define MS_COMMON_TORCH_DTYPES_H

/* By c10::ScalarType. Those left out take one byte and have no name here. */
static const struct {
    const char *name;
    unsigned log_size;
} torch_dtypes[] = {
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

#endif
