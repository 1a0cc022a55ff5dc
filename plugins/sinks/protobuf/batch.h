/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A Batch message that is being built. Protobuf lets fields come in any order, so each is a buffer
 * of its own that already holds wire format, and nothing is packed a second time.
 */
#ifndef PROTOBUF_BATCH_H
#define PROTOBUF_BATCH_H

#include "format.h"

#include <memscope/util.h>

#include <endian.h>
#include <string.h>

#define MAX_BATCH_EVENTS 65536
#define MAX_VARINT 10

struct bytes {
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
    struct bytes parts[PART_COUNT];
};

static inline size_t bytes_size(const struct bytes *out)
{
    return (size_t)(out->at - out->start);
}

/* Makes room for `size` more bytes. */
void bytes_reserve(struct bytes *out, size_t size);

/* Needs room for MAX_VARINT bytes. Lengths are close to random, so it avoids branching on them. */
static inline void put_varint(struct bytes *out, uint64_t value)
{
    uint8_t *at = out->at;
    for (; __builtin_expect(value >> 28 != 0, 0); value >>= 7)
        *at++ = (uint8_t)value | 0x80;
    uint32_t bits = (uint32_t)value;
    uint32_t more = (uint32_t)(31 - __builtin_clz(bits | 1)) * 37 >> 8; /* the top bit / 7 */
    bits += (bits & ~0x3fffU) * 3;
    bits += bits & 0x3f803f80;
    bits = htole32(bits | 0x808080U >> (24 - 8 * more));
    memcpy(at, &bits, sizeof bits);
    out->at = at + more + 1;
}

/* The same, and quicker where values seldom need more than two bytes. */
static inline void put_short_varint(struct bytes *out, uint64_t value)
{
    if (__builtin_expect(value >> 14 != 0, 0)) {
        put_varint(out, value);
        return;
    }
    uint8_t *at = out->at;
    uint64_t more = (value + 0x3f80) >> 14;
    uint16_t bits = htole16((uint16_t)(value + (value & 0x3f80) + (more << 7)));
    memcpy(at, &bits, sizeof bits);
    out->at = at + more + 1;
}

/* The number of a field of Batch. */
#define BATCH_FIELD(name) batch_field(offsetof(Memscope__Batch, name))
uint32_t batch_field(size_t offset);

/* Each of these makes its own room. */
void put_number(struct bytes *out, uint64_t value);
void put_length(struct bytes *out, uint32_t field, size_t length);
void put_string(struct bytes *out, uint32_t field, const char *text, size_t length);
void put_message(struct bytes *out, uint32_t field, const ProtobufCMessage *message);
void put_flag(struct bytes *out, uint32_t field);

void batch_init(struct batch *batch);
size_t batch_message_size(const struct batch *batch);
/* Appends a part to a Batch message, with its tag and length if it needs them, and empties it. */
void batch_move_part(struct batch *batch, enum part part, struct bytes *message);
void batch_clear(struct batch *batch);
void batch_free(struct batch *batch);

#endif
