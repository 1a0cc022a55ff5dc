/* SPDX-License-Identifier: Apache-2.0 */
/* Pool events in torch_npu's manner. */
#ifndef SIM_TORCH_NPU_REPORT_H
#define SIM_TORCH_NPU_REPORT_H

#include <stdint.h>

void report_reserved(const char *domain, int device, const void *address, uint64_t total);
void report_region(const char *domain, int device, const void *address, uint64_t size);
void report_release(const char *domain, const void *address);

static inline uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

#endif
