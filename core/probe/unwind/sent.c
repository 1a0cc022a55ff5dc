/* SPDX-License-Identifier: Apache-2.0 */
#include "sent.h"
#include "memory.h"

#define WAYS 8 /* a cache line */
#define FIRST_BUCKETS 256
#define MAX_BUCKETS (1 << 19)

/* Only the first buckets are used, so that a small program touches few pages. */
static uint64_t buckets[MAX_BUCKETS][WAYS] __attribute__((aligned(64)));
static uint64_t mask __attribute__((aligned(64))) = FIRST_BUCKETS - 1;
static uint64_t added __attribute__((aligned(64)));

static uint64_t *bucket_of(uint64_t key, uint64_t bucket_mask)
{
    return buckets[key >> 16 & bucket_mask];
}

bool ms_sent_has(uint64_t key)
{
    const uint64_t *bucket = bucket_of(key, MS_LOAD_RELAXED(mask));
    bool found = false;
    /* No early exit: which way holds a key cannot be predicted. */
#pragma GCC unroll 8
    for (int way = 0; way < WAYS; way++)
        found |= MS_LOAD_RELAXED(bucket[way]) == key;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return found;
}

static void put(uint64_t *bucket, uint64_t key, uint64_t victim)
{
    int way = 0;
    while (way < WAYS && MS_LOAD_RELAXED(bucket[way]))
        way++;
    MS_STORE(bucket[way < WAYS ? (uint64_t)way : victim % WAYS], key);
}

static void grow(uint64_t old_mask)
{
    uint64_t new_mask = old_mask * 2 + 1;
    if (!__atomic_compare_exchange_n(&mask, &old_mask, new_mask, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED))
        return;
    ms_prefer_huge_pages(buckets[old_mask + 1], (old_mask + 1) * sizeof buckets[0]);
    for (uint64_t i = 0; i <= old_mask; i++) {
        for (int way = 0; way < WAYS; way++) {
            uint64_t key = MS_LOAD(buckets[i][way]);
            if (key && bucket_of(key, new_mask) != buckets[i]) {
                MS_STORE(buckets[i][way], 0);
                put(bucket_of(key, new_mask), key, key);
            }
        }
    }
}

void ms_sent_add(uint64_t key)
{
    uint64_t count = __atomic_add_fetch(&added, 1, __ATOMIC_RELAXED), now = MS_LOAD_RELAXED(mask);
    put(bucket_of(key, now), key, count);
    if (count > now * WAYS / 2 && now < MAX_BUCKETS - 1)
        grow(now);
}

void ms_sent_forget(void)
{
    ms_clear_table(buckets, (MS_LOAD_RELAXED(mask) + 1) * sizeof buckets[0]);
    MS_STORE(mask, FIRST_BUCKETS - 1);
    MS_STORE(added, 0);
}
