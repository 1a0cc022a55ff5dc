/* SPDX-License-Identifier: Apache-2.0 */
/* Wraps dlclose(). dlopen() is not wrapped, because its search path depends on its caller. */
#include "unload.h"
#include "probe/stack.h"
#include "python.h"
#include "rules.h"

#include <memscope/probe.h>

#include <dlfcn.h>
#include <errno.h>

struct ms_unloads ms_unloads __attribute__((aligned(64)));

static int read_removals(struct dl_phdr_info *info, size_t size, void *removals)
{
    (void)size;
    *(uint64_t *)removals = info->dlpi_subs;
    return 1;
}

/* Most calls only drop a reference. */
static bool anything_unloaded(uint64_t *removals)
{
    /* A forked child may have inherited the loader's lock from a thread that it does not have. */
    if (!ms_session_is_first())
        return true;
    uint64_t before = *removals;
    dl_iterate_phdr(read_removals, removals);
    return *removals != before;
}

static void end_unloading(void)
{
    /* A fork in a destructor has reset the count. */
    if (__atomic_sub_fetch(&ms_unloads.in_progress, 1, __ATOMIC_SEQ_CST) < 0)
        MS_STORE(ms_unloads.in_progress, 0);
}

/* A program that is done with a library may now delete or rewrite its file. */
static void await_collector(void)
{
    char reply[8];
    if (__atomic_exchange_n(&ms_unloads.unread_modules, false, __ATOMIC_ACQ_REL))
        ms_probe_request("sync", reply, sizeof reply);
}

__attribute__((visibility("default"))) int dlclose(void *handle)
{
    static int (*next)(void *);
    if (!MS_LOAD(next))
        MS_STORE(next, (int (*)(void *))dlsym(RTLD_NEXT, "dlclose"));
    uint64_t removals = 0;
    anything_unloaded(&removals);

    __atomic_add_fetch(&ms_unloads.in_progress, 1, __ATOMIC_SEQ_CST);
    int result = MS_LOAD(next)(handle), saved = errno;
    bool unloaded = anything_unloaded(&removals);
    if (unloaded) {
        ms_interpreter_recheck();
        ms_python_forget();
        __atomic_add_fetch(&ms_unloads.generation, 1, __ATOMIC_SEQ_CST);
        ms_rules_forget();
    }
    end_unloading();
    if (unloaded)
        await_collector();
    errno = saved;
    return result;
}
