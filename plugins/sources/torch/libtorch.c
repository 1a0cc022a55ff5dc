/* SPDX-License-Identifier: Apache-2.0 */
#include "libtorch.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

MS_PROBE_RESOLVER

struct library {
    size_t to_skip;
    char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct library *library = context;
    if (library->to_skip--)
        return 0;
    snprintf(library->path, sizeof library->path, "%s", info->dlpi_name);
    return 1;
}

/* A wheel may carry PyTorch under another name, and its calls come to this probe all the same. */
static void *search_all_libraries(const char *symbol)
{
    Dl_info self;
    dladdr((void *)search_all_libraries, &self);
    void *found = NULL;
    for (size_t number = 0; !found; number++) {
        struct library library = {.to_skip = number};
        if (!dl_iterate_phdr(copy_path, &library))
            break;
        if (*library.path && strcmp(library.path, self.dli_fname) != 0)
            found = MS_PROBE_RESOLVE(symbol, ((const char *const[]){library.path, NULL}));
    }
    return found;
}

void *torch_resolve(void **cache, const char *symbol)
{
    static const char *const usual[] = {"libc10.so", "libtorch_cpu.so", "libtorch_npu.so",
                                        "libcuda.so.1", NULL};
    void *found = MS_PROBE_RESOLVE(symbol, usual);
    if (!found)
        found = search_all_libraries(symbol);
    if (found)
        ms_probe_attached("torch");
    __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    return found;
}
