/* SPDX-License-Identifier: Apache-2.0 */
/* The driver source's decoder, clock and join. */
#include "driver/join.h"
#include "unit.h"

#include <string.h>

#define MS UINT64_C(1000000)
#define EPOCH UINT64_C(1800000000000000000)

/* ---- The decoder ---- */

struct entries {
    struct log_entry items[64];
    size_t count;
};

static void keep_entry(void *context, const struct log_entry *entry)
{
    struct entries *entries = context;
    entries->items[entries->count++] = *entry;
}

struct bytes {
    unsigned char at[64];
};

static struct bytes record(uint16_t head, uint16_t first, uint16_t second, uint64_t ticks)
{
    struct bytes made = {
        {head & 0xff, head >> 8, 0xd3, 0x6b, first & 0xff, first >> 8, second & 0xff, second >> 8}};
    memcpy(made.at + 8, &ticks, sizeof ticks);
    return made;
}

static uint64_t stars_key(bool expanded, unsigned sqe_type, uint16_t first, uint16_t second)
{
    struct entries seen = {0};
    struct log_decoder decoder = {LOG_STARS, expanded};
    log_feed(&decoder, record(sqe_type << 10 | 0x3c0, first, second, 1).at, 64, keep_entry, &seen);
    CU_ASSERT_EQUAL(seen.count, 1);
    return seen.items[0].key;
}

static void ids_are_unpacked_by_their_flags(void)
{
    CU_ASSERT_EQUAL(stars_key(false, 0, 0x0805, 0xabcd), log_key(LOG_STARS, 5, 0xabcd));
    CU_ASSERT_EQUAL(stars_key(false, 0, 0xb005, 0x4bcd), log_key(LOG_STARS, 5, 0xabcd));
    CU_ASSERT_EQUAL(stars_key(false, 0, 0x2bcd, 0xa005), log_key(LOG_STARS, 5, 0xabcd));
    CU_ASSERT_EQUAL(stars_key(true, 0, 0x3005, 0xabcd), log_key(LOG_STARS, 0x3005, 0xabcd));
    CU_ASSERT_EQUAL(stars_key(true, 0, 0xabcd, 0xb005), log_key(LOG_STARS, 0x3005, 0xabcd));
    CU_ASSERT_EQUAL(stars_key(true, 3, 0xb005, 0xabcd), log_key(LOG_STARS, 0x3005, 0xabcd));
    CU_ASSERT_EQUAL(stars_key(true, 4, 0xb005, 0xabcd), log_key(LOG_STARS, 0x3005, 0xabcd));
    CU_ASSERT_EQUAL(log_key(LOG_STARS, 5, 0x3abcd), log_key(LOG_STARS, 5, 0xabcd));
    CU_ASSERT_NOT_EQUAL(log_key(LOG_STARS_SHORT, 5, 0x3abcd), log_key(LOG_STARS_SHORT, 5, 0xabcd));
}

static void hwts_records_have_a_counter_beside_the_tag(void)
{
    struct bytes log[] = {record(0xc0, 0, 2, 700), record(0xd3, 0, 2, 800),
                          record(0xe1, 0, 2, 900)};
    for (size_t i = 0; i < MS_COUNT(log); i++)
        memcpy(log[i].at + 16, "\x05\x08", 2);
    struct entries seen = {0};
    log_feed(&(struct log_decoder){LOG_HWTS}, log, sizeof log, keep_entry, &seen);
    CU_ASSERT_EQUAL(seen.count, 2);
    CU_ASSERT(seen.items[0].key == log_key(LOG_HWTS, 5, 2) && !seen.items[0].is_end);
    CU_ASSERT(seen.items[1].ticks == 900 && seen.items[1].is_end);
}

