/* SPDX-License-Identifier: Apache-2.0 */
/* Reads NPU memory for the watch. */
#ifndef MS_COMMON_NPU_COPY_H
#define MS_COMMON_NPU_COPY_H

#include <memscope/types.h>

/* Both return false if the program has not loaded AscendCL, or the call fails. */
bool npu_synchronize(void *stream);
bool npu_copy_to_host(void *to, uint64_t from, size_t size);

#endif
