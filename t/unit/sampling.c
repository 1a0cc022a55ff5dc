/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "../common/ranges.h"
#include "heap/address_set.h"
#include "heap/countdown.h"

#include <string.h>

#define INTERVAL 65536

static uint64_t estimate(struct countdown *countdown, size_t size)
{
    return countdown_skip(countdown, size)
               ? 0
               : (uint64_t)countdown_take(countdown, size, INTERVAL) * INTERVAL;
}

static bool is_near(uint64_t value, uint64_t truth, double share)
{
    return (double)value > (double)truth * (1 - share) &&
           (double)value < (double)truth * (1 + share);
}

static void sizes_that_repeat_with_the_interval_are_each_estimated(void)
{
    static const size_t sizes[] = {1024, 16384, 48128};
    enum { ROUNDS = 400000 };
    uint64_t totals[3] = {0};
    struct countdown countdown = {0};
    countdown_start(&countdown, INTERVAL, 1);
    for (int round = 0; round < ROUNDS; round++)
        for (size_t at = 0; at < 3; at++)
            totals[at] += estimate(&countdown, sizes[at]);
    for (size_t at = 0; at < 3; at++)
        CU_ASSERT(is_near(totals[at], sizes[at] * ROUNDS, 0.04));
}

static void threads_that_allocate_little_are_not_underestimated(void)
{
    enum { THREADS = 400000, SIZE = 2000 };
    uint64_t total = 0;
    for (uint64_t thread = 0; thread < THREADS; thread++) {
        struct countdown countdown = {0};
        countdown_start(&countdown, INTERVAL, thread << 40);
        total += estimate(&countdown, SIZE);
    }
    CU_ASSERT(is_near(total, (uint64_t)THREADS * SIZE, 0.03));
}

static void twenty_mebibytes_among_other_blocks_are_within_a_fifth(void)
{
    enum { KEPT = 20 << 20, SIZE = 1024, RUNS = 500 };
    uint64_t seed = 7;
    int misses = 0;
    for (int run = 0; run < RUNS; run++) {
        struct countdown countdown = {0};
        countdown_start(&countdown, INTERVAL, unit_random(&seed));
        uint64_t total = 0;
        for (int block = 0; block < KEPT / SIZE; block++) {
            total += estimate(&countdown, SIZE);
            estimate(&countdown, unit_random(&seed) % INTERVAL);
        }
        misses += !is_near(total, KEPT, 0.2);
    }
    CU_ASSERT(misses <= 1);
}

static void the_set_tells_neighbours_and_regions_apart(void)
{
    static struct address_set set;
    char *const block = (char *)0x7f0012345670;
    CU_ASSERT(address_set_add(&set, block));
    const ptrdiff_t distances[] = {
        8, 16, -8, -16, 1024, (ptrdiff_t)1 << REGION_BITS, (ptrdiff_t)1 << ZONE_BITS};
    for (size_t at = 0; at < sizeof distances / sizeof *distances; at++) {
        CU_ASSERT(!address_set_has(&set, block + distances[at]));
        CU_ASSERT(address_set_add(&set, block + distances[at]));
        CU_ASSERT(address_set_remove(&set, block + distances[at]));
    }
    CU_ASSERT(address_set_remove(&set, block));
    CU_ASSERT(!address_set_remove(&set, block));
}

static void a_count_that_overflows_hides_no_member(void)
{
    static struct address_set set;
    enum { MEMBERS = 300, WRAP = PIECES << PIECE_BITS };
    char *const first = (char *)0x7f0012345670;
    for (ptrdiff_t at = 0; at < MEMBERS; at++)
        CU_ASSERT(address_set_add(&set, first + at * WRAP));
    for (ptrdiff_t at = 0; at < MEMBERS; at++) {
        CU_ASSERT(address_set_has(&set, first + at * WRAP));
        CU_ASSERT(address_set_remove(&set, first + at * WRAP));
        CU_ASSERT(!address_set_has(&set, first + at * WRAP));
    }
}

static void ranges_agree_with_a_flag_for_each_address(void)
{
    enum { SPACE = 200 };
    bool flags[SPACE] = {0};
    struct ranges ranges = {0};
    uint64_t seed = 3;
    size_t wrong = 0;
    for (int round = 0; round < 5000; round++) {
        struct range range = {unit_random(&seed) % (SPACE - 30)};
        range.end = range.begin + unit_random(&seed) % 30;
        const bool *first = memchr(flags + range.begin, true, SPACE - range.begin);
        const struct range *next = ranges_next(&ranges, range.begin);
        wrong += !first != !next;
        wrong += first && next && (first < flags + next->begin || first >= flags + next->end);
        if (unit_random(&seed) % 2) {
            ranges_add(&ranges, range);
            memset(flags + range.begin, true, range.end - range.begin);
            continue;
        }
        for (struct range taken; ranges_take(&ranges, range, &taken);)
            for (uint64_t at = taken.begin; at < taken.end; flags[at++] = false)
                wrong += !flags[at] || at < range.begin || at >= range.end;
        wrong += memchr(flags + range.begin, true, range.end - range.begin) != NULL;
    }
    CU_ASSERT_EQUAL(wrong, 0);
    ranges_free(&ranges);
}

UNIT_MAIN("sampling", UNIT(sizes_that_repeat_with_the_interval_are_each_estimated),
          UNIT(threads_that_allocate_little_are_not_underestimated),
          UNIT(twenty_mebibytes_among_other_blocks_are_within_a_fifth),
          UNIT(the_set_tells_neighbours_and_regions_apart),
          UNIT(a_count_that_overflows_hides_no_member),
          UNIT(ranges_agree_with_a_flag_for_each_address))
