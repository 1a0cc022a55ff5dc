/* SPDX-License-Identifier: Apache-2.0 */
#include "analyzers/leak/resident.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#define SECOND UINT64_C(1000000000)
#define SAMPLES 4

/* The process is measured once a second, first a second after its fork. All figures are MiB. */
static uint64_t copied_in_work(const uint64_t copied[SAMPLES])
{
    ms_process process = {.begin_time = 100 * SECOND, .forked = true};
    struct resident_history history = {0};
    for (size_t at = 0; at < SAMPLES; at++) {
        char text[64];
        snprintf(text, sizeof text, "copied_bytes=%llu\n", (unsigned long long)copied[at] << 20);
        ms_event event = {.process = &process,
                          .time = process.begin_time + (at + 1) * SECOND,
                          .size = 1 << 30,
                          .text = text};
        resident_note(&history, &event, 0);
    }
    uint64_t bytes = resident_copied_in_work(&history, &process);
    free(history.samples.items);
    return (bytes + (1 << 19)) >> 20;
}

static void the_copies_of_a_start_are_left_out(void)
{
    CU_ASSERT_EQUAL(copied_in_work((uint64_t[]){27, 47, 67, 87}), 80);
}

static void work_before_the_first_sample_counts(void)
{
    CU_ASSERT_EQUAL(copied_in_work((uint64_t[]){20, 40, 60, 80}), 80);
}

static void a_late_start_adds_nothing(void)
{
    CU_ASSERT_EQUAL(copied_in_work((uint64_t[]){0, 20, 40, 60}), 60);
}

static void a_large_burst_is_not_taken_for_the_start(void)
{
    CU_ASSERT_EQUAL(copied_in_work((uint64_t[]){180, 190, 195, 200}), 190);
}

UNIT_MAIN("resident", UNIT(the_copies_of_a_start_are_left_out),
          UNIT(work_before_the_first_sample_counts), UNIT(a_late_start_adds_nothing),
          UNIT(a_large_burst_is_not_taken_for_the_start))
