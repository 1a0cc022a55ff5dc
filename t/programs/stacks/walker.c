/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Compares the walker with libgcc's unwinder, then walks stacks that libgcc would crash on.
 * It needs only libc, so that it can be built for another architecture.
 */
#include "../../../core/probe/unwind/rules.h"
#include "../../../core/probe/unwind/walk_cache.h"

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#define FRAME __attribute__((noinline, noclone))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define DEPTH 256
#define STACK_SIZE (256 * 1024)

typedef void action(void);

struct trace {
    uintptr_t pcs[DEPTH];
    unsigned count;
};

static struct ms_walk walk;
static const char *scene;
static volatile sig_atomic_t comparisons;
static bool in_handler;
static uint64_t seed = 1;

static void fail(const char *condition, int line)
{
    fprintf(stderr, "%s: line %d: %s\n", scene, line, condition);
    for (unsigned i = 0; i < walk.count; i++)
        fprintf(stderr, "  %#lx\n", walk.frames[i].pc);
    _exit(1);
}

static uint64_t next_random(void)
{
    seed = seed * UINT64_C(6364136223846793005) + 1;
    return seed >> 24;
}

static uint64_t on_module(struct ms_walk *walker, const struct ms_module *module)
{
    (void)walker;
    return module->bias;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument)
{
    struct trace *trace = argument;
    int interrupted;
    uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);
    if (pc)
        trace->pcs[trace->count++] = pc + !!interrupted;
    return trace->count < DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static FRAME void compare(void)
{
    struct trace expected = {.count = 0};
    _Unwind_Backtrace(note_frame, &expected);
    /* Learning the rules, using them, and doing without. */
    for (int round = 0; round < 3; round++) {
        (round < 2 ? ms_walk : ms_walk_uncached)(&walk, DEPTH);
        /* Ours starts in the walker, and the two calls here are at different places. */
        unsigned callers = expected.count - 1;
        CHECK(callers >= 1 && walk.count >= callers + 2 && walk.count <= callers + 3);
        for (unsigned i = 1; i <= callers; i++)
            CHECK(walk.frames[walk.count - i].pc == expected.pcs[expected.count - i]);
        CHECK(walk.interrupted == in_handler);
    }
    comparisons++;
}

static void descend(unsigned depth, action *bottom);

static FRAME void plain(unsigned depth, action *bottom)
{
    descend(depth, bottom);
    KEEP(bottom);
}

static FRAME void variable(unsigned depth, action *bottom)
{
    char *bytes = alloca(16 + next_random() % 500);
    KEEP(bytes);
    descend(depth, bottom);
    KEEP(bytes);
}

static FRAME void aligned(unsigned depth, action *bottom)
{
    _Alignas(128) char bytes[128];
    KEEP(bytes);
    descend(depth, bottom);
    KEEP(bytes);
}

/* On x86-64 this needs a second register to find the caller's frame. */
static FRAME void realigned(unsigned depth, action *bottom)
{
    _Alignas(64) char bytes[64];
    char *more = alloca(16 + next_random() % 500);
    KEEP(bytes);
    KEEP(more);
    descend(depth, bottom);
    KEEP(bytes);
}

static FRAME void crowded(unsigned depth, action *bottom)
{
    uint64_t a = next_random(), b = next_random(), c = next_random(), d = next_random();
    uint64_t e = next_random(), f = next_random();
    descend(depth, bottom);
    __asm__ volatile("" : : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f));
}

static FRAME void descend(unsigned depth, action *bottom)
{
    static void (*const shapes[])(unsigned, action *) = {plain, variable, aligned, realigned,
                                                         crowded};
    if (depth)
        shapes[next_random() % 5](depth - 1, bottom);
    else
        bottom();
}

static void random_frames(void)
{
    for (int i = 0; i < 200; i++)
        descend(next_random() % 40, compare);
}

static struct ms_walk_cache cache;

