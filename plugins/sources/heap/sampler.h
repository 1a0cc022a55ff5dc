/* SPDX-License-Identifier: Apache-2.0 */
/* A pool whose large blocks are all reported, and whose small ones are sampled by bytes. */
#ifndef MS_HEAP_SAMPLER_H
#define MS_HEAP_SAMPLER_H

#include "../../common/sources/probing.h"
#include "address_set.h"
#include "countdown.h"

#include <memscope/probe.h>

#define HOOK __attribute__((visibility("default")))
#define SLOW_PATH __attribute__((noinline))
#define likely(condition) __builtin_expect(!!(condition), 1)

struct sampler {
    ms_probe_pool *pool;
    struct address_set *reported;
    uint32_t interval;
};

/* The option `sample`: 0 if the heap is traced exactly. */
uint32_t configured_interval(void);

/* Follows the real allocation of a block that countdown_skip() has not counted. */
void sampler_alloc(const struct sampler *sampler, struct countdown *countdown, const void *block,
                   size_t size);

/* Precedes the real release. */
static inline void sampler_free(const struct sampler *sampler, const void *block)
{
    if (address_set_remove(sampler->reported, block))
        ms_probe_free(sampler->pool, (uintptr_t)block);
}

/* Counts the thread's calls of realloc(). */
extern THREAD_LOCAL unsigned realloc_calls;

#endif
