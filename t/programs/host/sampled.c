/* SPDX-License-Identifier: Apache-2.0 */
/* Heaps and mappings of a known size, for the sampler. */
#include "scenario.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define OWN_SITE __attribute__((noinline))

static void *volatile last;

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are the point */

static OWN_SITE void keep_small(void)
{
    last = malloc(64);
}

static OWN_SITE void keep_resized(void)
{
    last = realloc(calloc(1, 100), 1024);
}

static OWN_SITE void keep_aligned(void)
{
    void *block;
    REQUIRE(posix_memalign(&block, 64, 256) == 0);
    last = block;
}

static OWN_SITE void keep_large(void)
{
    last = malloc(100000);
}

/* 64 MiB, 48 MiB, 32 MiB and 12,800,000 bytes, among blocks that are freed. */
static void known_sizes(char **arguments UNUSED)
{
    for (size_t round = 0; round < 64 * MIB / 64; round++) {
        keep_small();
        if (round % 64 < 3)
            keep_resized();
        if (round % 8 == 0)
            keep_aligned();
        if (round % 8192 == 0)
            keep_large();
        free(last = malloc(round % 500));
    }
}

static void *free_all(void *list)
{
    for (void **block = list, **next; block; block = next) {
        next = *block;
        free(block);
    }
    return NULL;
}

/* Blocks of 8 bytes lie two to 16 bytes in some allocators. Another thread frees them. */
static void all_freed(char **arguments UNUSED)
{
    void *list = NULL;
    for (size_t round = 0; round < 2 * MIB; round++) {
        void **block = malloc(round % 64 ? 8 : 1000);
        *block = list;
        list = block;
    }
    pthread_join(start_thread(free_all, list), NULL);
}

/* While bash or setenv() moves the environment with realloc(), `environ` points to garbage. */
static void stale_environment(char **arguments UNUSED)
{
    static char *garbage[] = {(char *)8, NULL};
    pid_t child = fork();
    char **own = environ;
    environ = garbage;
    __asm__ volatile("" ::: "memory");
    last = malloc(2 * MIB);
    __asm__ volatile("" ::: "memory");
    environ = own;
    int status = 0;
    if (child)
        waitpid(child, &status, 0);
    exit(status != 0);
}

static void failed_realloc(char **arguments UNUSED)
{
    static volatile size_t too_much = SIZE_MAX / 2;
    for (int round = 0; round < 2; round++) {
        last = malloc(MIB);
        REQUIRE(!realloc(last, too_much));
    }
    free(last);
}

/* Prints where malloc has put its blocks, and how far its heap has grown. */
static void layout(char **arguments UNUSED)
{
    static char *blocks[4096];
    const char *first = malloc(5000);
    uint64_t hash = 0;
    for (size_t round = 0; round < 400000; round++) {
        char **block = &blocks[round * 2654435761u % 4093];
        free(*block);
        *block = malloc(round % 97 ? 2000 + round % 3000 : 100000);
        hash = hash * 31 + (uint64_t)(*block - first);
    }
    printf("%llx %td\n", (unsigned long long)hash, (char *)sbrk(0) - first);
}

static char *reserve(size_t size)
{
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

static OWN_SITE void commit(char *start, size_t size)
{
    REQUIRE(mprotect(start, size, PROT_READ | PROT_WRITE) == 0);
}

/* 5 MiB stay committed. */
static void reservations(char **arguments UNUSED)
{
    char *space = reserve(1024 * MIB);
    commit(space, 4 * MIB);
    commit(space, 8 * MIB);
    REQUIRE(mprotect(space, MIB, PROT_READ) == 0);
    REQUIRE(mprotect(space + 2 * MIB, 4 * MIB, PROT_NONE) == 0);
    commit(space + 3 * MIB, MIB);

    /* A file takes the place of a reservation. */
    FILE *file = tmpfile();
    char *place = space + 100 * MIB;
    REQUIRE(mmap(place, MIB, PROT_NONE, MAP_PRIVATE | MAP_FIXED, fileno(file), 0) == place);
    commit(place, MIB);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

SCENARIO_MAIN(SCENARIO(known_sizes), SCENARIO(all_freed), SCENARIO(failed_realloc),
              SCENARIO(layout), SCENARIO(reservations), SCENARIO(stale_environment))
