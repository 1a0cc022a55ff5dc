/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the real function behind a hook, unseen by the heap source. */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <link.h>
#include <string.h>

bool ms_probe_mute(void)
{
    return ms_this_thread.muted++ == 0;
}

bool ms_probe_unmute(void)
{
    return --ms_this_thread.muted == 0;
}

bool ms_probe_muted(void)
{
    return ms_this_thread.muted;
}

static void *find_in(const char *library, const char *symbol)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return NULL;
    void *found = dlsym(handle, symbol);
    /* A hit keeps its reference: the caller keeps the address, so the library must stay. */
    if (!found)
        dlclose(handle);
    return found;
}

/* A hit by RTLD_NEXT takes no reference, so the program could unload it from under the hook. */
static void keep_loaded(const void *address)
{
    Dl_info owner;
    if (dladdr(address, &owner) && !dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
        dlerror();
}

void *ms_probe_resolve(void *(*next)(const char *symbol), const char *symbol,
                       const char *const *libraries)
{
    int saved_errno = errno;
    ms_probe_mute();
    void *found = next(symbol);
    bool missed = !found;
    if (found && libraries)
        keep_loaded(found);
    /* RTLD_NEXT does not see what was opened RTLD_LOCAL, as Python opens its modules. */
    for (; !found && libraries && *libraries; libraries++)
        found = find_in(*libraries, symbol);
    if (missed)
        dlerror();
    ms_probe_unmute();
    errno = saved_errno;
    return found;
}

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
    *(char *)mempcpy(library->path, info->dlpi_name, strnlen(info->dlpi_name, PATH_MAX - 1)) = 0;
    return 1;
}

/* Preloaded hooks, which might call the asking one, all come before libc. */
static void *find_past_libc(const void *asker, const char *symbol)
{
    Dl_info libc, self;
    if (!dladdr(gnu_get_libc_version(), &libc) || !dladdr(asker, &self))
        return NULL;
    void *found = NULL;
    bool past_libc = false;
    for (size_t number = 0; !found; number++) {
        struct library library; /* copied out: the linker cannot be called during its walk */
        library.to_skip = number;
        if (!dl_iterate_phdr(copy_path, &library))
            break;
        if (past_libc && strcmp(library.path, self.dli_fname) != 0)
            found = find_in(library.path, symbol);
        past_libc |= strcmp(library.path, libc.dli_fname) == 0;
    }
    return found;
}

void *ms_probe_search(void *(*next)(const char *symbol), const char *symbol,
                      const char *const *libraries)
{
    void *found = ms_probe_resolve(next, symbol, libraries);
    if (found)
        return found;
    int saved_errno = errno;
    ms_probe_mute();
    found = find_past_libc((const void *)next, symbol);
    dlerror();
    ms_probe_unmute();
    errno = saved_errno;
    return found;
}
