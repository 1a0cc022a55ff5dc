/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Pool PYTHON: samples of the small objects that CPython carves from its own arenas, through the
 * allocator hooks of PEP 445. The arenas are the pool's reserved bytes, and belong to no line.
 */
#include "protocol.h"
#include "sampler.h"

enum {
    LARGEST_SMALL_OBJECT = 512,  /* larger ones come from malloc */
    SMALLEST_ARENA = 256 * 1024, /* the arena allocator also serves small stacks of frames */
    DOMAIN_MEM = 1,
    DOMAIN_OBJECT = 2,
};

/* PyMemAllocatorEx. */
struct object_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

/* PyObjectArenaAllocator. */
struct arena_allocator {
    void *context;
    void *(*alloc)(void *context, size_t size);
    void (*free)(void *context, void *arena, size_t size);
};

#define IF_PYTHON __attribute__((weak, visibility("default")))
IF_PYTHON void PyMem_GetAllocator(int domain, struct object_allocator *allocator);
IF_PYTHON void PyMem_SetAllocator(int domain, struct object_allocator *allocator);
IF_PYTHON void PyObject_GetArenaAllocator(struct arena_allocator *allocator);
IF_PYTHON void PyObject_SetArenaAllocator(struct arena_allocator *allocator);

static ms_probe_pool pool = {.name = "PYTHON"};
static struct address_set reported;
static struct sampler sampler = {&pool, &reported};
static THREAD_LOCAL struct countdown countdown;

static struct object_allocator real;
static struct arena_allocator real_arenas;

static inline bool is_unsampled(size_t size)
{
    return size > LARGEST_SMALL_OBJECT || countdown_skip(&countdown, size);
}

static SLOW_PATH void *sampled(void *block, size_t size)
{
    sampler_alloc(&sampler, &countdown, block, size);
    return block;
}

static SLOW_PATH void *sampled_malloc(void *context, size_t size)
{
    return sampled(real.malloc(context, size), size);
}

static void *object_malloc(void *context, size_t size)
{
    return likely(is_unsampled(size)) ? real.malloc(context, size) : sampled_malloc(context, size);
}

static void *object_calloc(void *context, size_t count, size_t size)
{
    if (likely(is_unsampled(count * size)))
        return real.calloc(context, count, size);
    return sampled(real.calloc(context, count, size), count * size);
}

static void *object_realloc(void *context, void *block, size_t size)
{
    /* A failure ends the sample early. That is rare, and cannot make a leak. */
    if (address_set_has(&reported, block))
        sampler_free(&sampler, block);
    unsigned calls_before = realloc_calls;
    void *moved = real.realloc(context, block, size);
    /* A large block that shrinks stays with malloc, and is counted there. */
    return realloc_calls != calls_before || is_unsampled(size) ? moved : sampled(moved, size);
}

static SLOW_PATH void sampled_free(void *context, void *block)
{
    sampler_free(&sampler, block);
    real.free(context, block);
}

static void object_free(void *context, void *block)
{
    if (likely(!address_set_has(&reported, block)))
        real.free(context, block);
    else
        sampled_free(context, block);
}

/* The hooks keep each domain's context, so that they only have to jump to the real function. */
static void hook_objects(void)
{
    sampler.interval = configured_interval() ?: DEFAULT_SAMPLE_INTERVAL;
    PyMem_GetAllocator(DOMAIN_OBJECT, &real);
    for (int domain = DOMAIN_MEM; domain <= DOMAIN_OBJECT; domain++) {
        struct object_allocator present;
        PyMem_GetAllocator(domain, &present);
        if (present.malloc == real.malloc)
            PyMem_SetAllocator(domain, &(struct object_allocator){present.context, object_malloc,
                                                                  object_calloc, object_realloc,
                                                                  object_free});
    }
}

static void change_reserved(int64_t change)
{
    static _Atomic int64_t reserved;
    int64_t total = atomic_fetch_add(&reserved, change) + change;
    ms_probe_emit(&(ms_probe_event){.kind = MS_POOL_SIZE,
                                    .flags = MS_EVENT_SAMPLED,
                                    .device = MS_CPU,
                                    .pool = &pool,
                                    .size = (uint64_t)total});
}

static void *arena_alloc(void *context, size_t size)
{
    /* Python has chosen its allocator by now. With PYTHONMALLOC=malloc, no arena comes first. */
    static atomic_bool started;
    if (!atomic_exchange(&started, true) && size >= SMALLEST_ARENA)
        hook_objects();
    ms_probe_mute();
    void *arena = real_arenas.alloc(context, size);
    ms_probe_unmute();
    if (arena && size >= SMALLEST_ARENA && sampler.interval)
        change_reserved((int64_t)size);
    return arena;
}

static void arena_free(void *context, void *arena, size_t size)
{
    real_arenas.free(context, arena, size);
    if (size >= SMALLEST_ARENA && sampler.interval)
        change_reserved(-(int64_t)size);
}

__attribute__((constructor)) static void hook_arenas(void)
{
    if (!PyMem_GetAllocator || !PyMem_SetAllocator || !PyObject_GetArenaAllocator ||
        !PyObject_SetArenaAllocator)
        return;
    PyObject_GetArenaAllocator(&real_arenas);
    PyObject_SetArenaAllocator(
        &(struct arena_allocator){real_arenas.context, arena_alloc, arena_free});
}
