/* SPDX-License-Identifier: Apache-2.0 */
/* libtorch_npu.so: two allocators that take memory from ACL and report as torch_npu's do. */
#ifndef SIM_TORCH_NPU_H
#define SIM_TORCH_NPU_H

#include <stddef.h>

#pragma GCC visibility push(default)

/* On the thread's device. NULL if the request fails even with the cache emptied. */
void *caching_malloc(size_t size);
void caching_free(void *address);
void caching_empty(void);

/* One buffer for each stream, grown on demand. A free is booked against the latest request. */
void *workspace_malloc(size_t size, void *stream);
void workspace_free(void);

#pragma GCC visibility pop

#endif
