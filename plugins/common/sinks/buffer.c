/* SPDX-License-Identifier: Apache-2.0 */
#include "buffer.h"

char *buffer_grow(buffer *out, size_t length, size_t more)
{
    size_t capacity = buffer_offset(out, out->limit);
    out->data = ms_grow(out->data, &capacity, length + more + BUFFER_SLACK, 1);
    out->limit = out->data + capacity;
    return out->data + length;
}

char *put_long_decimal(char *at, uint64_t value)
{
    const uint64_t group = NINE_DIGITS;
    uint64_t high = value / group;
    if (high < group) {
        at = put_leading_digits(at, (uint32_t)high);
    } else {
        at = put_leading_digits(at, (uint32_t)(high / group));
        at = put_eight_digits(at, (uint32_t)(high % group));
    }
    return put_eight_digits(at, (uint32_t)(value % group));
}

char *buffer_json(buffer *out, char *at, const char *text, size_t length)
{
    at = buffer_room(out, at, length * sizeof "\\u0000");
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ') {
            at = put_text(at, byte < 0x10 ? "\\u000" : "\\u001");
            *at++ = "0123456789abcdef"[byte & 0xf];
            continue;
        }
        if (byte == '"' || byte == '\\')
            *at++ = '\\';
        *at++ = text[i];
    }
    return at;
}
