/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Hooks of the malloc family. The real call runs muted, so that what an allocator does through
 * other hooked functions, such as mapping its arenas, is not counted as well. glibc's allocator
 * calls no hooked function, so a call that is not sampled jumps straight to it.
 */
#include "sampler.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

MS_PROBE_RESOLVER

static ms_probe_pool heap = {.name = "HEAP", .in_handlers = true};
static struct address_set reported; /* if the heap is sampled */
static struct sampler sampler = {&heap, &reported};
static THREAD_LOCAL struct countdown countdown;
THREAD_LOCAL unsigned realloc_calls;

/* The sampling interval once calls may skip the slow path, else 0. */
static atomic_size_t fast_below;

static struct {
    __typeof__(malloc) *malloc;
    __typeof__(calloc) *calloc;
    __typeof__(realloc) *realloc;
    __typeof__(free) *free;
    __typeof__(posix_memalign) *posix_memalign;
    __typeof__(aligned_alloc) *aligned_alloc;
    __typeof__(memalign) *memalign;
    __typeof__(valloc) *valloc;
    __typeof__(pvalloc) *pvalloc;
} real;

static atomic_bool resolved;
static THREAD_LOCAL bool resolving;

/* Serves what dlsym allocates while it looks for the real allocator. Never reused, so zeroed. */
static struct early_unit {
    _Alignas(16) size_t size;
} early[1024];
static atomic_size_t early_used;

static void *early_alloc(size_t size)
{
    size_t units = size / sizeof *early + 2;
    size_t at = atomic_fetch_add(&early_used, units);
    if (units > MS_COUNT(early) || at > MS_COUNT(early) - units)
        return NULL;
    early[at].size = size;
    /* In the set, its free() takes the slow path. */
    return address_set_add(&reported, &early[at + 1]) ? &early[at + 1] : NULL;
}

static bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early < sizeof early;
}

static SLOW_PATH bool resolve(void)
{
    if (resolving)
        return false;
    resolving = true;
#define RESOLVE(name) real.name = MS_PROBE_RESOLVE(#name, NULL)
    RESOLVE(malloc), RESOLVE(calloc), RESOLVE(realloc), RESOLVE(free), RESOLVE(posix_memalign);
    RESOLVE(aligned_alloc), RESOLVE(memalign), RESOLVE(valloc), RESOLVE(pvalloc);
    sampler.interval = configured_interval();
    resolving = false;
    atomic_store_explicit(&resolved, true, memory_order_release);
    return true;
}

static inline bool ready(void)
{
    return __builtin_expect(atomic_load_explicit(&resolved, memory_order_acquire), 1) || resolve();
}

/* An allocator that comes before this probe, and passes nothing on, leaves the hooks unused. */
__attribute__((constructor)) static void check_hooks_are_used(void)
{
    ms_probe_mute();
    void *(*first_malloc)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*first_free)(void *) = dlsym(RTLD_DEFAULT, "free");
    /* Even one block would move all later ones, and so change what malloc keeps. */
    if (library_of(first_malloc) == library_of(&heap))
        ready();
    else
        first_free(first_malloc(1));
    Dl_info owner;
    if (!atomic_load(&resolved) && dladdr(first_malloc, &owner)) {
        char text[512];
        snprintf(text, sizeof text, "the heap was not traced: %.400s has its own malloc",
                 basename(owner.dli_fname));
        ms_probe_notice("untraced", text);
    }
    if (atomic_load(&resolved) && library_of(real.malloc) == library_of(gnu_get_libc_version()))
        atomic_store(&fast_below, sampler.interval);
    ms_probe_unmute();
    ms_probe_attached("heap");
}

/* Whether the call can go straight to the real allocator. It has then been counted. */
static inline bool is_unsampled(size_t size)
{
    return likely(size < atomic_load_explicit(&fast_below, memory_order_acquire) &&
                  countdown_skip(&countdown, size));
}

static inline bool is_unreported(const void *block)
{
    return likely(atomic_load_explicit(&fast_below, memory_order_acquire) &&
                  !address_set_has(&reported, block));
}

