/* SPDX-License-Identifier: Apache-2.0 */
/* Pool events in torch_npu's manner. */
#ifndef SIM_TORCH_NPU_REPORT_H
#define SIM_TORCH_NPU_REPORT_H

#include <stdbool.h>
#include <stdint.h>

/* In releases 7.0 and 7.1 both allocators report in one domain. */
extern bool shares_domain;

#define CACHING_DOMAIN (shares_domain ? "msleaks" : "ptaCaching")

void report_reserved(const char *domain, int device, const void *address, uint64_t total);
void report_region(const char *domain, int device, const void *address, uint64_t size);
void report_release(const char *domain, const void *address);

static inline uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

#endif
