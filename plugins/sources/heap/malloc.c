/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Hooks of the malloc family. The real call runs muted, so that what an allocator does through
 * other hooked functions, such as mapping its arenas, is not counted as well.
 */
#include <memscope/probe.h>

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOOK __attribute__((visibility("default")))

MS_PROBE_RESOLVER

static ms_probe_pool heap = {.name = "HEAP", .in_handlers = true};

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
static __thread bool resolving __attribute__((tls_model("initial-exec")));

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
    return &early[at + 1];
}

static bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early < sizeof early;
}

static __attribute__((noinline)) bool resolve(void)
{
    if (resolving)
        return false;
    resolving = true;
#define RESOLVE(name) real.name = MS_PROBE_RESOLVE(#name, NULL)
    RESOLVE(malloc), RESOLVE(calloc), RESOLVE(realloc), RESOLVE(free), RESOLVE(posix_memalign);
    RESOLVE(aligned_alloc), RESOLVE(memalign), RESOLVE(valloc), RESOLVE(pvalloc);
    resolving = false;
    atomic_store_explicit(&resolved, true, memory_order_release);
    return true;
}

static inline bool ready(void)
{
    return __builtin_expect(atomic_load_explicit(&resolved, memory_order_acquire), 1) || resolve();
}

/* An allocator that comes before this probe, and passes nothing on, leaves the hooks unused. */
__attribute__((constructor)) static void check_reach(void)
{
    ms_probe_mute();
    void *(*first_malloc)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*first_free)(void *) = dlsym(RTLD_DEFAULT, "free");
    first_free(first_malloc(1));
    Dl_info owner;
    if (!atomic_load(&resolved) && dladdr(first_malloc, &owner)) {
        char text[512];
        snprintf(text, sizeof text, "the heap was not traced: %.400s has its own malloc",
                 basename(owner.dli_fname));
        ms_probe_notice("untraced", text);
    }
    ms_probe_unmute();
    ms_probe_attached("heap");
}

/* Follows ms_probe_mute() and the real call. */
static inline void *allocated(void *block, size_t size)
{
    if (ms_probe_unmute() && block)
        ms_probe_alloc(&heap, MS_CPU, (uintptr_t)block, size, 0);
    return block;
}

#define TRACED(call, size) (ms_probe_mute(), allocated((call), (size)))

HOOK void *malloc(size_t size)
{
    return ready() ? TRACED(real.malloc(size), size) : early_alloc(size);
}

HOOK void *calloc(size_t count, size_t size)
{
    return ready() ? TRACED(real.calloc(count, size), count * size) : early_alloc(count * size);
}

HOOK void free(void *block)
{
    if (!block || is_early(block) || !ready())
        return;
    if (ms_probe_mute())
        ms_probe_free(&heap, (uintptr_t)block);
    real.free(block);
    ms_probe_unmute();
}

HOOK void *realloc(void *block, size_t size)
{
    if (is_early(block) || !ready()) {
        void *moved = malloc(size);
        size_t old_size = is_early(block) ? ((struct early_unit *)block)[-1].size : 0;
        return moved && old_size ? memcpy(moved, block, old_size < size ? old_size : size) : moved;
    }
    bool releases = ms_probe_mute() && block;
    uintptr_t address = (uintptr_t)block;
    if (releases)
        ms_probe_free_begin(&heap, address, 0);
    void *moved = real.realloc(block, size);
    if (releases)
        ms_probe_free_end(address, moved || !size);
    return allocated(moved, size);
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
    if (!ready())
        return ENOMEM;
    ms_probe_mute();
    int error = real.posix_memalign(block, alignment, size);
    allocated(error ? NULL : *block, size);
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
