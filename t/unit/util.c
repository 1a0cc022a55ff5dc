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

UNIT_MAIN("util", UNIT(the_map_agrees_with_an_array), UNIT(bad_utf8_is_mended),
          UNIT(text_for_people))
