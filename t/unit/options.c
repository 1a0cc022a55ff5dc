/* SPDX-License-Identifier: Apache-2.0 */
#include "config/options.h"
#include "config/capture.h"
#include "config/names.h"
#include "unit.h"

#include <stdlib.h>

static bool refuses(ms_refusal refusal, const char *part)
{
    bool found = refusal && strstr(refusal, part);
    free(refusal);
    return found;
}

static void sizes_take_units(void)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"0", 0},
        {"4096", 4096},
        {"12 B", 12},
        {"64KiB", 65536},
        {"64kb", 64000},
        {"1.5GB", 1500000000},
        {"1.5 GiB", 1610612736},
        {"8G", UINT64_C(8) << 30},
        {"2Mi", 2 << 20},
        {"1EiB", UINT64_C(1) << 60},
        {"18446744073709551615", UINT64_MAX},
    };
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        uint64_t bytes = 1;
        CU_ASSERT(ms_parse_bytes(cases[i].text, &bytes));
        CU_ASSERT_EQUAL(bytes, cases[i].bytes);
    }
}

static void doubtful_sizes_are_refused(void)
{
    static const char *const texts[] = {"",    "-1",  "1.5",   "1,5GB",  "GiB", "8 gigs",
                                        "nan", "inf", "16EiB", "1KiBit", "1iB"};
    for (size_t i = 0; i < MS_COUNT(texts); i++) {
        uint64_t bytes = 7;
        CU_ASSERT_FALSE(ms_parse_bytes(texts[i], &bytes));
        CU_ASSERT_EQUAL(bytes, 7);
    }
}

static void integers_are_decimal_and_bounded(void)
{
    int64_t value = 0;
    CU_ASSERT(ms_parse_integer("010", 0, 10, &value) && value == 10);
    CU_ASSERT(ms_parse_integer("0x10", 0, 99, &value) && value == 16);
    CU_ASSERT(ms_parse_integer("-3", -3, 0, &value) && value == -3);
    CU_ASSERT_FALSE(ms_parse_integer("11", 0, 10, &value));
    CU_ASSERT_FALSE(ms_parse_integer("2.5", 0, 10, &value));
    CU_ASSERT_FALSE(ms_parse_integer("9223372036854775808", INT64_MIN, INT64_MAX, &value));
}

static void a_refused_option_keeps_its_value(void)
{
    static const char *const choices[] = {"fast", "exact", NULL};
    const ms_option option = {"modes", MS_OPTION_LIST, .choices = choices};
    struct ms_arena arena = {0};
    ms_list list = {0};
    struct ms_node value = ms_node_of_flag("--set", "EXACT, fast");
    CU_ASSERT_PTR_NULL(ms_option_parse(&arena, &option, &value, &list));
    value.text = "fast, exct";
    CU_ASSERT(refuses(ms_option_parse(&arena, &option, &value, &list),
                      "--set: unknown modes value 'exct'; did you mean 'exact'?"));
    CU_ASSERT(list.count == 2 && list.items[0] == choices[1] && list.items[1] == choices[0]);
    ms_arena_free(&arena);
}

static void the_nearest_name_must_be_near(void)
{
    static const char *const names[] = {"csv", "leak", "chrome_json", "warmup_steps", NULL};
    CU_ASSERT_PTR_EQUAL(ms_nearest_name(names, "cvs"), names[0]);
    CU_ASSERT_PTR_EQUAL(ms_nearest_name(names, "Leaks"), names[1]);
    CU_ASSERT_PTR_EQUAL(ms_nearest_name(names, "json"), names[2]);
    CU_ASSERT_PTR_EQUAL(ms_nearest_name(names, "warmup"), names[3]);
    CU_ASSERT_PTR_NULL(ms_nearest_name(names, "parquet"));
    CU_ASSERT_PTR_NULL(ms_nearest_name(NULL, "csv"));
}

static void settings_take_their_values(void)
{
    struct ms_settings settings = ms_settings_default();
    CU_ASSERT_PTR_NULL(ms_settings_apply(&settings, "call_stack", "Python:7"));
    CU_ASSERT(settings.native_depth == 0 && settings.python_depth == 7);
    CU_ASSERT_PTR_NULL(ms_settings_apply(&settings, "events", "free\xef\xbc\x8c access,"));
    CU_ASSERT_EQUAL(settings.events, MS_EVENTS_FREE | MS_EVENTS_ACCESS);
    CU_ASSERT_FALSE(settings.level_given);
    CU_ASSERT_PTR_NULL(ms_settings_apply(&settings, "level", "1"));
    CU_ASSERT(settings.levels == MS_LEVELS_KERNEL && settings.level_given);
    CU_ASSERT_PTR_NULL(ms_settings_apply(&settings, "device", "npu:3,cuda,cpu"));
    CU_ASSERT(ms_settings_has_device(&settings, MS_DEVICE(MS_DEVICE_NPU, 3)));
    CU_ASSERT(ms_settings_has_device(&settings, MS_DEVICE(MS_DEVICE_CUDA, 9)));
    CU_ASSERT(ms_settings_has_device(&settings, MS_CPU));
    CU_ASSERT_FALSE(ms_settings_has_device(&settings, MS_DEVICE(MS_DEVICE_NPU, 0)));
    CU_ASSERT_PTR_NULL(ms_settings_apply(&settings, "steps", "2, 4 - 5,6,9-"));
    for (uint32_t step = 0; step < 12; step++)
        CU_ASSERT_EQUAL(ms_settings_window_open(&settings, step),
                        step == 2 || (step >= 4 && step <= 6) || step >= 9);
    CU_ASSERT_PTR_NULL(ms_settings_apply(&settings, "collect-mode", "deferred"));
    CU_ASSERT(settings.stopped);
}

static void a_refused_setting_changes_nothing(void)
{
    const struct ms_settings before = ms_settings_default();
    struct ms_settings settings = before;
    CU_ASSERT(refuses(ms_settings_apply(&settings, "events", "access,fre"), "'free'"));
    CU_ASSERT(refuses(ms_settings_apply(&settings, "level", ""), "needs a value"));
    CU_ASSERT(refuses(ms_settings_apply(&settings, "steps", "1,0"), "from 1"));
    CU_ASSERT(refuses(ms_settings_apply(&settings, "callstack", "c"), "'call_stack'"));
    CU_ASSERT_EQUAL(memcmp(&settings, &before, sizeof before), 0);
}

UNIT_MAIN("options", UNIT(sizes_take_units), UNIT(doubtful_sizes_are_refused),
          UNIT(integers_are_decimal_and_bounded), UNIT(a_refused_option_keeps_its_value),
          UNIT(the_nearest_name_must_be_near), UNIT(settings_take_their_values),
          UNIT(a_refused_setting_changes_nothing))
