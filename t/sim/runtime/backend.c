/* SPDX-License-Identifier: Apache-2.0 */
/* libruntime_v100.so: chooses the page size, and falls back from huge pages to normal ones. */
#include "runtime.h"

#define HUGE_THRESHOLD (1 << 20)

int backend_allocate(void **out, uint64_t size, uint32_t type, uint64_t flag)
{
    if (type & RT_GIANT_ONLY)
        return halMemAlloc(out, size, flag | HAL_GIANT);
    flag |= HAL_ALIGN_512;
    if (type & RT_HUGE_ONLY)
        return halMemAlloc(out, size, flag | HAL_HUGE);
    if (!(type & RT_NORMAL_ONLY) && size > HUGE_THRESHOLD &&
        halMemAlloc(out, size, flag | HAL_HUGE) == HAL_OK)
        return HAL_OK;
    return halMemAlloc(out, size, flag);
}
