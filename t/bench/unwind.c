/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Unwinds stacks on random call paths, and prints the processor time in nanoseconds.
 *
 *     unwind none|memscope|libunwind DEPTH STACKS
 *
 * libunwind runs in its fastest mode, unw_backtrace(), which caches a rule for each address.
 */
#include "probe/unwind/walk.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PATHS = 256, FUNCTIONS = 16 };

typedef void function(uint32_t frames, uint32_t path);

static struct ms_walk walk;
static void *addresses[MS_MAX_FRAMES];
static int (*unw_backtrace)(void **, int);
static void (*unwind)(void);
static uint32_t depth;

static uint64_t ignore_module(struct ms_walk *unused, const struct ms_module *module)
{
    (void)unused, (void)module;
    return 0;
}

static void with_nothing(void)
{
}

static void with_memscope(void)
{
    ms_walk(&walk, depth);
    if (walk.count != depth)
        errx(1, "memscope found %u frames", walk.count);
}

static void with_libunwind(void)
{
    if (unw_backtrace(addresses, (int)depth) != (int)depth)
        errx(1, "libunwind found too few frames");
}

/* Without this, the faster one might be the one that is wrong. */
static void with_both(void)
{
    with_memscope();
    with_libunwind();
    /* The innermost frames differ, and memscope has its own among them. */
    for (uint32_t shift = 0; shift < 3; shift++) {
        uint32_t at = 2;
        while (at + shift < depth && walk.frames[at + shift].pc == (uintptr_t)addresses[at])
            at++;
        if (at + shift == depth)
            return;
    }
    errx(1, "the two unwinders disagree");
}

static uint32_t next_random(uint32_t state)
{
    return state * 1664525 + 1013904223;
}

static function *const functions[FUNCTIONS];

/* Each function has a frame of another size, and the path decides which one it calls. */
#define DEFINE(number)                                                                             \
    static void function_##number(uint32_t frames, uint32_t path)                                  \
    {                                                                                              \
        char locals[16 + 32 * (number)];                                                           \
        if (frames)                                                                                \
            functions[(path >> 16) % FUNCTIONS](frames - 1, next_random(path));                    \
        else                                                                                       \
            unwind();                                                                              \
        __asm__ volatile("" : : "r"(locals) : "memory");                                           \
    }
#define NAME(number) function_##number,
#define EACH(X)                                                                                    \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

EACH(DEFINE)
static function *const functions[FUNCTIONS] = {EACH(NAME)};

static void run(void (*unwinder)(void), unsigned long stacks)
{
    unwind = unwinder;
    for (uint32_t random = 1; stacks--; random = next_random(random))
        function_0(depth, (random >> 16) % PATHS * 2654435761U);
}

int main(int argc, char **argv)
{
    depth = argc == 4 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
    if (depth < 8 || depth > MS_MAX_FRAMES)
        errx(2, "usage: unwind none|memscope|libunwind DEPTH STACKS; DEPTH is from 8 to %d",
             MS_MAX_FRAMES);
    /* Loaded here, so that the build does not need it. */
    void *library = dlopen("libunwind.so.8", RTLD_NOW);
    if (!library || !(unw_backtrace = dlsym(library, "unw_backtrace")))
        errx(1, "%s", dlerror());
    walk.on_module = ignore_module;
    ms_module_use_finder(dlsym(RTLD_DEFAULT, "_dl_find_object"));
    run(with_both, 4UL * PATHS); /* this also fills the caches of both */

    clock_t start = clock();
    run(!strcmp(argv[1], "memscope")    ? with_memscope
        : !strcmp(argv[1], "libunwind") ? with_libunwind
                                        : with_nothing,
        strtoul(argv[3], NULL, 10));
    printf("spent_ns=%.0f\n", (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC);
    return 0;
}