/* Inlined, so that the walk can also start in a frame of variable size. */
MS_INLINE void compare_cached_here(void)
{
    static uint64_t reads[MS_MAX_READS];
    static struct ms_walk_log log;
    log = (struct ms_walk_log){ms_cursor_here(), reads};
    comparisons += ms_walk_cache_look_up(&cache, &walk, DEPTH, &log.start);
    uint64_t hash = walk.hash, count = walk.count;
    ms_walk_logged(&walk, DEPTH, &log);
    CHECK(walk.hash == hash && walk.count == count && count >= 3);
}

static FRAME void compare_cached(void)
{
    compare_cached_here();
}

/* Paths come again, often in the same order. There are more than the cache has room for. */
static void repeated_frames(void)
{
    for (unsigned i = 0; i < 60000; i++) {
        seed = i / 24 * 8 + i % 8;
        descend(next_random() % 24, compare_cached);
    }
    CHECK(comparisons > 15000);
}

static FRAME void leave_gap(size_t size, bool starts_here)
{
    char *gap = alloca(size);
    KEEP(gap);
    if (starts_here)
        compare_cached_here();
    else
        compare_cached();
    KEEP(gap);
}

static FRAME void leave_gap_deeper(size_t size, bool starts_here)
{
    char bytes[256];
    KEEP(bytes);
    leave_gap(size, starts_here);
    KEEP(bytes);
}

/* At one size, the gap holds every return address of the deeper stack, each in its old place. */
static void stale_frames(void)
{
    static void (*volatile const calls[])(size_t, bool) = {leave_gap_deeper, leave_gap};
    for (volatile size_t i = 0; i < 512; i++)
        calls[i % 4 == 3](i % 4 == 3 ? 16 + i / 8 * 16 : 16, i / 4 % 2);
}

static FRAME void huge_frame(void)
{
    char bytes[1 << 20];
    KEEP(bytes);
    descend(5, compare);
    KEEP(bytes);
}

static int compare_items(const void *left, const void *right)
{
    descend(3, compare);
    return *(const int *)left - *(const int *)right;
}

static void through_libc(void)
{
    int items[] = {5, 3, 8, 1, 9, 2, 7};
    qsort(items, 7, sizeof *items, compare_items);
}

static void *run_thread(void *work)
{
    ((action *)work)();
    return NULL;
}

static void in_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_thread, random_frames) == 0);
    pthread_join(thread, NULL);
}

static void on_signal(int number)
{
    (void)number;
    in_handler = true;
    compare();
    in_handler = false;
}

static void handle(int number, int flags)
{
    struct sigaction handling = {.sa_handler = on_signal, .sa_flags = flags};
    CHECK(sigaction(number, &handling, NULL) == 0);
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

/* With nothing mapped on either side. */
static char *lone_stack(void)
{
    char *area = mmap(NULL, 3 * STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(area + STACK_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) == 0);
    return area + STACK_SIZE;
}

static void in_handlers(void)
{
    handle(SIGUSR1, 0);
    descend(10, raise_signal);
    stack_t alternate = {.ss_sp = lone_stack(), .ss_size = STACK_SIZE};
    CHECK(sigaltstack(&alternate, NULL) == 0);
    handle(SIGUSR1, SA_ONSTACK);
    descend(10, raise_signal);
}

static void nothing(void)
{
}

/* A timer stops the thread in prologues, epilogues and leaves. */
static void at_any_instruction(void)
{
    struct itimerval timer = {{0, 1000}, {0, 1000}};
    handle(SIGALRM, 0);
    setitimer(ITIMER_REAL, &timer, NULL);
    for (int until = comparisons + 150; comparisons < until;)
        plain(0, nothing), crowded(0, nothing), aligned(0, nothing), variable(0, nothing);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void on_own_stack(action *work)
{
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = lone_stack(), .ss_size = STACK_SIZE};
    fiber.uc_link = &home;
    makecontext(&fiber, work, 0);
    swapcontext(&home, &fiber);
}

static uintptr_t generated_start;

static FRAME void stop_at_generated(void)
{
    for (int round = 0; round < 2; round++) {
        (round ? ms_walk : ms_walk_uncached)(&walk, DEPTH);
        CHECK(walk.count == 3 && walk.frames[2].pc - generated_start < 16);
    }
    comparisons++;
}

static void under_generated_code(void)
{
#ifdef __x86_64__
    static const uint8_t code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3}; /* push; call *%rdi; pop; ret */
#else
    static const uint32_t code[] = {0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0}; /* the same */
#endif
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    generated_start = (uintptr_t)page;
    ((void (*)(action *))page)(stop_at_generated);
}

