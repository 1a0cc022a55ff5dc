/* SPDX-License-Identifier: Apache-2.0 */
/* What the simulated driver's memory calls share. */
#ifndef SIM_HAL_MEMORY_H
#define SIM_HAL_MEMORY_H

#include <sim/hal.h>

#include <stdbool.h>

#define ON_HOST UINT32_MAX /* as a device: there is no limit */

/* Every call holds this lock, which is safe across fork. */
void hal_lock(void);
int hal_unlock(int result);

/* Zeroed pages that the heap source does not see, just as it sees no real device memory. */
void *pages_take(size_t size);
void pages_return(void *pages, size_t size);

int capacity_charge(uint32_t device, uint64_t size, bool huge);
void capacity_refund(uint32_t device, uint64_t size, bool huge);

bool is_reserved(const void *address);
void physicals_close(uint32_t device);

#endif
