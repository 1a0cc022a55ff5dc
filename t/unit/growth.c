/* SPDX-License-Identifier: Apache-2.0 */
#include "analyzers/allocator/fit/growth.h"
#include "unit.h"

static void check(const struct sample *samples, size_t count, uint64_t n, uint64_t size,
                  enum growth_quality quality)
{
    struct growth growth = growth_fit(samples, count);
    CU_ASSERT_EQUAL(growth_at(&growth, n), size);
    CU_ASSERT_EQUAL(growth.quality, quality);
}

static void two_runs_give_a_line_or_a_pure_square(void)
{
    check((struct sample[]){{3, 4096}, {2, 4096}}, 2, 48, 4096, GROWTH_EXACT);
    check((struct sample[]){{3, 3000}, {2, 2000}}, 2, 48, 48000, GROWTH_EXACT);
    check((struct sample[]){{64, 6300}, {32, 3100}}, 2, 512, 51100, GROWTH_EXACT);
    check((struct sample[]){{3, 900}, {2, 400}}, 2, 10, 10000, GROWTH_EXACT);
}

static void doubtful_sizes_are_marked(void)
{
    check((struct sample[]){{4, 2000}, {2, 600}}, 2, 8, 4800, GROWTH_NEEDS_THIRD_RUN);
    check((struct sample[]){{4, 500}, {2, 600}}, 2, 8, 500, GROWTH_IRREGULAR);
    check((struct sample[]){{6, 4000}, {4, 4000}, {2, 2000}}, 3, 60, 4000, GROWTH_IRREGULAR);
    check((struct sample[]){{4, 500}}, 1, 8, 1000, GROWTH_GUESSED);
}

static void rounding_is_not_taken_for_growth(void)
{
    /* 100,000 bytes for each N, in blocks of 512 */
    struct growth growth =
        growth_fit((struct sample[]){{4, 400384, 544}, {3, 300032, 544}, {2, 200192, 544}}, 3);
    CU_ASSERT(growth_at(&growth, 400) >= 40000000 && growth_at(&growth, 400) < 40010000);
    /* A weight whose block has an unsplit rest in one run only */
    check((struct sample[]){{3, 12 << 20, 1 << 20}, {2, 23 << 19, 1 << 20}}, 2, 48, 23 << 19,
          GROWTH_EXACT);
}

static void three_runs_give_any_polynomial_of_the_second_degree(void)
{
    uint64_t seed = 7, wrong = 0;
    for (int round = 0; round < 2000; round++) {
        uint64_t a = unit_random(&seed) % 100000, b = unit_random(&seed) % 50000,
                 c = unit_random(&seed) % 3 * 64, n = 1 + unit_random(&seed) % 100;
        struct sample samples[MAX_RUNS];
        for (int i = MAX_RUNS; i-- > 0; n += 2 + unit_random(&seed) % 64)
            samples[i] = (struct sample){n, a + b * n + c * n * n};
        struct growth growth = growth_fit(samples, MAX_RUNS);
        n *= 16;
        wrong += growth_at(&growth, n) != a + b * n + c * n * n;
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

UNIT_MAIN("growth", UNIT(two_runs_give_a_line_or_a_pure_square), UNIT(doubtful_sizes_are_marked),
          UNIT(rounding_is_not_taken_for_growth),
          UNIT(three_runs_give_any_polynomial_of_the_second_degree))