static void records_may_be_cut_anywhere(void)
{
    static const uint16_t functions[] = {0, 34, 35, 1};
    for (enum log_format format = LOG_STARS; format <= LOG_STARS_SHORT; format++) {
        size_t size = format == LOG_STARS ? 64 : 32, total = 4 * size;
        unsigned char log[256];
        for (size_t i = 0; i < 4; i++)
            memcpy(log + i * size, record(functions[i], 7, 9, 100 + i).at, size);
        for (size_t piece = 1; piece <= total; piece++) {
            struct entries seen = {0};
            struct log_decoder decoder = {format};
            for (size_t at = 0; at < total; at += piece)
                log_feed(&decoder, log + at, at + piece < total ? piece : total - at, keep_entry,
                         &seen);
            CU_ASSERT(seen.count == 2 && seen.items[0].ticks == 100 && seen.items[1].ticks == 103);
            CU_ASSERT_EQUAL(seen.items[1].key, log_key(format, 7, size == 64 ? 9 : 9 << 16 | 7));
        }
    }
}

/* ---- The clock ---- */

static void anchor(struct device_clock *clock, uint64_t time, uint64_t ticks)
{
    clock_begin_round(clock, time);
    clock_add_reading(clock, time, ticks, true);
}

static void a_year_of_ticks_does_not_overflow(void)
{
    const uint64_t year = UINT64_C(365) * 86400 * 1000;
    struct device_clock clock = {.khz = 38400};
    anchor(&clock, EPOCH, 2 * year * 38400);
    CU_ASSERT_EQUAL(clock_time_of(&clock, 3 * year * 38400 + 96), EPOCH + year * MS + 2500);
    CU_ASSERT_EQUAL(clock_time_of(&clock, year * 38400), EPOCH - year * MS);
    CU_ASSERT_EQUAL(clock_time_of(&clock, UINT64_MAX), UINT64_MAX);
}

static void an_interrupted_reading_is_not_the_anchor(void)
{
    struct device_clock clock = {.khz = 1000000};
    clock_begin_round(&clock, EPOCH);
    clock_add_reading(&clock, EPOCH + 5 * MS, 10, false);
    clock_add_reading(&clock, EPOCH + 5 * MS + 200, 5 * MS + 100, false);
    clock_add_reading(&clock, EPOCH + 9 * MS, 5 * MS + 210, true);
    CU_ASSERT_EQUAL(clock_time_of(&clock, 0), EPOCH);
}

static void a_clock_that_runs_fast_does_not_drift(void)
{
    struct device_clock clock = {.khz = 50000};
    for (uint64_t ms = 0; ms < 100000; ms += 100) {
        anchor(&clock, EPOCH + ms * MS, ms * 50010);
        if (ms >= 100)
            CU_ASSERT_EQUAL(clock_time_of(&clock, (ms - 30) * 50010), EPOCH + (ms - 30) * MS);
        if (ms >= 1000)
            CU_ASSERT_EQUAL(clock_time_of(&clock, (ms + 70) * 50010), EPOCH + (ms + 70) * MS);
    }
    CU_ASSERT_EQUAL(clock_time_of(&clock, 50010), EPOCH + MS); /* older than any anchor kept */
    anchor(&clock, EPOCH + 200000 * MS, 50000);                /* the counter starts again */
    CU_ASSERT_EQUAL(clock_time_of(&clock, 100000), EPOCH + 200001 * MS);
}

/* ---- The join. A tick is a nanosecond, and a task's id is its time. ---- */

static const ms_name kernel = {"kernel", 6, 1};

static struct run {
    uint64_t id, start, end;
} last;
static size_t runs;

static void keep_run(void *context, const struct task *task, uint64_t start, uint64_t end)
{
    (void)context;
    last = (struct run){task->id, start, end};
    runs++;
}

static struct join *new_join(enum log_format format)
{
    struct join *join = join_new(format, 1000000, keep_run, NULL);
    anchor(&join->clock, 0, 0);
    runs = 0;
    return join;
}

static void submit(struct join *join, uint64_t time, uint32_t number, const ms_name *name,
                   bool in_graph)
{
    join_submit(join, &(struct task){name, time, time, 1, number, in_graph, true});
}

static void logged(struct join *join, uint16_t function, uint16_t number, uint64_t ticks)
{
    join_feed(join, record(function, 1, number, ticks).at, 64);
}

