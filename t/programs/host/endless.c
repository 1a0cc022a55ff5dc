/* SPDX-License-Identifier: Apache-2.0 */
/* endless MODE COUNT: makes up COUNT new things of one kind, while its live memory stays small. */
#include <memscope/annotate.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCK = 4096, LAST_BLOCK = 1 << 20, PATH_BITS = 24 };

static void *volatile block;
static char name[64];

static void use_block(void)
{
    block = malloc(BLOCK);
    free(block);
}

static void scopes(unsigned long i)
{
    snprintf(name, sizeof name, "request-%lu", i);
    memscope_scope_begin(name);
    use_block();
    memscope_scope_end();
}

static void unclosed(unsigned long i)
{
    snprintf(name, sizeof name, "request-%lu", i);
    memscope_scope_begin(name);
    use_block();
}

static void label_block(void)
{
    block = malloc(BLOCK);
    memscope_label(block, name);
    free(block);
}

static void labels(unsigned long i)
{
    snprintf(name, sizeof name, "request 7f3a9c2e-1b4d-%012lu", i);
    label_block();
}

/* Labels with no digit, so that no pattern joins them. */
static void words(unsigned long i)
{
    memset(name, 0, sizeof name);
    for (char *at = name; at == name || i; i /= 26)
        *at++ = (char)('a' + i % 26);
    label_block();
}

static void sizes(unsigned long i)
{
    block = malloc(i % 100000 + 1);
    free(block);
}

static void steps(unsigned long i)
{
    (void)i;
    use_block();
    memscope_step();
}

static void descend(unsigned long path, int bits, size_t kept);
static volatile int lefts, rights; /* so that no call is a function's last act */

static __attribute__((noinline)) void left(unsigned long path, int bits, size_t kept)
{
    descend(path, bits, kept);
    lefts++;
}

static __attribute__((noinline)) void right(unsigned long path, int bits, size_t kept)
{
    descend(path, bits, kept);
    rights++;
}

/* Each bit of the path chooses a call, so each path has a stack of its own. */
static void descend(unsigned long path, int bits, size_t kept)
{
    if (bits) {
        (path & 1 ? left : right)(path >> 1, bits - 1, kept);
        return;
    }
    block = malloc(kept ?: BLOCK);
    if (!kept)
        free(block);
}

static void stacks(unsigned long i)
{
    descend(i, PATH_BITS, 0);
}

static void sites(unsigned long i)
{
    descend(i, PATH_BITS, 1);
}

/* It leaves its scope open, which must not pass to the next thread. */
static void *run_thread(void *size)
{
    memscope_scope_begin(size ? "last" : "worker");
    block = malloc(size ? *(size_t *)size : BLOCK);
    if (!size)
        free(block);
    return NULL;
}

static void join_new_thread(size_t *size)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, size) != 0 || pthread_join(thread, NULL) != 0)
        exit(1);
}

static void threads(unsigned long i)
{
    (void)i;
    join_new_thread(NULL);
}

/* Child i makes i % 3 + 1 allocations, and frees none. */
static void forks(unsigned long i)
{
    pid_t child = fork();
    if (child == 0) {
        for (unsigned long made = 0; made <= i % 3; made++)
            descend(made, 2, BLOCK);
        _exit(0);
    }
    if (child < 0 || waitpid(child, NULL, 0) < 0)
        exit(1);
}

static const struct mode {
    const char *name;
    void (*run)(unsigned long i);
} modes[] = {
    {"scopes", scopes},   {"unclosed", unclosed}, {"labels", labels}, {"words", words},
    {"sizes", sizes},     {"steps", steps},       {"stacks", stacks}, {"sites", sites},
    {"threads", threads}, {"forks", forks},
};

int main(int argc, char **argv)
{
    const struct mode *mode = NULL;
    for (size_t at = 0; argc == 3 && at < sizeof modes / sizeof *modes; at++)
        mode = strcmp(modes[at].name, argv[1]) == 0 ? &modes[at] : mode;
    if (!mode)
        return 2;
    unsigned long count = strtoul(argv[2], NULL, 10);
    for (unsigned long i = 0; i < count; i++)
        mode->run(i);

    /* One more block makes the peak, so that the report shows how it was named. */
    for (unsigned long i = 1; mode->run == unclosed && i < count; i++)
        memscope_scope_end();
    if (mode->run == threads)
        join_new_thread(&(size_t){LAST_BLOCK});
    else
        descend(count, PATH_BITS, LAST_BLOCK);
    if (mode->run == labels || mode->run == words)
        memscope_label(block, name);
    return 0;
}
