/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The standard load: each round replaces a random one of a thread's live blocks, from a random one
 * of many call paths. It prints the processor time of the rounds, in nanoseconds.
 *
 *     load device|heap [events=N] [threads=N] [processes=N] [live=N] [depth=N] [path_bits=N]
 *
 * With accessing=1, once all blocks are live, each event is an access inside one instead.
 */
#include "sim/hal.h"

#include <memscope/probe.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define DEVICE_FLAG UINT64_C(0x2100000000904400)

static bool on_device;
static uint64_t events = 2000000, threads = 1, processes = 1, live = 1024, depth = 20,
                path_bits = 8;
static uint64_t accessing;
static __typeof__(ms_probe_emit) *emit;
static _Atomic uint64_t spent_ns;

static void release(void *block)
{
    if (on_device)
        halMemFree(block);
    else
        free(block);
}

static __attribute__((noinline)) void replace(void **slot, size_t size)
{
    if (*slot)
        release(*slot);
    if (on_device)
        halMemAlloc(slot, size, DEVICE_FLAG);
    else
        *slot = malloc(size);
    __asm__ volatile("");
}

/* Each bit of the path picks one of two call sites. The asm statements keep them apart. */
static __attribute__((noinline)) void descend(uint64_t frames, uint64_t path, void **slot,
                                              size_t size)
{
    if (!frames) {
        replace(slot, size);
        __asm__ volatile("");
    } else if (path & 1) {
        descend(frames - 1, path >> 1, slot, size);
        __asm__ volatile("nop");
    } else {
        descend(frames - 1, path >> 1, slot, size);
        __asm__ volatile("nop; nop");
    }
}

static void access_inside(const void *block)
{
    if (emit)
        emit(&(ms_probe_event){
            .kind = MS_ACCESS, .flags = MS_EVENT_READ, .address = (uintptr_t)block + 8, .size = 8});
}

static void *work(void *first_state)
{
    uint64_t state = (uintptr_t)first_state;
    void **slots = calloc(live, sizeof *slots);
    for (uint64_t round = 0; round < events / 2 / threads / processes; round++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        uint64_t path = state >> (64 - path_bits);
        uint64_t slot = round < live ? round : (state >> 12) % live;
        if (accessing && round >= live) {
            access_inside(slots[slot]);
            access_inside(slots[(state >> 33) % live]);
        } else {
            descend(depth - 3, path, &slots[slot], 32 + path % 256 * 2);
        }
    }
    for (uint64_t slot = 0; slot < live; slot++)
        if (slots[slot])
            release(slots[slot]);
    free(slots);
    struct timespec spent;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    spent_ns += (uint64_t)spent.tv_sec * 1000000000 + (uint64_t)spent.tv_nsec;
    return NULL;
}

static bool set_option(const char *argument)
{
    static const struct {
        const char *name;
        uint64_t *value;
    } options[] = {{"events=", &events},      {"threads=", &threads}, {"processes=", &processes},
                   {"live=", &live},          {"depth=", &depth},     {"path_bits=", &path_bits},
                   {"accessing=", &accessing}};
    for (size_t at = 0; at < sizeof options / sizeof *options; at++) {
        size_t length = strlen(options[at].name);
        if (strncmp(argument, options[at].name, length) == 0)
            return (*options[at].value = strtoull(argument + length, NULL, 10));
    }
    return false;
}

int main(int argc, char **argv)
{
    on_device = argc > 1 && strcmp(argv[1], "device") == 0;
    for (int at = 2; at < argc; at++)
        if (!set_option(argv[at]))
            return 2;
    emit = dlsym(RTLD_DEFAULT, "ms_probe_emit");
    bool is_child = false;
    for (uint64_t started = 1; started < processes && !is_child; started++)
        is_child = fork() == 0;

    pthread_t *workers = calloc(threads, sizeof *workers);
    for (uintptr_t at = 0; at < threads; at++)
        pthread_create(&workers[at], NULL, work, (void *)(at + 1));
    for (uint64_t at = 0; at < threads; at++)
        pthread_join(workers[at], NULL);
    free(workers);
    while (wait(NULL) > 0)
        continue;
    if (!is_child)
        printf("spent_ns=%llu\n", (unsigned long long)spent_ns);
    return 0;
}
