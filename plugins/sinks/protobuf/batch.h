/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A Batch message in the making. Protobuf lets fields come in any order, so each is a buffer of its
 * own that already holds wire format, and nothing is packed a second time.
 */
#ifndef PROTOBUF_BATCH_H
#define PROTOBUF_BATCH_H

#include "format.h"

#include <memscope/util.h>

#include <endian.h>
#include <string.h>

#define MAX_BATCH_EVENTS 65536
#define MAX_VARINT 10

struct buffer {
    uint8_t *at;
    uint8_t *start;
    size_t capacity;
};

enum part {
    /* One number for an event at most, so these have room for a full batch from the start. */
    PART_EVENT_FORM,
    PART_TIME,
    PART_ADDRESS,
    PART_REUSE,
    PART_AGE,
    PART_SIZE,
    PART_STACK,
    PART_LABEL,
    PART_NAME,
    PART_CATEGORY,
    PART_VALUE,
    PART_ID,
    PART_STREAM,
    FIXED_PARTS,
    PART_TENSOR = FIXED_PARTS,
    PART_STACK_FRAME,
    PART_STACK_CALLER,
    PACKED_PARTS,
    /* Whole fields, with their tags. */
    PART_TEXTS = PACKED_PARTS,
    PART_DEFINITIONS,
    PART_COUNT
};

struct batch {
    struct buffer parts[PART_COUNT];
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return (size_t)(buffer->at - buffer->start);
}

/* Makes room for `size` more bytes. */
void buffer_reserve(struct buffer *buffer, size_t size);

/* Needs room for MAX_VARINT bytes. Lengths are close to random, so it avoids branching on them. */
static inline void put_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *at = buffer->at;
    for (; __builtin_expect(value >> 28 != 0, 0); value >>= 7)
        *at++ = (uint8_t)value | 0x80;
    uint32_t bits = (uint32_t)value;
    uint32_t more = (uint32_t)(31 - __builtin_clz(bits | 1)) * 37 >> 8; /* the top bit / 7 */
    bits += (bits & ~0x3fffU) * 3;
    bits += bits & 0x3f803f80;
    bits = htole32(bits | 0x808080U >> (24 - 8 * more));
    memcpy(at, &bits, sizeof bits);
    buffer->at = at + more + 1;
}

/* The same, and quicker where values seldom need more than two bytes. */
static inline void put_short_varint(struct buffer *buffer, uint64_t value)
{
    if (__builtin_expect(value >> 14 != 0, 0)) {
        put_varint(buffer, value);
        return;
    }
    uint8_t *at = buffer->at;
    uint64_t more = (value + 0x3f80) >> 14;
    uint16_t bits = htole16((uint16_t)(value + (value & 0x3f80) + (more << 7)));
    memcpy(at, &bits, sizeof bits);
    buffer->at = at + more + 1;
}

/* The number of a field of Batch. */
#define BATCH_FIELD(name) batch_field(offsetof(Memscope__Batch, name))
uint32_t batch_field(size_t offset);

/* Each of these makes its own room. */
void put_number(struct buffer *buffer, uint64_t value);
void put_length(struct buffer *buffer, uint32_t field, size_t length);
void put_text(struct buffer *buffer, uint32_t field, const char *text, size_t length);
void put_message(struct buffer *buffer, uint32_t field, const ProtobufCMessage *message);
void put_flag(struct buffer *buffer, uint32_t field);

void batch_init(struct batch *batch);
/* Writes the tag and length that go before a part, if it needs them. */
void batch_put_prefix(const struct batch *batch, enum part part, struct buffer *prefix);
void batch_clear(struct batch *batch);
void batch_free(struct batch *batch);

#endif
