/* SPDX-License-Identifier: Apache-2.0 */
/* The half of source.c that is preloaded into the program. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <memscope/probe.h>
#include <stdlib.h>
#include <sys/shm.h>

MS_PROBE_RESOLVER

static ms_probe_pool pool = {.name = "SHM", .level = MS_LEVEL_SYSTEM};

__attribute__((constructor)) static void read_option(void)
{
    const char *name = getenv("MEMSCOPE_SHM_POOL");
    if (name)
        pool.name = name;
    ms_probe_attached("shm");
}

void *shmat(int id, const void *wanted, int flags)
{
    void *(*real)(int, const void *, int);
    *(void **)&real = MS_PROBE_RESOLVE("shmat", NULL);
    void *address = real(id, wanted, flags);
    int error = errno;
    struct shmid_ds segment;
    if ((intptr_t)address != -1 && shmctl(id, IPC_STAT, &segment) == 0)
        ms_probe_alloc(&pool, MS_CPU, (uintptr_t)address, segment.shm_segsz, 0);
    errno = error;
    return address;
}

int shmdt(const void *address)
{
    int (*real)(const void *);
    *(void **)&real = MS_PROBE_RESOLVE("shmdt", NULL);
    ms_probe_free_begin(&pool, (uintptr_t)address, 0);
    int result = real(address);
    ms_probe_free_end((uintptr_t)address, result == 0);
    return result;
}
