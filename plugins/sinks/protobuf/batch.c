/* SPDX-License-Identifier: Apache-2.0 */
#include "batch.h"

#include <stdlib.h>

void bytes_reserve(struct bytes *out, size_t size)
{
    size_t used = bytes_size(out);
    if (used + size <= out->capacity)
        return;
    out->start = ms_grow(out->start, &out->capacity, used + size, 1);
    out->at = out->start + used;
}

uint32_t batch_field(size_t offset)
{
    const ProtobufCFieldDescriptor *field = memscope__batch__descriptor.fields;
    while (field->offset != offset)
        field++;
    return field->id;
}

void put_number(struct bytes *out, uint64_t value)
{
    bytes_reserve(out, MAX_VARINT);
    put_varint(out, value);
}

void put_length(struct bytes *out, uint32_t field, size_t length)
{
    put_number(out, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    put_number(out, length);
}

void put_string(struct bytes *out, uint32_t field, const char *text, size_t length)
{
    put_length(out, field, length);
    bytes_reserve(out, length);
    out->at = mempcpy(out->at, text, length);
}

void put_message(struct bytes *out, uint32_t field, const ProtobufCMessage *message)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    put_length(out, field, length);
    bytes_reserve(out, length);
    out->at += protobuf_c_message_pack(message, out->at);
}

void put_flag(struct bytes *out, uint32_t field)
{
    put_number(out, field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    put_number(out, 1);
}

void batch_init(struct batch *batch)
{
    for (enum part part = 0; part < FIXED_PARTS; part++)
        bytes_reserve(&batch->parts[part], (size_t)MAX_BATCH_EVENTS * MAX_VARINT);
}

static uint32_t packed_field(enum part part)
{
    static const char *const names[PACKED_PARTS] = {
        [PART_EVENT_FORM] = "event_form",
        [PART_TIME] = "time",
        [PART_ADDRESS] = "address",
        [PART_REUSE] = "reuse",
        [PART_AGE] = "age",
        [PART_SIZE] = "size",
        [PART_STACK] = "stack",
        [PART_LABEL] = "label",
        [PART_NAME] = "name",
        [PART_CATEGORY] = "category",
        [PART_VALUE] = "value",
        [PART_ID] = "id",
        [PART_STREAM] = "stream",
        [PART_TENSOR] = "tensor",
        [PART_STACK_FRAME] = "stack_frame",
        [PART_STACK_CALLER] = "stack_caller",
    };
    return protobuf_c_message_descriptor_get_field_by_name(&memscope__batch__descriptor,
                                                           names[part])
        ->id;
}

static size_t varint_size(uint64_t value)
{
    return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

size_t batch_message_size(const struct batch *batch)
{
    size_t total = 0;
    for (enum part part = 0; part < PART_COUNT; part++) {
        size_t size = bytes_size(&batch->parts[part]);
        total += size;
        if (size && part < PACKED_PARTS)
            total += varint_size(packed_field(part) << 3) + varint_size(size);
    }
    return total;
}

void batch_move_part(struct batch *batch, enum part part, struct bytes *message)
{
    struct bytes *data = &batch->parts[part];
    size_t size = bytes_size(data);
    if (!size)
        return;
    if (part < PACKED_PARTS)
        put_length(message, packed_field(part), size);
    bytes_reserve(message, size);
    message->at = mempcpy(message->at, data->start, size);
    data->at = data->start;
}

void batch_clear(struct batch *batch)
{
    for (enum part part = 0; part < PART_COUNT; part++)
        batch->parts[part].at = batch->parts[part].start;
}

void batch_free(struct batch *batch)
{
    for (enum part part = 0; part < PART_COUNT; part++)
        free(batch->parts[part].start);
}
