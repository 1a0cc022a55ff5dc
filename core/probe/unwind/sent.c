/* SPDX-License-Identifier: Apache-2.0 */
#include "sent.h"
#include "memory.h"

#define WAYS 8 /* a cache line */
#define BUCKET_BYTES (WAYS * sizeof(uint64_t))
#define FIRST_ORDER 8 /* a table has 2^order buckets */
#define MAX_ORDER 19
#define ORDER_BITS (BUCKET_BYTES - 1)

/*
 * A larger table is mapped only when it is needed, as it counts against `ulimit -v`. The smaller
 * ones stay mapped, since other threads may still read them.
 */
static uint64_t first_table[WAYS << FIRST_ORDER] __attribute__((aligned(64)));
static void *mapped[MAX_ORDER + 1];
static unsigned next_to_grow = FIRST_ORDER;
/* The table in use. Its order is added to its address, so that one load gives both. */
static char *current __attribute__((aligned(64))) = (char *)first_table + FIRST_ORDER;
static uint64_t added __attribute__((aligned(64)));

static unsigned order_of(const char *table)
{
    return (uintptr_t)table & ORDER_BITS;
}

static uint64_t *bucket_of(uint64_t key, char *table)
{
    uint64_t mask = (UINT64_C(1) << order_of(table)) - 1;
    return (uint64_t *)(table - order_of(table)) + (key >> 16 & mask) * WAYS;
}

bool ms_sent_has(uint64_t key)
{
    const uint64_t *bucket = bucket_of(key, MS_LOAD(current));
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

static void grow(char *table)
{
    unsigned order = order_of(table) + 1;
    mapped[order] = ms_map_pages(BUCKET_BYTES << order);
    if (!mapped[order])
        return;
    char *larger = (char *)mapped[order] + order;
    ms_prefer_huge_pages(mapped[order], BUCKET_BYTES << order);
    uint64_t *old = bucket_of(0, table);
    for (size_t at = 0; at < (size_t)WAYS << order_of(table); at++) {
        uint64_t key = MS_LOAD(old[at]);
        if (key)
            put(bucket_of(key, larger), key, key);
    }
    MS_STORE(current, larger);
    ms_clear_table(old, BUCKET_BYTES << order_of(table));
}

void ms_sent_add(uint64_t key)
{
    uint64_t count = __atomic_add_fetch(&added, 1, __ATOMIC_RELAXED);
    char *table = MS_LOAD(current);
    put(bucket_of(key, table), key, count);
    if (count < (uint64_t)WAYS / 2 << order_of(table) || order_of(table) == MAX_ORDER)
        return;
    /* One thread tries to grow each table, once. */
    unsigned order = order_of(table);
    if (__atomic_compare_exchange_n(&next_to_grow, &order, order + 1, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
        grow(table);
}

void ms_sent_forget(void)
{
    MS_STORE(current, (char *)first_table + FIRST_ORDER);
    MS_STORE(added, 0);
    MS_STORE(next_to_grow, FIRST_ORDER);
    ms_clear_table(first_table, sizeof first_table);
    for (unsigned order = 0; order <= MAX_ORDER; order++) {
        ms_unmap(mapped[order], BUCKET_BYTES << order);
        mapped[order] = NULL;
    }
}
