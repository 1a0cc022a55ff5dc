/* SPDX-License-Identifier: Apache-2.0 */
#include "batch.h"

#include <stdlib.h>

void buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t used = buffer_size(buffer);
    if (used + size <= buffer->capacity)
        return;
    buffer->start = ms_grow(buffer->start, &buffer->capacity, used + size, 1);
    buffer->at = buffer->start + used;
}

uint32_t batch_field(size_t offset)
{
    const ProtobufCFieldDescriptor *field = memscope__batch__descriptor.fields;
    while (field->offset != offset)
        field++;
    return field->id;
}

void put_number(struct buffer *buffer, uint64_t value)
{
    buffer_reserve(buffer, MAX_VARINT);
    put_varint(buffer, value);
}

void put_length(struct buffer *buffer, uint32_t field, size_t length)
{
    put_number(buffer, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    put_number(buffer, length);
}

void put_text(struct buffer *buffer, uint32_t field, const char *text, size_t length)
{
    put_length(buffer, field, length);
    buffer_reserve(buffer, length);
    buffer->at = mempcpy(buffer->at, text, length);
}

void put_message(struct buffer *buffer, uint32_t field, const ProtobufCMessage *message)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    put_length(buffer, field, length);
    buffer_reserve(buffer, length);
    buffer->at += protobuf_c_message_pack(message, buffer->at);
}

void put_flag(struct buffer *buffer, uint32_t field)
{
    put_number(buffer, field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    put_number(buffer, 1);
}

void batch_init(struct batch *batch)
{
    for (enum part part = 0; part < FIXED_PARTS; part++)
        buffer_reserve(&batch->parts[part], (size_t)MAX_BATCH_EVENTS * MAX_VARINT);
}

void batch_put_prefix(const struct batch *batch, enum part part, struct buffer *prefix)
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
    size_t size = buffer_size(&batch->parts[part]);
    if (part >= PACKED_PARTS || !size)
        return;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(&memscope__batch__descriptor, names[part]);
    put_length(prefix, field->id, size);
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
