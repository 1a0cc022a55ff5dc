/* SPDX-License-Identifier: Apache-2.0 */
/* A libascendcl.so in front of the simulator's libacl_rt.so, with the fault that ODD_ACL names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { MIB = 1 << 20, ACL_ERROR_RT_MEMORY_ALLOCATION = 207001 };

static bool has_fault(const char *name)
{
    const char *fault = getenv("ODD_ACL");
    return fault && strcmp(fault, name) == 0;
}

int aclrtMalloc(void **address, size_t size, int policy)
{
    static char outside_the_driver[1];
    if (getenv("MEMSCOPE_SOCKET") && has_fault("crashes_when_traced"))
        abort();
    if (getenv("MEMSCOPE_SOCKET") && has_fault("refuses_when_traced"))
        return ACL_ERROR_RT_MEMORY_ALLOCATION;
    if (has_fault("bypasses_the_driver")) {
        *address = outside_the_driver;
        return 0;
    }
    return REAL(aclrtMalloc)(address, has_fault("pads") ? size + MIB : size, policy);
}

int aclrtFree(void *address)
{
    if (has_fault("bypasses_the_driver") || has_fault("keeps"))
        return 0;
    return REAL(aclrtFree)(address);
}

int aclrtGetMemInfo(int kind, size_t *available, size_t *total)
{
    static size_t of_another_job;
    int error = REAL(aclrtGetMemInfo)(kind, available, total);
    if (has_fault("uses_twice"))
        *available -= *total - *available;
    if (has_fault("is_shared"))
        *available -= of_another_job += (size_t)100 * MIB;
    return error;
}
