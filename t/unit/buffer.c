/* SPDX-License-Identifier: Apache-2.0 */
#include "../../plugins/common/sinks/text_cache.h"
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool prints_as_printf(uint64_t value)
{
    char ours[128], theirs[128];
    char *at = put_text(put_decimal(ours, value), " ");
    at = put_text(put_signed(at, (int64_t)value), " ");
    *put_address(at, value) = '\0';
    snprintf(theirs, sizeof theirs, "%" PRIu64 " %" PRId64 " 0x%016" PRIx64, value, (int64_t)value,
             value);
    return strcmp(ours, theirs) == 0;
}

static void numbers_match_printf(void)
{
    size_t wrong = !prints_as_printf(UINT64_MAX) + !prints_as_printf(UINT64_C(1) << 63);
    for (uint64_t power = 1, digits = 1; digits <= 20; digits++, power *= 10)
        wrong += !prints_as_printf(power - 1) + !prints_as_printf(power);
    /* Digits are made four at a time, so this covers each half with every value. */
    for (uint64_t four = 0; four < 10000; four++)
        wrong += !prints_as_printf(four) + !prints_as_printf(four * 10000 + 9999 - four);
    uint64_t seed = 1;
    for (int i = 0; i < 50000; i++) {
        uint64_t high = unit_random(&seed) << 32;
        wrong += !prints_as_printf((high ^ unit_random(&seed)) >> i % 64);
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

static bool escapes(char *(*escape)(buffer *, char *, const char *, size_t), const char *text,
                    const char *expected)
{
    buffer out = {0};
    *escape(&out, buffer_begin(&out), text, strlen(text)) = '\0';
    bool equal = strcmp(out.data, expected) == 0;
    free(out.data);
    return equal;
}

static void text_is_escaped(void)
{
    CU_ASSERT(escapes(buffer_json, "a\"\\\n\x1f\xc3\xa9", "a\\\"\\\\\\u000a\\u001f\xc3\xa9"));
    CU_ASSERT(escapes(buffer_csv_cell, "", ""));
    CU_ASSERT(escapes(buffer_csv_cell, "a-b", "a-b"));
    CU_ASSERT(escapes(buffer_csv_cell, "\"a\",b", "\"\"\"a\"\",b\""));
    CU_ASSERT(escapes(buffer_csv_cell, "=1,2", "\"'=1,2\""));
    CU_ASSERT(escapes(buffer_csv_cell, "a;=1", "\"a;=1\""));
    CU_ASSERT(escapes(buffer_csv_cell, "'a", "'a"));
    CU_ASSERT(escapes(buffer_csv_cell, "'@a", "''@a"));
}

enum { LONGEST = 20000 };

static size_t length_for(uint32_t index)
{
    return index % 3 ? index * 7919 % LONGEST : index % 100;
}

static char *write_letters(void *calls, buffer *out, char *at, const void *object)
{
    uint32_t index = *(const uint32_t *)object;
    ++*(size_t *)calls;
    at = buffer_room(out, at, length_for(index));
    return (char *)memset(at, 'a' + (int)(index % 26), length_for(index)) + length_for(index);
}

static void cache_stays_right_and_bounded(void)
{
    enum { OBJECTS = 2500, USES = 10000 };
    text_cache cache = {0};
    buffer out = {0}, expected = {0};
    size_t calls = 0, other_calls = 0, wrong = 0;
    uint64_t seed = 2;
    for (int i = 0; i < USES; i++) {
        uint32_t index = unit_random(&seed) % OBJECTS;
        char *end =
            buffer_cached(&out, buffer_begin(&out), &cache, index, write_letters, &calls, &index);
        write_letters(&other_calls, &expected, buffer_begin(&expected), &index);
        wrong += buffer_offset(&out, end) != length_for(index) ||
                 memcmp(out.data, expected.data, length_for(index)) != 0 ||
                 cache.text.length > TEXT_CACHE_BYTES;
    }
    CU_ASSERT_EQUAL(wrong, 0);
    CU_ASSERT(calls > OBJECTS && calls < USES * 9 / 10);
    text_cache_free(&cache);
    free(out.data);
    free(expected.data);
}

UNIT_MAIN("buffer", UNIT(numbers_match_printf), UNIT(text_is_escaped),
          UNIT(cache_stays_right_and_bounded))
