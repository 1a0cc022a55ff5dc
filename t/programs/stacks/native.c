/* SPDX-License-Identifier: Apache-2.0 */
/* Allocates from places that are hard to walk or to name. Tests find lines by their comments. */
#include "marked.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void inlined(int number)
{
    MARK(number); /* inlined */
}

static FRAME void inner(int number)
{
    inlined(number); /* inner */
}

static FRAME void outer(int number)
{
    inner(number); /* outer */
    KEEP(0);
}

static FRAME void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        MARK(2);
    KEEP(0);
}

static void *worker(void *unused)
{
    outer(3);
    return unused;
}

static void on_signal(int number)
{
    outer(4);
    KEEP(number);
}

static void fiber(void)
{
    outer(5);
    KEEP(0);
}

__attribute__((constructor)) static void before_main(void)
{
    MARK(6);
}

static void on_small_stacks(void)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    pthread_create(&thread, &small, worker, NULL);
    pthread_join(thread, NULL);

    static char alternate[16384], fiber_stack[8192];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);

    static ucontext_t home, away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
    away.uc_link = &home;
    makecontext(&away, fiber, 0);
    swapcontext(&home, &away);
}

/* 2 to the power of `depth` stacks, each telling its own path. */
static void branch(int depth, int path);

static FRAME void zero(int depth, int path)
{
    branch(depth, path * 2);
    KEEP(0);
}

static FRAME void one(int depth, int path)
{
    branch(depth, path * 2 + 1);
    KEEP(0);
}

static inline __attribute__((always_inline)) void branch(int depth, int path)
{
    if (depth) {
        zero(depth - 1, path);
        one(depth - 1, path);
    } else {
        MARK(256 + path);
    }
}

static void *brancher(void *unused)
{
    branch(8, 0);
    return unused;
}

int main(void)
{
    outer(1); /* main */
    recurse(300);
    on_small_stacks();

    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, brancher, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);

    /* The child repeats a stack that its parent has sent, with no descriptor left. */
    for (volatile int round = 0; round < 2; round++) {
        if (round && fork())
            return wait(NULL) < 0;
        for (int descriptor = 0; round && descriptor < 256; descriptor++)
            close(descriptor);
        outer(7);
    }
    return 0;
}
