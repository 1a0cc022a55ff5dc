/* SPDX-License-Identifier: Apache-2.0 */
/* Each rule of the leak verdict, on both sides of its threshold. */
#include "analyzers/trend.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK UINT64_C(1000)
#define MAX_PERIODS 256
#define ASSERT_RULE(trend, name) CU_ASSERT_STRING_EQUAL(trend_rule_names[(trend).rule], name)

static struct window steps(uint64_t count)
{
    return (struct window){
        2, count, count, MIN_STEP_GAINS, .stepped = true, .peak_bytes = 100 * BLOCK};
}

static struct window slices(uint64_t count)
{
    return (struct window){count / WARMUP_PART, count, count, MIN_GAINS, count / MIN_SPAN_PART};
}

/* A pattern has a character for each period: a number of blocks in base 36, or a dot for none. */
static uint64_t number_at(const char *pattern, uint64_t period)
{
    return strtoul((char[]){pattern[period - 1], 0}, NULL, 36);
}

static struct trend judge(const char *kept, struct series series, struct window window)
{
    struct gain gains[MAX_PERIODS];
    for (uint64_t period = 1; period <= strlen(kept); period++) {
        uint64_t blocks = number_at(kept, period);
        if (blocks)
            gains[series.count++] = (struct gain){period, period, blocks, blocks * BLOCK};
    }
    series.gains = gains;
    return trend_of(&series, window);
}

static struct trend gains(const char *kept)
{
    return judge(kept, (struct series){0}, steps(strlen(kept)));
}

static struct trend sliced_gains(const char *kept)
{
    return judge(kept, (struct series){0}, slices(strlen(kept)));
}

static struct history *history_of(const char *live, bool one_buffer)
{
    struct history *history = NULL;
    for (uint64_t period = 1; period <= strlen(live); period++) {
        uint64_t count = number_at(live, period);
        history_add(&history,
                    (struct level){period, period, count * BLOCK, one_buffer ? 1 : count});
    }
    return history;
}

static struct trend levels(const char *live, bool one_buffer)
{
    struct history *history = history_of(live, one_buffer);
    struct trend trend = trend_of(&(struct series){.history = history}, steps(strlen(live)));
    free(history);
    return trend;
}

static void three_gains_at_one_interval_leak(void)
{
    ASSERT_RULE(gains("1111"), "few_gains");
    ASSERT_RULE(gains("11111"), "fixed_interval");
    struct trend trend = gains("....2...2...2..");
    ASSERT_RULE(trend, "fixed_interval");
    CU_ASSERT(trend.rate == BLOCK / 2.0 && trend.since == 5 && trend.span == 8);
}

static void warm_up_counts_only_in_the_same_rhythm(void)
{
    ASSERT_RULE(gains("1....1....1..."), "epochs");
    ASSERT_RULE(gains("1......1..1..."), "few_gains");
    ASSERT_RULE(gains("2....1....1..."), "few_gains");
}

static void three_epochs_are_enough(void)
{
    const char *validations = "..........4.........4.........4";
    ASSERT_RULE(judge(validations, (struct series){0}, steps(30)), "epochs");
    ASSERT_RULE(judge(validations, (struct series){.lifetime = 1}, steps(30)), "epochs");
    ASSERT_RULE(judge(validations, (struct series){.lifetime = 10}, steps(30)), "few_gains");
    ASSERT_RULE(gains("..........4.........4..........4.."), "epochs");
    ASSERT_RULE(gains("..........4.........4............4"), "few_gains");
}

static void gains_that_may_be_slowing_are_no_sure_leak(void)
{
    ASSERT_RULE(gains("..1111.111.11.1.11..1.1..1..1."), "slowing");
    ASSERT_RULE(gains("..1.11.1.11.11.1.111.1.11.11.1"), "repeated_gains");
    struct window window = steps(30);
    window.ran_out = true;
    ASSERT_RULE(judge("..1111.111.11.1.11..1.1..1..1.", (struct series){0}, window),
                "repeated_gains");
}

