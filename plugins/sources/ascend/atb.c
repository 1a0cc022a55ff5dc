/* SPDX-License-Identifier: Apache-2.0 */
/* Finds ATB's file. A wheel may have renamed it, and a hook that misses it cannot run operators. */
#include "ascend.h"

#include <dlfcn.h>

const char *ascend_atb_file(const void *caller)
{
    static const void *first_caller;
    const void *earlier = NULL;
    if (!__atomic_compare_exchange_n(&first_caller, &earlier, caller, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED))
        caller = earlier;
    Dl_info info;
    return dladdr(caller, &info) ? info.dli_fname : "libatb.so";
}
