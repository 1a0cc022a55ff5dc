/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A driver that costs next to nothing and takes no lock, so that all added time is the tracer's.
 * Each thread hands out addresses of its own, with no memory behind them.
 */
#include "sim/hal.h"

#include <stdatomic.h>

#define EXPORT __attribute__((visibility("default")))

static __thread __attribute__((tls_model("initial-exec"))) struct {
    uintptr_t next;
    void *freed;
} own;

static atomic_uintptr_t threads;

EXPORT int halMemAllocInner(void **address, uint64_t size, uint64_t flag)
{
    (void)size, (void)flag;
    if (!own.next)
        own.next = (atomic_fetch_add(&threads, 1) + 1) << 38;
    *address = own.freed ? own.freed : (void *)(own.next += 8192);
    own.freed = NULL;
    return 0;
}

EXPORT int halMemFreeInner(void *address)
{
    own.freed = address;
    return 0;
}

EXPORT int halMemAlloc(void **address, uint64_t size, uint64_t flag)
{
    return halMemAllocInner(address, size, flag);
}

EXPORT int halMemFree(void *address)
{
    return halMemFreeInner(address);
}