/* Each iteration keeps a block and frees 100 others, and takes ever longer. */
static void a_loop_that_slows_down_still_leaks(void)
{
    struct gain list[60];
    for (uint64_t i = 0; i < MS_COUNT(list); i++)
        list[i] = (struct gain){20 + i + i * i / 50, i, 1, 1 << 20, .work = 100 * (i + 1)};
    struct series series = {list, MS_COUNT(list)};
    struct window window = slices(149);
    ASSERT_RULE(trend_of(&series, window), "repeated_gains");
    for (size_t i = 0; i < MS_COUNT(list); i++)
        list[i].work = 0;
    window.peak_bytes = UINT64_MAX;
    ASSERT_RULE(trend_of(&series, window), "slowing");
}

static void odd_intervals_take_five_gains(void)
{
    ASSERT_RULE(gains("..1..1.....1.1"), "few_gains");
    ASSERT_RULE(gains("..1..1..1..1.1"), "repeated_gains");
}

static void early_outliers_do_not_lower_the_rate(void)
{
    struct trend trend = gains("..1.................11111");
    CU_ASSERT(trend.rate == BLOCK && trend.since == 21);
}

static void a_pause_at_the_end_is_a_stop(void)
{
    ASSERT_RULE(gains("11111111."), "fixed_interval");
    ASSERT_RULE(gains("11111111.."), "stopped");
    ASSERT_RULE(sliced_gains("111111111111111111.."), "fixed_interval");
    ASSERT_RULE(sliced_gains("111111111111111....."), "stopped");
}

static void young_blocks_are_no_gains(void)
{
    const char *kept = "..........11111";
    ASSERT_RULE(judge(kept, (struct series){.lifetime = 2}, steps(15)), "fixed_interval");
    ASSERT_RULE(judge(kept, (struct series){.lifetime = 3}, steps(15)), "few_gains");
}

static void growth_must_cover_part_of_a_run_without_steps(void)
{
    ASSERT_RULE(sliced_gains("...................................11111"), "brief");
    ASSERT_RULE(sliced_gains("..................................111111"), "sporadic");
}

static void late_growth_needs_a_size(void)
{
    struct gain list[6];
    for (uint64_t i = 0; i < MS_COUNT(list); i++)
        list[i] = (struct gain){95 + i, i, 1, SMALL_GROWTH_BYTES};
    struct window window = slices(100);
    window.late_span = 5;
    ASSERT_RULE(trend_of(&(struct series){list, 6}, window), "late");
    ASSERT_RULE(trend_of(&(struct series){list + 1, 5}, window), "brief");
    for (size_t i = 0; i < MS_COUNT(list); i++)
        list[i].bytes = BLOCK;
    ASSERT_RULE(trend_of(&(struct series){list, 6}, window), "brief");
}

static void slowing_gains_level_off(void)
{
    ASSERT_RULE(gains("..zuqlhda8653211"), "slowed");
    struct trend trend = gains("..zzzz111111111111");
    ASSERT_RULE(trend, "steady_tail");
    CU_ASSERT(trend.rate == BLOCK);
}

static void a_small_cache_that_surely_slows_levels_off(void)
{
    const char *cache = "..99988877766665555544";
    struct window window = steps(strlen(cache));
    window.peak_bytes = NOTABLE_PEAK_PART * (60 * BLOCK);
    ASSERT_RULE(judge(cache, (struct series){0}, window), "filling");
    window.peak_bytes = NOTABLE_PEAK_PART * (50 * BLOCK);
    ASSERT_RULE(judge(cache, (struct series){0}, window), "slowing");
    /* These few gains may be a leak that strikes at random. */
    ASSERT_RULE(judge("..11.1.1..1.1...1...1.", (struct series){0}, window), "slowing");
}

/* Each iteration takes as long as all that it has kept, so the level is the root of the time. */
static void large_growth_must_slow_further_to_level_off(void)
{
    const char *root = "..zfb9877665544333";
    struct window window = steps(strlen(root));
    ASSERT_RULE(judge(root, (struct series){0}, window), "slowing");
    window.peak_bytes = UINT64_MAX;
    ASSERT_RULE(judge(root, (struct series){0}, window), "slowed");
}

