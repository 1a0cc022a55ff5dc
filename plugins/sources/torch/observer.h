/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows operators through at::RecordFunction, the hook that PyTorch's profiler uses. Unlike a
 * TorchDispatchMode it covers every thread, and PyTorch runs the same kernels as it does unwatched.
 */
#ifndef MS_TORCH_OBSERVER_H
#define MS_TORCH_OBSERVER_H

#include "schemas.h"
#include "tensors.h"

struct torch_values {
    const struct torch_value *items;
    size_t count;
};

/* operators.c defines these. The end follows on the same thread if the begin returned true. */
bool torch_operator_begin(struct torch_schema *schema, struct torch_values arguments);
void torch_operator_end(struct torch_values results);

/*
 * For the Python package, which calls the first, then torch.add(a, a, out=b) on the same thread,
 * then the second. That call shows where a RecordFunction keeps its fields. Operators are followed
 * from then on, unless the second returns false.
 */
MS_API void ms_torch_measure(const struct torch_layout *layout, const void *a, const void *b);
MS_API bool ms_torch_observe(void);
/* After that, in a job that has already run operators with accesses switched on. */
MS_API void ms_torch_report_late_observer(void);

#endif