/* The id of the task that the run is put down to, or 0. */
static uint64_t ran(struct join *join, uint16_t number, uint64_t start)
{
    last = (struct run){0};
    logged(join, 0, number, start);
    logged(join, 1, number, start + 5);
    CU_ASSERT(!last.id || (last.start == start && last.end == start + 5));
    return last.id;
}

static void a_log_that_lags_behind_a_wrap_keeps_tasks_apart(void)
{
    struct join *join = new_join(LOG_STARS);
    submit(join, 100, 7, &kernel, false);
    submit(join, 200, 1 << 16 | 7, NULL, false);
    submit(join, 300, 2 << 16 | 7, &kernel, false);
    CU_ASSERT_EQUAL(ran(join, 7, 110), 100);
    CU_ASSERT_EQUAL(ran(join, 7, 210), 0);
    CU_ASSERT_EQUAL(ran(join, 7, 298), 300); /* the clocks disagree a little */
    CU_ASSERT_EQUAL(ran(join, 7, 400), 0);
    CU_ASSERT_EQUAL(join_free(join), 0);
}

static void lost_records_give_no_task_the_wrong_times(void)
{
    struct join *join = new_join(LOG_STARS);
    for (uint64_t time = 100; time <= 500; time += 100)
        submit(join, time, 7, &kernel, false);
    CU_ASSERT_EQUAL(ran(join, 7, 210), 200);
    logged(join, 0, 7, 310); /* the third has no end, and the fourth no start */
    logged(join, 1, 7, 415);
    CU_ASSERT_EQUAL(runs, 1);
    CU_ASSERT_EQUAL(ran(join, 7, 510), 500);
    CU_ASSERT_EQUAL(join_free(join), 3);
}

static void a_graph_task_runs_until_its_id_is_given_away(void)
{
    struct join *join = new_join(LOG_STARS);
    submit(join, 100, 7, &kernel, true);
    submit(join, 900, 7, &kernel, false);
    for (uint64_t start = 110; start < 900; start += 100)
        CU_ASSERT_EQUAL(ran(join, 7, start), 100);
    CU_ASSERT_EQUAL(ran(join, 7, 910), 900);
    CU_ASSERT_EQUAL(join->waiting, 0);
    CU_ASSERT_EQUAL(join_free(join), 0);
}

static void a_silent_log_costs_bounded_memory(void)
{
    struct join *join = new_join(LOG_STARS_SHORT);
    for (uint32_t number = 0; number < JOIN_MAX_WAITING + 10; number++)
        submit(join, number, number, &kernel, false);
    CU_ASSERT_EQUAL(join->waiting, JOIN_MAX_WAITING);
    CU_ASSERT_EQUAL(join_free(join), JOIN_MAX_WAITING + 10);
}

static void any_bytes_leave_every_kernel_timed_once_or_counted(void)
{
    uint64_t seed = 3;
    struct join *join = new_join(LOG_STARS);
    for (uint64_t time = 1; time <= 20000; time++) {
        submit(join, time, unit_random(&seed) % 8, &kernel, false);
        last = (struct run){0};
        logged(join, unit_random(&seed) % 3, unit_random(&seed) % 8,
               time + unit_random(&seed) % 40 - 20);
        CU_ASSERT(last.start <= last.end);
    }
    CU_ASSERT(runs > 100);
    CU_ASSERT_EQUAL(runs + join_free(join), 20000);
}

UNIT_MAIN("task log", UNIT(ids_are_unpacked_by_their_flags),
          UNIT(hwts_records_have_a_counter_beside_the_tag), UNIT(records_may_be_cut_anywhere),
          UNIT(a_year_of_ticks_does_not_overflow), UNIT(an_interrupted_reading_is_not_the_anchor),
          UNIT(a_clock_that_runs_fast_does_not_drift),
          UNIT(a_log_that_lags_behind_a_wrap_keeps_tasks_apart),
          UNIT(lost_records_give_no_task_the_wrong_times),
          UNIT(a_graph_task_runs_until_its_id_is_given_away),
          UNIT(a_silent_log_costs_bounded_memory),
          UNIT(any_bytes_leave_every_kernel_timed_once_or_counted))
