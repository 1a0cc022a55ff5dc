/* SPDX-License-Identifier: Apache-2.0 */
#include "libtorch.h"

#include <dlfcn.h>

MS_PROBE_RESOLVER

void *torch_resolve(void **cache, const char *symbol)
{
    static const char *const usual[] = {"libc10.so", "libtorch_cpu.so", "libtorch_npu.so",
                                        "libcuda.so.1", NULL};
    void *found = MS_PROBE_SEARCH(symbol, usual);
    if (found)
        ms_probe_attached("torch");
    __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    return found;
}
