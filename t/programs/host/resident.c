/* SPDX-License-Identifier: Apache-2.0 */
/* Each scenario changes one part of its resident memory by 2 MiB a round, 128 MiB in all. */
#include "scenario.h"

#include <sys/mman.h>
#include <time.h>

#define MIB ((size_t)1 << 20)
#define ROUNDS 64
#define ROUND_SIZE (2 * MIB)
#define TOTAL (ROUNDS * ROUND_SIZE)
#define ROUND_US 70000

static void *volatile last;

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are the point */

/* Until the clock's next beat, so that a busy machine does not change the rate of the rounds. */
static void pause_round(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    usleep(ROUND_US - (now.tv_sec * 1000000 + now.tv_nsec / 1000) % ROUND_US);
}

static char *touched(char *start, size_t size)
{
    REQUIRE(start);
    for (size_t at = 0; at < size; at += 4096)
        ((volatile char *)start)[at] = 1;
    return start;
}

static void touch_by_rounds(char *start)
{
    for (size_t round = 0; round < ROUNDS; round++) {
        touched(start + round * ROUND_SIZE, ROUND_SIZE);
        pause_round();
    }
}

/* So that it is large enough to be measured from the start. */
static void load(void)
{
    last = touched(malloc(20 * MIB), 20 * MIB);
    usleep(700000);
}

/* Each round's blocks are a little too large for the holes that the earlier ones left. */
static void *leave_holes(void *unused UNUSED)
{
    enum { BLOCKS = 32 };
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t size = ROUND_SIZE / BLOCKS + round * 32;
        char *blocks[BLOCKS];
        for (size_t at = 0; at < BLOCKS; at++) {
            blocks[at] = touched(malloc(size), size);
            last = malloc(size);
            last = realloc(last, 16);
        }
        for (size_t at = 0; at < BLOCKS; at++)
            free(blocks[at]);
        pause_round();
    }
    return NULL;
}

static void holes(char **arguments UNUSED)
{
    load();
    leave_holes(NULL);
}

static void holes_in_a_thread(char **arguments UNUSED)
{
    load();
    pthread_join(start_thread(leave_holes, NULL), NULL);
}

/* One large request, and then small ones for a while. */
static void burst(char **arguments UNUSED)
{
    enum { BLOCKS = 2048 };
    load();
    for (size_t round = 0; round < ROUNDS; round++) {
        char *blocks[BLOCKS];
        size_t count = round == ROUNDS / 3 ? BLOCKS : 10;
        for (size_t at = 0; at < count; at++)
            blocks[at] = touched(malloc(TOTAL / BLOCKS), TOTAL / BLOCKS);
        if (count == BLOCKS)
            last = malloc(TOTAL / BLOCKS);
        for (size_t at = 0; at < count; at++)
            free(blocks[at]);
        pause_round();
    }
}

static void copies(char **arguments UNUSED)
{
    char *data = touched(malloc(TOTAL), TOTAL);
    pid_t child = fork();
    if (child == 0) {
        free(last = malloc(MIB));
        usleep(700000);
        touch_by_rounds(data);
        _exit(0);
    }
    await_child(child);
}

static char *map_file(int fd, int protection)
{
    REQUIRE(ftruncate(fd, TOTAL) == 0);
    char *start = mmap(NULL, TOTAL, protection, MAP_SHARED, fd, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

static void shared(char **arguments UNUSED)
{
    load();
    touch_by_rounds(map_file(memfd_create("batches", 0), PROT_READ | PROT_WRITE));
}

/* Argument: a file to make. */
static void file(char **arguments)
{
    load();
    const volatile char *data = map_file(fileno(fopen(arguments[0], "w+")), PROT_READ);
    unlink(arguments[0]);
    for (size_t at = 0; at < TOTAL; at += 4096) {
        (void)data[at];
        if (at % ROUND_SIZE == 0)
            pause_round();
    }
}

static void first_touch(char **arguments UNUSED)
{
    char *table = calloc(8, TOTAL);
    load();
    touch_by_rounds(table);
}

static void small_leak(char **arguments UNUSED)
{
    load();
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t at = 0; at < ROUND_SIZE / 64; at++)
            last = malloc(64);
        pause_round();
    }
}

/* It works at one level, then at a higher one. */
static void two_phases(char **arguments UNUSED)
{
    load();
    for (size_t round = 0; round < ROUNDS; round++) {
        char *blocks[1024];
        size_t count = (round < ROUNDS / 2 ? 100 : 900) + round % 3 * 50;
        for (size_t at = 0; at < count; at++)
            blocks[at] = touched(malloc(100000), 100000);
        for (size_t at = 0; at + 1 < count; at++)
            free(blocks[at]);
        pause_round();
        free(blocks[count - 1]);
    }
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

SCENARIO_MAIN(SCENARIO(holes), SCENARIO(holes_in_a_thread), SCENARIO(burst), SCENARIO(copies),
              SCENARIO(shared), SCENARIO(file), SCENARIO(first_touch), SCENARIO(small_leak),
              SCENARIO(two_phases))