/* No object can be as large as PTRDIFF_MAX, so such a request does not fail for lack of memory. */
static SLOW_PATH void report_failure(size_t size)
{
    if (!size || size >= PTRDIFF_MAX || errno != ENOMEM || !ms_probe_wants())
        return;
    ms_probe_emit(&(ms_probe_event){.kind = MS_OOM,
                                    .flags = sampler.interval ? MS_EVENT_SAMPLED : 0,
                                    .device = MS_CPU,
                                    .pool = &heap,
                                    .size = size});
    errno = ENOMEM;
}

/* Follows ms_probe_mute() and the real call. */
static inline void *allocated(void *block, size_t size)
{
    bool outermost = ms_probe_unmute();
    if (sampler.interval)
        sampler_alloc(&sampler, &countdown, block, size);
    else if (outermost && block)
        ms_probe_alloc(&heap, MS_CPU, (uintptr_t)block, size, 0);
    if (!likely(block) && outermost)
        report_failure(size);
    return block;
}

#define TRACED(call, size) (ms_probe_mute(), allocated((call), (size)))

/* Separate from the hook, so that the hook needs no stack frame. */
static SLOW_PATH void *traced_malloc(size_t size)
{
    return ready() ? TRACED(real.malloc(size), size) : early_alloc(size);
}

HOOK void *malloc(size_t size)
{
    return is_unsampled(size) ? real.malloc(size) : traced_malloc(size);
}

HOOK void *calloc(size_t count, size_t size)
{
    if (is_unsampled(count * size))
        return real.calloc(count, size);
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        total = SIZE_MAX;
    return ready() ? TRACED(real.calloc(count, size), total) : early_alloc(total);
}

static SLOW_PATH void traced_free(void *block)
{
    if (!block || is_early(block) || !ready())
        return;
    bool outermost = ms_probe_mute();
    if (sampler.interval)
        sampler_free(&sampler, block);
    else if (outermost)
        ms_probe_free(&heap, (uintptr_t)block);
    real.free(block);
    ms_probe_unmute();
}

HOOK void free(void *block)
{
    if (is_unreported(block))
        real.free(block);
    else
        traced_free(block);
}

static SLOW_PATH void *traced_realloc(void *block, size_t size)
{
    if (is_early(block) || !ready()) {
        void *moved = malloc(size);
        size_t old_size = is_early(block) ? ((struct early_unit *)block)[-1].size : 0;
        return moved && old_size ? memcpy(moved, block, old_size < size ? old_size : size) : moved;
    }
    bool releases = ms_probe_mute() && block;
    uintptr_t address = (uintptr_t)block;
    if (sampler.interval)
        releases = address_set_remove(&reported, block);
    if (releases)
        ms_probe_free_begin(&heap, address, 0);
    void *moved = real.realloc(block, size);
    bool released = moved || !size;
    if (releases && !released && sampler.interval)
        address_set_add(&reported, block);
    if (releases)
        ms_probe_free_end(address, released);
    return allocated(moved, size);
}

HOOK void *realloc(void *block, size_t size)
{
    realloc_calls++;
    return is_unreported(block) && is_unsampled(size) ? real.realloc(block, size)
                                                      : traced_realloc(block, size);
}

HOOK void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return realloc(block, total);
    errno = ENOMEM;
    return NULL;
}

HOOK int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (is_unsampled(size))
        return real.posix_memalign(block, alignment, size);
    if (!ready())
        return ENOMEM;
    ms_probe_mute();
    int error = real.posix_memalign(block, alignment, size);
    allocated(error ? NULL : *block, error == EINVAL ? 0 : size);
    return error;
}

HOOK void *aligned_alloc(size_t alignment, size_t size)
{
    return ready() ? TRACED(real.aligned_alloc(alignment, size), size) : NULL;
}

HOOK void *memalign(size_t alignment, size_t size)
{
    return ready() ? TRACED(real.memalign(alignment, size), size) : NULL;
}

HOOK void *valloc(size_t size)
{
    return ready() ? TRACED(real.valloc(size), size) : NULL;
}

HOOK void *pvalloc(size_t size)
{
    return ready() ? TRACED(real.pvalloc(size), size) : NULL;
}
