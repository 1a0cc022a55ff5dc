/* SPDX-License-Identifier: Apache-2.0 */
/* Every way and time to allocate. */
#include "scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): blocks are left live on purpose */

static void *volatile sink;

static void family(char **arguments UNUSED)
{
    void *aligned;
    volatile size_t too_much = SIZE_MAX / 2;
    errno = 1234;
    sink = malloc(MARKED_SIZE);
    sink = calloc(7, MARKED_SIZE / 7);
    sink = realloc(NULL, MARKED_SIZE);
    sink = realloc(sink = malloc(1), MARKED_SIZE);
    sink = reallocarray(NULL, 7, MARKED_SIZE / 7);
    sink = memalign(64, MARKED_SIZE);
    sink = aligned_alloc(8, MARKED_SIZE);
    sink = valloc(MARKED_SIZE);
    sink = pvalloc(MARKED_SIZE);
    REQUIRE(posix_memalign(&aligned, 64, MARKED_SIZE) == 0);
    free(marked());
    REQUIRE(errno == 1234);
    /* A failed realloc leaves its block live; one to size 0 frees it. */
    REQUIRE(!realloc(marked(), too_much) && errno == ENOMEM);
    REQUIRE(!reallocarray(NULL, too_much, too_much));
    sink = realloc(marked(), 0); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
}

static char *map_pages(void *at, size_t pages, int protection, int flags)
{
    char *start = mmap(at, pages * (size_t)getpagesize(), protection, MAP_PRIVATE | flags,
                       flags & MAP_ANONYMOUS ? -1 : open("/proc/self/exe", O_RDONLY), 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

/* Leaves 3 + 4, 20 and 2 pages. */
static void mappings(char **arguments UNUSED)
{
    size_t page = (size_t)getpagesize();
    char *split = map_pages(NULL, 10, PROT_READ, MAP_ANONYMOUS);
    REQUIRE(munmap(split + 3 * page, 2 * page) == 0);
    map_pages(split + 9 * page, 1, PROT_READ, MAP_FIXED);
    REQUIRE(munmap(split + 1, page) != 0);
    char *grown = map_pages(NULL, 5, PROT_READ, MAP_ANONYMOUS);
    REQUIRE(mremap(grown, 5 * page, 20 * page, MREMAP_MAYMOVE) != MAP_FAILED);
    char *reserved = map_pages(NULL, 1000, PROT_NONE, MAP_ANONYMOUS);
    map_pages(reserved, 2, PROT_READ, MAP_ANONYMOUS | MAP_FIXED);
    char *file = map_pages(NULL, 1, PROT_READ, 0);
    REQUIRE(mremap(file, page, 2 * page, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void moved_onto_another(char **arguments UNUSED)
{
    size_t page = (size_t)getpagesize();
    char *small = map_pages(NULL, 2, PROT_READ, MAP_ANONYMOUS);
    char *large = map_pages(NULL, 16, PROT_READ, MAP_ANONYMOUS);
    REQUIRE(mremap(small, 2 * page, 2 * page, MREMAP_MAYMOVE | MREMAP_FIXED, large + page) ==
            large + page);
}

static void *_Atomic mailbox[4];

static void *trade_blocks(void *unused UNUSED)
{
    for (int round = 0; round < 50000; round++) {
        void *taken = atomic_exchange(&mailbox[round % 4], marked());
        free(round % 3 || !taken ? taken : realloc(taken, 5000));
    }
    return NULL;
}

static void trading(char **arguments UNUSED)
{
    pthread_t threads[4];
    for (int at = 0; at < 4; at++)
        threads[at] = start_thread(trade_blocks, NULL);
    for (int at = 0; at < 4; at++)
        pthread_join(threads[at], NULL);
}

static pthread_key_t key;

static void on_thread_exit(void *block)
{
    free(block);
    keep(1);
}

static void *live_briefly(void *unused UNUSED)
{
    pthread_setspecific(key, marked());
    return NULL;
}

static void short_threads(char **arguments UNUSED)
{
    pthread_key_create(&key, on_thread_exit);
    for (int at = 0; at < 10000; at++)
        pthread_join(start_thread(live_briefly, NULL), NULL);
}

static pthread_barrier_t all_started;

static void *allocate_with_all(void *unused UNUSED)
{
    keep(1);
    pthread_barrier_wait(&all_started);
    churn(100);
    return NULL;
}

static void many_threads(char **arguments UNUSED)
{
    static pthread_t threads[700];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, (size_t)PTHREAD_STACK_MIN);
    pthread_barrier_init(&all_started, NULL, 700);
    for (int at = 0; at < 700; at++)
        REQUIRE(pthread_create(&threads[at], &small_stack, allocate_with_all, NULL) == 0);
    for (int at = 0; at < 700; at++)
        pthread_join(threads[at], NULL);
}

static volatile sig_atomic_t handled;

static void allocate_in_handler(int signal UNUSED)
{
    if (handled < 1000) {
        handled++;
        keep(1); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    }
}

/* The interrupted code maps pages, so it is often inside a probe and never inside malloc. */
static void in_handlers(char **arguments UNUSED)
{
    static char stack[32768];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGALRM,
              &(struct sigaction){.sa_handler = allocate_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (handled < 1000)
        munmap(map_pages(NULL, 1, PROT_READ, MAP_ANONYMOUS), 1);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void keep_before_main(int argc, char **argv, char **environment UNUSED)
{
    if (argc > 1 && strcmp(argv[1], "outside_main") == 0)
        keep(3);
}

/* This runs before the constructor of any library. */
__attribute__((section(".preinit_array"), used)) static __typeof__(keep_before_main) *early =
    keep_before_main;

static void keep_after_main(void)
{
    keep(2);
}

static void outside_main(char **arguments UNUSED)
{
    atexit(keep_after_main);
}

static void call_companion(const char *file, int flags)
{
    void *library = dlopen(file, RTLD_NOW | flags);
    REQUIRE(library);
    ((void (*)(void))dlsym(library, "keep_under_lock"))();
    dlclose(library);
}

static void through_origin(char **arguments UNUSED)
{
    call_companion("libcompanion.so", 0);
    call_companion("$ORIGIN/private/libcompanion.so", 0);
}

static void deeply_bound(char **arguments UNUSED)
{
    call_companion("libcompanion.so", RTLD_DEEPBIND);
}

static void raw_growth(char **arguments UNUSED)
{
    const size_t size = 1 << 20;
    for (int round = 0; round < 200; round++) {
        syscall(SYS_mmap, NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
                0);
        churn(10);
        usleep(20000);
    }
}

/* Arguments: blocks to keep, blocks to churn, milliseconds to pause between the two. */
static void load(char **arguments)
{
    keep((int)strtol(arguments[0], NULL, 10));
    usleep(arguments[2] ? (useconds_t)strtol(arguments[2], NULL, 10) * 1000 : 0);
    churn((int)strtol(arguments[1], NULL, 10));
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

SCENARIO_MAIN(SCENARIO(family), SCENARIO(mappings), SCENARIO(moved_onto_another), SCENARIO(trading),
              SCENARIO(short_threads), SCENARIO(many_threads), SCENARIO(in_handlers),
              SCENARIO(outside_main), SCENARIO(through_origin), SCENARIO(deeply_bound),
              SCENARIO(raw_growth), SCENARIO(load))