static void uneven_growth_is_sporadic(void)
{
    ASSERT_RULE(sliced_gains("....1....1...1....1....1...1.."), "repeated_gains");
    ASSERT_RULE(sliced_gains("....11................111..111"), "sporadic");
}

static void garbage_must_outlive_its_last_collection(void)
{
    struct history *history = history_of("12.123456789abcdefghijkl", false);
    struct series series = {.lifetime = 2, .history = history};
    ASSERT_RULE(judge("...111111111", series, steps(12)), "garbage");
    ASSERT_RULE(judge("...111111111111111", series, steps(18)), "uncollected");
    ASSERT_RULE(judge("...111111111111111111111", series, steps(24)), "fixed_interval");
    free(history);
}

static void a_backlog_rises_in_blocks(void)
{
    struct trend trend = levels("123456789abc", false);
    ASSERT_RULE(trend, "rising_blocks");
    CU_ASSERT(trend.rate == BLOCK);
    ASSERT_RULE(levels("123456789999", false), "stopped");
}

static void a_replaced_buffer_rises_in_bytes(void)
{
    ASSERT_RULE(levels("123456", true), "few_gains");
    ASSERT_RULE(levels("1234567", true), "rising_bytes");
    ASSERT_RULE(levels("1133555899ccee", true), "largest_so_far");
    CU_ASSERT(trend_shape(levels("11234456678", true)) == TREND_RISING);
}

static void a_level_that_falls_back_is_no_leak(void)
{
    ASSERT_RULE(levels("123456789111", false), "released");
    ASSERT_RULE(levels("123456789ab1", false), "rising_blocks");
    ASSERT_RULE(levels("5463728191a9", false), "noise");
}

static void ever_larger_bursts_are_no_growth(void)
{
    CU_ASSERT(trend_shape(levels("111211311511181111wx", false)) != TREND_RISING);
    ASSERT_RULE(levels("111213456789abcdefgh", false), "rising_blocks");
}

static void an_array_that_doubles_leaks(void)
{
    ASSERT_RULE(levels("12448888ggggggggwwww", true), "doubling");
    ASSERT_RULE(levels("1248gwwwwwwwwwwwwwww", true), "few_gains");
}

static void a_long_history_keeps_its_rate(void)
{
    struct history *history = NULL;
    for (uint64_t step = 1; step <= 100000; step++)
        history_add(&history, (struct level){step, step, step * BLOCK, 1});
    struct trend trend = trend_of(&(struct series){.history = history}, steps(100000));
    ASSERT_RULE(trend, "rising_bytes");
    CU_ASSERT(trend.rate == BLOCK && history->count <= 64);
    free(history);
}

UNIT_MAIN("trend", UNIT(three_gains_at_one_interval_leak),
          UNIT(warm_up_counts_only_in_the_same_rhythm), UNIT(three_epochs_are_enough),
          UNIT(gains_that_may_be_slowing_are_no_sure_leak),
          UNIT(a_loop_that_slows_down_still_leaks), UNIT(odd_intervals_take_five_gains),
          UNIT(early_outliers_do_not_lower_the_rate), UNIT(a_pause_at_the_end_is_a_stop),
          UNIT(young_blocks_are_no_gains), UNIT(growth_must_cover_part_of_a_run_without_steps),
          UNIT(late_growth_needs_a_size), UNIT(slowing_gains_level_off),
          UNIT(a_small_cache_that_surely_slows_levels_off),
          UNIT(large_growth_must_slow_further_to_level_off), UNIT(uneven_growth_is_sporadic),
          UNIT(garbage_must_outlive_its_last_collection), UNIT(a_backlog_rises_in_blocks),
          UNIT(a_replaced_buffer_rises_in_bytes), UNIT(a_level_that_falls_back_is_no_leak),
          UNIT(ever_larger_bursts_are_no_growth), UNIT(an_array_that_doubles_leaks),
          UNIT(a_long_history_keeps_its_rate))