static uintptr_t garbage(const uintptr_t *intact, size_t words, uintptr_t near)
{
    switch (next_random() % 4) {
    case 0:
        return intact[next_random() % words];
    case 1:
        return near + (next_random() % (4 * STACK_SIZE) & -8) - 2 * STACK_SIZE;
    case 2:
        return (uintptr_t)qsort + next_random() % 65536;
    default:
        return next_random() << next_random() % 40;
    }
}

static FRAME void smash_callers(void)
{
    static uintptr_t intact[STACK_SIZE / sizeof(uintptr_t)];
    ms_walk(&walk, 25);
    CHECK(walk.count == 25);
    uintptr_t *callers = (uintptr_t *)walk.frames[2].sp;
    size_t words = (uintptr_t *)walk.frames[25].sp - callers;
    memcpy(intact, callers, words * sizeof *callers);
    for (int round = 0; round < 1000; round++) {
        for (size_t i = 0; i < words / 16; i++)
            callers[next_random() % words] = garbage(intact, words, (uintptr_t)callers);
        (round % 8 ? ms_walk : ms_walk_uncached)(&walk, DEPTH);
        memcpy(callers, intact, words * sizeof *callers);
        CHECK(walk.count >= 2);
    }
    comparisons++;
}

static void smash_fiber(void)
{
    descend(30, smash_callers);
}

static void with_smashed_stack(void)
{
    on_own_stack(smash_fiber);
    descend(30, smash_callers);
}

static sem_t holding;

static int hold_for_ever(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    sem_post(&holding);
    return pause();
}

static void hold_loader_lock(void)
{
    dl_iterate_phdr(hold_for_ever, NULL);
}

static void forked_under_loader_lock(void)
{
    pthread_t thread;
    sem_init(&holding, 0, 0);
    CHECK(pthread_create(&thread, NULL, run_thread, hold_loader_lock) == 0);
    sem_wait(&holding);
    ms_walk(&walk, DEPTH);
    unsigned count = walk.count;
    if (fork() == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(20);
        ms_rules_forget();
        ms_walk(&walk, DEPTH);
        _exit(walk.count != count || count < 4);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    comparisons++;
}

/* Addresses that share their place in the cache keep their own rules. */
static void colliding_rules(void)
{
    ms_rules_forget();
    for (uintptr_t i = 1; i <= 100; i++)
        ms_rule_insert(i << 20, (uint32_t)i);
    CHECK((uint32_t)ms_rules[0] == 1);
    for (uintptr_t i = 2; i <= 100; i++)
        CHECK(ms_rule_find_overflow(i << 20) == i);
    CHECK(ms_rule_find_overflow(101 << 20) == 0);
    comparisons++;
}

#define PLAY(work) (scene = #work, comparisons = 0, work(), CHECK(comparisons > 0))

/* With an argument it finds modules as it must before glibc 2.35. */
int main(int count, char **arguments)
{
    (void)arguments;
    walk.on_module = on_module;
    if (count == 1)
        ms_module_use_finder(dlsym(RTLD_DEFAULT, "_dl_find_object"));
    PLAY(random_frames);
    PLAY(repeated_frames);
    PLAY(stale_frames);
    PLAY(huge_frame);
    PLAY(through_libc);
    PLAY(in_thread);
    PLAY(in_handlers);
    PLAY(at_any_instruction);
    PLAY(under_generated_code);
    PLAY(with_smashed_stack);
    PLAY(colliding_rules);
    PLAY(forked_under_loader_lock);
    puts("agreed");
    return 0;
}
