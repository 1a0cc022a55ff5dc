/* SPDX-License-Identifier: Apache-2.0 */
/* A program that lowers its own limit of address space gets back the rings that it has not used. */
#include "probe/runtime.h"

#include <errno.h>
#include <sys/resource.h>

static void shrink_rings(uint64_t address_limit)
{
    /* A forked child that joins only now gets rings that fit, and unmaps its parent's. */
    if (ms_runtime.calls_forbidden || ms_is_vfork_child() || !ms_session_join())
        return;
    struct ms_layout layout = ms_runtime.layout;
    struct ms_layout fitted = ms_layout_fit(address_limit, UINT64_MAX);
    uint32_t keep =
        fitted.owned_rings > layout.large_rings ? fitted.owned_rings : layout.large_rings;
    if (keep >= atomic_load(&ms_runtime.owned_limit))
        return;
    /* A thread counts its new ring and then reads the limit, so one of the two sees the other. */
    atomic_store(&ms_runtime.owned_limit, keep);
    uint32_t in_use = atomic_load(&membership()->owned_count);
    layout.owned_rings = keep > in_use ? keep : in_use;
    size_t size = ms_region_size(&layout);
    size_t mapped = atomic_load(&ms_runtime.region_size);
    if (size < mapped && atomic_compare_exchange_strong(&ms_runtime.region_size, &mapped, size))
        ms_unmap((char *)ms_runtime.region + size, mapped - size);
}

/* On 64-bit Linux, each of these functions is this one system call. */
static int set_limit(pid_t pid, int resource, const void *limit, void *old_limit)
{
    if (syscall(SYS_prlimit64, pid, resource, limit, old_limit) != 0)
        return -1;
    int saved_errno = errno;
    if (resource == RLIMIT_AS && limit && (!pid || (uint32_t)pid == membership()->pid))
        shrink_rings(((const struct rlimit *)limit)->rlim_cur);
    errno = saved_errno;
    return 0;
}

HOOK int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    return set_limit(0, resource, limit, NULL);
}

HOOK int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *limit)
{
    return set_limit(0, resource, limit, NULL);
}

HOOK int prlimit(pid_t pid, __rlimit_resource_t resource, const struct rlimit *limit,
                 struct rlimit *old_limit)
{
    return set_limit(pid, resource, limit, old_limit);
}

HOOK int prlimit64(pid_t pid, __rlimit_resource_t resource, const struct rlimit64 *limit,
                   struct rlimit64 *old_limit)
{
    return set_limit(pid, resource, limit, old_limit);
}
