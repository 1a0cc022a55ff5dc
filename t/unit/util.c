/* SPDX-License-Identifier: Apache-2.0 */
#include "util/util.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

static void the_map_agrees_with_an_array(void)
{
    static char values[1000];
    static void *model[MS_COUNT(values)];
    ms_map map = {0};
    uint64_t seed = 2;
    unsigned wrong = 0;
    for (int round = 0; round < 100000; round++) {
        uint64_t key = unit_random(&seed) % MS_COUNT(values);
        wrong += ms_map_get(&map, key << 40) != model[key];
        bool removes = unit_random(&seed) % 2;
        if (removes)
            wrong += ms_map_remove(&map, key << 40) != model[key];
        else
            ms_map_put(&map, key << 40, &values[key]);
        model[key] = removes ? NULL : &values[key];
    }
    size_t walked = 0;
    for (size_t cursor = 0; ms_map_next(&map, &cursor);)
        walked++;
    CU_ASSERT(wrong == 0 && walked == map.count);
    ms_map_free(&map, NULL);
}

enum { SORTED_KEYS = 5000, KEY_STEP = 3 };

/* Key `at * KEY_STEP + 1` has the value `at + 1`, so there is room to ask on both sides of it. */
static unsigned wrong_answers(const ms_sorted *map, const bool *present)
{
    unsigned wrong = 0;
    uint32_t floor = 0, above = 0;
    for (uint32_t key = 0; key < SORTED_KEYS * KEY_STEP; key++) {
        if (key % KEY_STEP == 1 && present[key / KEY_STEP])
            floor = key / KEY_STEP + 1;
        struct ms_sorted_search search = {map, key};
        ms_sorted_floors(&search, 1);
        wrong += ms_sorted_floor(map, key) != floor || search.value != floor;
    }
    for (uint32_t key = SORTED_KEYS * KEY_STEP; key-- > 0;) {
        wrong += ms_sorted_above(map, key) != above;
        if (key % KEY_STEP == 1 && present[key / KEY_STEP])
            above = key / KEY_STEP + 1;
    }
    return wrong;
}

static void the_sorted_map_agrees_with_an_array_as_it_fills_and_empties(void)
{
    static const unsigned percent_present[] = {0, 50, 100, 3, 90, 0, 20};
    static bool present[SORTED_KEYS];
    ms_sorted map = {0};
    uint64_t seed = 5;
    for (size_t phase = 0; phase < MS_COUNT(percent_present); phase++) {
        for (int round = 0; round < 20 * SORTED_KEYS; round++) {
            uint32_t at = (uint32_t)(unit_random(&seed) % SORTED_KEYS);
            bool wanted = unit_random(&seed) % 100 < percent_present[phase];
            if (wanted && !present[at])
                ms_sorted_insert(&map, at * KEY_STEP + 1, at + 1);
            else if (!wanted && present[at])
                ms_sorted_remove(&map, at * KEY_STEP + 1);
            present[at] = wanted;
        }
        CU_ASSERT_EQUAL(wrong_answers(&map, present), 0);
        CU_ASSERT_EQUAL(map.count == 0, percent_present[phase] == 0);
    }
    ms_sorted_free(&map);
}

static void bad_utf8_is_mended(void)
{
#define BAD "\xef\xbf\xbd"
    static const char *const cases[][2] = {
        {"a\xe4\xb8\xad\xf0\x9f\x98\x80", "a\xe4\xb8\xad\xf0\x9f\x98\x80"},
        {"\xc0\x80z", BAD BAD "z"},
        {"\xed\xa0\x80", BAD BAD BAD},
        {"z\xe4\xb8", "z" BAD BAD},
        {"0123456789abcde\x80", "0123456789abcde" BAD},
    };
    for (size_t at = 0; at < MS_COUNT(cases); at++) {
        char *mended = ms_utf8_copy(cases[at][0], strlen(cases[at][0]));
        CU_ASSERT_STRING_EQUAL(mended, cases[at][1]);
        free(mended);
    }
}

static void text_for_people(void)
{
    char hostile[] = "a\033[2J\n\xc2\x9b";
    CU_ASSERT_STRING_EQUAL(ms_printable(hostile), "a?[2J ??");
    CU_ASSERT_STRING_EQUAL(ms_bytes_text(1023).text, "1023 B");
    CU_ASSERT_STRING_EQUAL(ms_bytes_text(3 << 19).text, "1.5 MiB");
    CU_ASSERT_STRING_EQUAL(ms_device_text(MS_DEVICE(MS_DEVICE_NPU, 3)).text, "npu:3");
}

UNIT_MAIN("util", UNIT(the_map_agrees_with_an_array),
          UNIT(the_sorted_map_agrees_with_an_array_as_it_fills_and_empties),
          UNIT(bad_utf8_is_mended), UNIT(text_for_people))
