/* SPDX-License-Identifier: Apache-2.0 */
/* Forgets what is cached about addresses when a library has been unloaded. */
#include "unload.h"
#include "probe/stack.h"
#include "python.h"
#include "rules.h"

#include <memscope/probe.h>

#include <dlfcn.h>
#include <errno.h>

#define MAX_STARTED 4096 /* libraries; past that, each new one counts as a reuse */

struct ms_unloads ms_unloads __attribute__((aligned(64)));

static int read_removals(struct dl_phdr_info *info, size_t size, void *removals)
{
    (void)size;
    *(uint64_t *)removals = info->dlpi_subs;
    return 1;
}

static uint64_t count_removals(void)
{
    uint64_t removals = 0;
    dl_iterate_phdr(read_removals, &removals);
    return removals;
}

static void forget_addresses(void)
{
    ms_interpreter_recheck();
    if (ms_session_forbids_calls())
        return;
    ms_python_forget();
    __atomic_add_fetch(&ms_unloads.generation, 1, __ATOMIC_SEQ_CST);
    ms_rules_forget();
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
    if (__atomic_exchange_n(&ms_unloads.unread_modules, false, __ATOMIC_ACQ_REL))
        ms_probe_request("sync", NULL, 0);
}

__attribute__((visibility("default"))) int dlclose(void *handle)
{
    static int (*next)(void *);
    if (!MS_LOAD(next))
        MS_STORE(next, (int (*)(void *))dlsym(RTLD_NEXT, "dlclose"));
    /* A forked child may have inherited the loader's lock from a thread that it does not have. */
    bool can_count = ms_session_is_first();
    uint64_t before = can_count ? count_removals() : 0;

    __atomic_add_fetch(&ms_unloads.in_progress, 1, __ATOMIC_SEQ_CST);
    int result = MS_LOAD(next)(handle), saved = errno;
    /* Most calls only drop a reference. */
    bool unloaded = !can_count || count_removals() != before;
    if (unloaded)
        forget_addresses();
    end_unloading();
    if (unloaded)
        await_collector();
    errno = saved;
    return result;
}

static void (*next_gmon_start)(void);
static bool watches_loads;

static int find_next_gmon_start(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    bool *is_past_ours = context;
    struct ms_module module = {info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    if (*is_past_ours)
        next_gmon_start = ms_module_symbol(&module, "__gmon_start__");
    *is_past_ours |= ms_module_bytes_left(&module, (uintptr_t)&ms_unloads) > 0;
    return next_gmon_start != NULL;
}

/* Not dlsym(), which allocates when it fails. */
__attribute__((constructor)) static void watch_loads(void)
{
    dl_iterate_phdr(find_next_gmon_start, &(bool){false});
    watches_loads = true;
}

/* Whether a library has started at any of these addresses before. The loader's lock guards it. */
static bool is_reused(struct ms_span span)
{
    static struct ms_span started[MAX_STARTED];
    static size_t count;
    static bool overflowed;
    size_t before = count;
    for (size_t at = count; at--;)
        if (started[at].low < span.high && span.low < started[at].high)
            started[at] = started[--count];
    bool overlaps = count < before;
    overflowed |= count == MAX_STARTED;
    if (!overflowed)
        started[count++] = span;
    return overlaps || overflowed;
}

/*
 * libc, and a library opened with RTLD_DEEPBIND, unload without the hook above. But the start-up
 * code of each library calls gprof's function, if there is one, before any other code runs at the
 * new addresses. The loader holds a lock then, so dl_iterate_phdr() could deadlock.
 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((visibility("default"))) void __gmon_start__(void)
{
    struct ms_module module;
    if (watches_loads && !ms_session_forbids_calls() &&
        ms_module_find((uintptr_t)__builtin_return_address(0), &module) &&
        is_reused(ms_module_span(&module))) {
        __atomic_add_fetch(&ms_unloads.in_progress, 1, __ATOMIC_SEQ_CST);
        forget_addresses();
        end_unloading();
    }
    if (next_gmon_start)
        next_gmon_start();
}
