/* SPDX-License-Identifier: Apache-2.0 */
#include "npu_copy.h"

#include <dlfcn.h>

enum { ACL_MEMCPY_DEVICE_TO_HOST = 2 };

/* Python loads the library with local scope. */
static void *acl_function(const char *name)
{
    void *library = dlopen("libascendcl.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *function = dlsym(library, name);
    dlclose(library);
    return function;
}

bool npu_synchronize(void *stream)
{
    int (*synchronize)(void *) = acl_function("aclrtSynchronizeStream");
    return synchronize && synchronize(stream) == 0;
}

bool npu_copy_to_host(void *to, uint64_t from, size_t size)
{
    int (*copy)(void *, size_t, uint64_t, size_t, int) = acl_function("aclrtMemcpy");
    return copy && copy(to, size, from, size, ACL_MEMCPY_DEVICE_TO_HOST) == 0;
}
