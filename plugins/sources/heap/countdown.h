/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Chooses one random byte in each interval of the bytes that a thread allocates (stratified
 * sampling). Every byte has the same chance, so a block that counts as one interval for each chosen
 * byte in it is an unbiased estimate, and no pattern of sizes can bias the choice.
 */
#ifndef MS_HEAP_COUNTDOWN_H
#define MS_HEAP_COUNTDOWN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed at first. A signal handler may use it at any time, which at worst moves one sample. */
struct countdown {
    size_t to_sample;    /* bytes up to and including the chosen one */
    size_t after_sample; /* the rest of its interval */
    uint64_t random;
};

/* Counts a block that holds no chosen byte. Otherwise it changes nothing, and returns false. */
static inline bool countdown_skip(struct countdown *countdown, size_t size)
{
    size_t to_sample = countdown->to_sample;
    if (__builtin_expect(size >= to_sample, 0))
        return false;
    countdown->to_sample = to_sample - size;
    return true;
}

/* SplitMix64. */
static inline size_t countdown_choose(struct countdown *countdown, uint32_t interval)
{
    uint64_t bits = countdown->random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    size_t position = ((bits >> 32) * interval >> 32) + 1;
    size_t distance = countdown->after_sample + position;
    countdown->after_sample = interval - position;
    return distance;
}

static inline void countdown_start(struct countdown *countdown, uint32_t interval, uint64_t seed)
{
    countdown->random = seed;
    countdown->to_sample = countdown_choose(countdown, interval);
}

/* Counts a block, and returns how many chosen bytes it holds. */
static inline unsigned countdown_take(struct countdown *countdown, size_t size, uint32_t interval)
{
    unsigned chosen = 0;
    size_t to_sample = countdown->to_sample;
    for (; size >= to_sample; chosen++)
        to_sample += countdown_choose(countdown, interval);
    countdown->to_sample = to_sample - size;
    return chosen;
}

#endif
