/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the real function behind a hook, unseen by the heap source. */
#include "probe/runtime.h"

#include <dlfcn.h>
#include <errno.h>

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
