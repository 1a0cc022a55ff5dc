/* SPDX-License-Identifier: Apache-2.0 */
/* Bounded reading of little-endian numbers. Past the end a reader fails and yields zeros. */
#ifndef MS_WIRE_BYTE_READER_H
#define MS_WIRE_BYTE_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ms_reader {
    const uint8_t *at, *end;
    bool failed;
};

static inline bool ms_read_more(const struct ms_reader *reader)
{
    return reader->at < reader->end;
}

/* Splits off the next `size` bytes. */
static inline struct ms_reader ms_read_part(struct ms_reader *reader, uint64_t size)
{
    const uint8_t *start = reader->at;
    if (size > (size_t)(reader->end - start)) {
        *reader = (struct ms_reader){reader->end, reader->end, true};
        return *reader;
    }
    reader->at += size;
    return (struct ms_reader){start, reader->at, false};
}

static inline uint64_t ms_read_unsigned(struct ms_reader *reader, unsigned size)
{
    struct ms_reader bytes = ms_read_part(reader, size);
    uint64_t value = 0;
    while (ms_read_more(&bytes))
        value = value << 8 | *--bytes.end;
    return value;
}

static inline uint8_t ms_read_byte(struct ms_reader *reader)
{
    if (ms_read_more(reader))
        return *reader->at++;
    reader->failed = true;
    return 0;
}

/* Signed numbers come as their two's complement, so that sums wrap instead of overflowing. */
static inline uint64_t ms_read_signed(struct ms_reader *reader, unsigned size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (ms_read_unsigned(reader, size) ^ sign) - sign;
}

static inline uint64_t ms_read_leb(struct ms_reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = ms_read_byte(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        return is_signed && byte & 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    reader->failed = true;
    return 0;
}

static inline uint64_t ms_read_uleb(struct ms_reader *reader)
{
    return ms_read_leb(reader, false);
}

static inline uint64_t ms_read_sleb(struct ms_reader *reader)
{
    return ms_read_leb(reader, true);
}

#endif
