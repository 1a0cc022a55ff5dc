/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Text built at tens of nanoseconds a row, which printf() cannot do. Writers pass a cursor along,
 * so that it stays in a register: each takes `at` and returns the new end.
 *
 * A put_ function checks no bounds and may overwrite a few bytes past its end. It is for pieces of
 * bounded length, and relies on the BUFFER_SLACK bytes that every buffer_ function leaves free.
 */
#ifndef MS_PLUGINS_BUFFER_H
#define MS_PLUGINS_BUFFER_H

#include <memscope/csv.h>
#include <memscope/util.h>

#include <endian.h>
#include <string.h>

#define BUFFER_SLACK 1024
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Empty when zeroed. The owner frees `data`. */
typedef struct buffer {
    char *data;
    char *limit;
    size_t length; /* as of the last buffer_end() */
} buffer;

char *buffer_grow(buffer *out, size_t length, size_t more);

static inline size_t buffer_offset(const buffer *out, const char *at)
{
    return (size_t)(at - out->data);
}

static inline char *buffer_room(buffer *out, char *at, size_t more)
{
    if (__builtin_expect((size_t)(out->limit - at) < more + BUFFER_SLACK, 0))
        return buffer_grow(out, buffer_offset(out, at), more);
    return at;
}

static inline char *buffer_begin(buffer *out)
{
    return out->data ? buffer_room(out, out->data + out->length, 0) : buffer_grow(out, 0, 0);
}

static inline void buffer_end(buffer *out, const char *at)
{
    out->length = buffer_offset(out, at);
}

static inline char *buffer_bytes(buffer *out, char *at, const char *bytes, size_t length)
{
    return mempcpy(buffer_room(out, at, length), bytes, length);
}

static inline char *buffer_text(buffer *out, char *at, const char *text)
{
    return buffer_bytes(out, at, text, strlen(text));
}

/* The inside of a JSON string. */
char *buffer_json(buffer *out, char *at, const char *text, size_t length);

static inline char *buffer_csv(buffer *out, char *at, const char *text, size_t length)
{
    return ms_csv_escape(buffer_room(out, at, MS_CSV_ROOM(length)), text, length);
}

static inline char *buffer_csv_cell(buffer *out, char *at, const char *text, size_t length)
{
    return ms_csv_cell(buffer_room(out, at, MS_CSV_ROOM(length)), text, length);
}

ALWAYS_INLINE char *put_text(char *at, const char *literal)
{
    return mempcpy(at, literal, strlen(literal));
}

/* A whole JSON string, with its quotes. */
static inline char *buffer_json_string(buffer *out, char *at, const char *text)
{
    return put_text(buffer_json(out, put_text(at, "\""), text, strlen(text)), "\"");
}

static inline char *put_word(char *at, uint64_t bytes)
{
    bytes = htole64(bytes);
    return mempcpy(at, &bytes, sizeof bytes);
}

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

#define NINE_DIGITS UINT64_C(100000000) /* the smallest number that has nine digits */

/* The eight decimal digits of a value below 1e8, one in each byte, the first lowest. */
static inline uint64_t eight_digits(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x7f0000007f);
    uint64_t pairs = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = (pairs * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens | (pairs - tens * 10) << 8;
}

/* Computed from the value, so that the CPU can start the next cell before the digits are ready. */
static inline unsigned digit_count(uint32_t value)
{
    static const uint32_t least[] = {0, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    unsigned most = (32 - (unsigned)__builtin_clz(value | 1)) * 1233 >> 12; /* times log10(2) */
    return most + (value >= least[most]);
}

static inline char *put_leading_digits(char *at, uint32_t value)
{
    unsigned count = digit_count(value);
    put_word(at, (eight_digits(value) | EACH_BYTE('0')) >> (64 - count * 8));
    return at + count;
}

static inline char *put_eight_digits(char *at, uint32_t value)
{
    return put_word(at, eight_digits(value) | EACH_BYTE('0'));
}

char *put_long_decimal(char *at, uint64_t value);

static inline char *put_decimal(char *at, uint64_t value)
{
    return value < NINE_DIGITS ? put_leading_digits(at, (uint32_t)value)
                               : put_long_decimal(at, value);
}

static inline char *put_signed(char *at, int64_t value)
{
    *at = '-';
    return put_decimal(at + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* Eight hexadecimal digits, all made at once. */
static inline char *put_hex_word(char *at, uint32_t value)
{
    uint64_t digits = (value | (uint64_t)value << 16) & UINT64_C(0x0000ffff0000ffff);
    digits = (digits | digits << 8) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits | digits << 4) & EACH_BYTE(15);
    uint64_t letters = (digits + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);
    return put_word(at, __builtin_bswap64(digits + EACH_BYTE('0') + letters * ('a' - '0' - 10)));
}

static inline char *put_address(char *at, uint64_t value)
{
    return put_hex_word(put_hex_word(put_text(at, "0x"), (uint32_t)(value >> 32)), (uint32_t)value);
}

#endif
