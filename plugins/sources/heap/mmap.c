/* SPDX-License-Identifier: Apache-2.0 */
/* Hooks of the mmap family. A mapping counts while it is anonymous and can be used. */
#include "protocol.h"
#include "sampler.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

MS_PROBE_RESOLVER

static ms_probe_pool mappings = {.name = MMAP_POOL, .in_handlers = true};

/* Until these are set the hooks call the kernel: an allocator that is starting up cannot dlsym. */
static __typeof__(mmap) *real_mmap;
static __typeof__(munmap) *real_munmap;
static __typeof__(mremap) *real_mremap;
static __typeof__(mprotect) *real_mprotect;

static atomic_bool has_reserved;

__attribute__((constructor)) static void resolve(void)
{
    real_mmap = MS_PROBE_RESOLVE("mmap", NULL);
    real_munmap = MS_PROBE_RESOLVE("munmap", NULL);
    real_mremap = MS_PROBE_RESOLVE("mremap", NULL);
    real_mprotect = MS_PROBE_RESOLVE("mprotect", NULL);
}

static size_t whole_pages(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (size + page - 1) & ~(page - 1);
}

static void send_call(enum mapping_call call, const void *start, size_t size)
{
    struct mapping_message message = {call, (uintptr_t)start, whole_pages(size)};
    if (call == MAPPING_RESERVED || call == MAPPING_PROTECTED)
        has_reserved = true;
    ms_probe_send(ms_probe_name("heap", sizeof "heap" - 1), &message, sizeof message,
                  call == MAPPING_REMAPPED || call == MAPPING_UNPROTECTED);
}

HOOK void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    bool traced = !ms_probe_muted();
    bool replaces = traced && flags & MAP_FIXED && size;
    if (replaces)
        ms_probe_free_begin(&mappings, (uintptr_t)hint, whole_pages(size));
    void *start = real_mmap ? real_mmap(hint, size, protection, flags, fd, offset)
                            : (void *)syscall(SYS_mmap, hint, size, protection, flags, fd, offset);
    if (replaces)
        ms_probe_free_end((uintptr_t)hint, start != MAP_FAILED);
    if (start == MAP_FAILED)
        return start;
    if (flags & MAP_FIXED && has_reserved)
        send_call(MAPPING_UNMAPPED, start, size);
    if (!traced || !(flags & MAP_ANONYMOUS))
        return start;
    /* PROT_NONE only reserves addresses, often terabytes of them. */
    if (protection == PROT_NONE)
        send_call(MAPPING_RESERVED, start, size);
    else
        ms_probe_alloc(&mappings, MS_CPU, (uintptr_t)start, whole_pages(size), 0);
    return start;
}

HOOK void *mmap64(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
    __attribute__((alias("mmap")));

HOOK int munmap(void *start, size_t size)
{
    /* Muted or not: a span that holds no traced block changes nothing. */
    if (has_reserved)
        send_call(MAPPING_UNMAPPED, start, size);
    if (size)
        ms_probe_free_begin(&mappings, (uintptr_t)start, whole_pages(size));
    int result = real_munmap ? real_munmap(start, size) : (int)syscall(SYS_munmap, start, size);
    if (size)
        ms_probe_free_end((uintptr_t)start, result == 0);
    return result;
}

HOOK void *mremap(void *start, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *target = flags & ~MREMAP_MAYMOVE ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    bool traced = !ms_probe_muted() && old_size;
    bool replaces = traced && flags & MREMAP_FIXED && size;
    if (traced) {
        send_call(MAPPING_BEFORE_REMAP, start, old_size);
        ms_probe_free_begin(&mappings, (uintptr_t)start, whole_pages(old_size));
    }
    if (replaces)
        ms_probe_free_begin(&mappings, (uintptr_t)target, whole_pages(size));
    void *moved = real_mremap ? real_mremap(start, old_size, size, flags, target)
                              : (void *)syscall(SYS_mremap, start, old_size, size, flags, target);
    if (replaces)
        ms_probe_free_end((uintptr_t)target, moved != MAP_FAILED);
    if (traced)
        ms_probe_free_end((uintptr_t)start, moved != MAP_FAILED);
    if (traced && moved != MAP_FAILED)
        send_call(MAPPING_REMAPPED, moved, size);
    else if (traced && has_reserved)
        send_call(MAPPING_NOT_REMAPPED, start, old_size);
    return moved;
}

HOOK int mprotect(void *start, size_t size, int protection)
{
    int result = real_mprotect ? real_mprotect(start, size, protection)
                               : (int)syscall(SYS_mprotect, start, size, protection);
    if (result != 0 || ms_probe_muted())
        return result;
    if (protection == PROT_NONE)
        send_call(MAPPING_PROTECTED, start, size);
    else if (has_reserved)
        send_call(MAPPING_UNPROTECTED, start, size);
    return result;
}
