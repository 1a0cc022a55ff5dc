/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <memscope/align.h>
#include <memscope/util.h>

#include <stdlib.h>

/* Checks that the alignment takes each item once and pairs only equals. Returns the pairs. */
static size_t pairs(const uint32_t *base, size_t base_count, const uint32_t *other,
                    size_t other_count)
{
    size_t count, x = 0, y = 0, wrong = 0;
    uint8_t *lines = ms_align(base, base_count, other, other_count, NULL, &count);
    for (size_t i = 0; i < count; i++) {
        if (lines[i] == MS_IN_BOTH)
            wrong += x >= base_count || y >= other_count || base[x] != other[y];
        x += lines[i] != MS_IN_OTHER;
        y += lines[i] != MS_IN_BASE;
    }
    free(lines);
    CU_ASSERT(!wrong && x == base_count && y == other_count);
    return base_count + other_count - count;
}

static void short_sequences_get_the_longest_common_subsequence(void)
{
    enum { LONGEST = 24 };
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        uint32_t base[LONGEST], other[LONGEST];
        size_t n = unit_random(&seed) % LONGEST, m = unit_random(&seed) % LONGEST;
        for (size_t i = 0; i < LONGEST; i++) {
            base[i] = unit_random(&seed) % 4;
            other[i] = unit_random(&seed) % 4;
        }
        size_t best[LONGEST + 1][LONGEST + 1] = {0};
        for (size_t i = 1; i <= n; i++)
            for (size_t j = 1; j <= m; j++)
                best[i][j] = base[i - 1] == other[j - 1]       ? best[i - 1][j - 1] + 1
                             : best[i - 1][j] > best[i][j - 1] ? best[i - 1][j]
                                                               : best[i][j - 1];
        CU_ASSERT_EQUAL(pairs(base, n, other, m), best[n][m]);
    }
}

enum { LONG = 200000 };

static void more_edits_than_the_reach_lose_no_pair(void)
{
    uint32_t *base = ms_alloc(LONG, sizeof *base), *other = ms_alloc(LONG, 2 * sizeof *other);
    size_t count = 0;
    for (uint32_t i = 0; i < LONG; i++) {
        if (i % 20 == 7)
            other[count++] = 1000;
        other[count++] = base[i] = i % 997;
    }
    CU_ASSERT(count - LONG > ms_align_reach(LONG + count));
    CU_ASSERT_EQUAL(pairs(base, LONG, other, count), LONG);
    free(base);
    free(other);
}

static void a_start_longer_than_the_reach_is_stepped_over(void)
{
    enum { WARMUP = 7000, COMMON = 3000 };
    uint32_t *items = ms_alloc(WARMUP + COMMON, sizeof *items);
    for (uint32_t i = 0; i < WARMUP + COMMON; i++)
        items[i] = i;
    CU_ASSERT_EQUAL(pairs(items + WARMUP, COMMON, items, WARMUP + COMMON), COMMON);
    CU_ASSERT_EQUAL(pairs(items, WARMUP + COMMON, items + WARMUP, COMMON), COMMON);
    CU_ASSERT_EQUAL(pairs(items, WARMUP, items + WARMUP, COMMON), 0);
    free(items);
}

static bool is_twice(const void *context, size_t base_position, size_t other_position)
{
    (void)context;
    return other_position == 2 * base_position;
}

static void a_filter_chooses_among_equal_items(void)
{
    enum { COUNT = 5000 }; /* more edits than the reach */
    uint32_t *items = ms_alloc(COUNT, 2 * sizeof *items);
    size_t count, wrong = 0;
    uint8_t *lines = ms_align(items, COUNT, items, 2 * COUNT, &(ms_pair_filter){is_twice}, &count);
    CU_ASSERT_EQUAL(count, 2 * COUNT);
    for (size_t i = 0; i < count; i++)
        wrong += lines[i] != (i % 2 ? MS_IN_OTHER : MS_IN_BOTH);
    CU_ASSERT_EQUAL(wrong, 0);
    free(lines);
    free(items);
}

UNIT_MAIN("align", UNIT(short_sequences_get_the_longest_common_subsequence),
          UNIT(more_edits_than_the_reach_lose_no_pair),
          UNIT(a_start_longer_than_the_reach_is_stepped_over),
          UNIT(a_filter_chooses_among_equal_items))
