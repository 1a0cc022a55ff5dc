/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the arguments of ATB's operators and of MKI's kernels. Nothing else knows their layout. */
#ifndef MS_ATB_TENSORS_H
#define MS_ATB_TENSORS_H

#include <memscope/probe.h>

/* A view of ATB's memory, valid while the call lasts. */
struct atb_tensors {
    const struct tensor_layout *layout;
    const char *first;
    size_t count;
};

struct atb_arguments {
    struct atb_tensors inputs;
    struct atb_tensors outputs;
    uint64_t workspace;
    uint64_t workspace_size;
};

struct atb_tensor {
    uint64_t address; /* 0 for one that is absent, or only on the host */
    uint64_t size;
    ms_probe_tensor details;
};

/* Where the layout is not a known one, these two tell the user, and are empty from then on. */
struct atb_arguments atb_operator_arguments(const void *pack);
struct atb_arguments atb_kernel_arguments(const void *launch_param);

struct atb_tensor atb_tensor_at(const struct atb_tensors *tensors, size_t index);

#endif
