/* SPDX-License-Identifier: Apache-2.0 */
/* The records are little-endian, as every supported host is. */
#include "log.h"

#include <string.h>

/* All three formats begin alike. */
struct record {
    uint16_t head;
    uint16_t magic;
    uint16_t first_id;
    uint16_t second_id;
    uint64_t ticks;
    uint32_t hwts_stream;
};

enum { FUNCTION_START = 0, FUNCTION_END = 1 };
enum { SQE_PLACEHOLDER = 3, SQE_EVENT_RECORD = 4 };

uint64_t log_key(enum log_format format, uint32_t stream, uint32_t task)
{
    /* The short format has a serial number. In the others, only the host counts the wraps. */
    return format == LOG_STARS_SHORT ? task : (uint64_t)stream << 16 | (task & 0xffff);
}

/* Flags in the first id say that parts of the two ids have changed places. */
static uint64_t stars_key(const struct record *record, bool expanded)
{
    uint32_t s = record->first_id, t = record->second_id, sqe = record->head >> 10;
    if (expanded && s & 0x8000 && sqe != SQE_PLACEHOLDER && sqe != SQE_EVENT_RECORD)
        return log_key(LOG_STARS, t & 0x7fff, (s & 0x7fff) | (t & 0x8000));
    if (expanded)
        return log_key(LOG_STARS, s & 0x7fff, t);
    if (s & 0x1000)
        return log_key(LOG_STARS, s & 0x7ff, (t & 0x1fff) | (s & 0xe000));
    if (s & 0x2000)
        return log_key(LOG_STARS, t & 0x7ff, (s & 0x0fff) | (t & 0xf000));
    return log_key(LOG_STARS, s & 0x7ff, t);
}

static uint64_t key_of(const struct log_decoder *decoder, const struct record *record)
{
    switch (decoder->format) {
    case LOG_HWTS:
        return log_key(LOG_HWTS, record->hwts_stream & 0x7ff, record->second_id);
    case LOG_STARS_SHORT:
        return log_key(LOG_STARS_SHORT, 0, (uint32_t)record->second_id << 16 | record->first_id);
    default:
        return stars_key(record, decoder->expanded);
    }
}

static void decode(const struct log_decoder *decoder, const unsigned char *bytes,
                   log_handler *handler, void *context)
{
    struct record record;
    memcpy(&record, bytes, sizeof record);
    /* Other functions are counters, and the subtasks that lie within an FFTS+ task. */
    unsigned function = record.head & (decoder->format == LOG_HWTS ? 0x7 : 0x3f);
    if (function == FUNCTION_START || function == FUNCTION_END)
        handler(context, &(struct log_entry){key_of(decoder, &record), record.ticks,
                                             function == FUNCTION_END});
}

void log_feed(struct log_decoder *decoder, const void *bytes, size_t size, log_handler *handler,
              void *context)
{
    const size_t record_size = decoder->format == LOG_STARS_SHORT ? 32 : 64;
    for (const unsigned char *at = bytes; size;) {
        size_t missing = record_size - decoder->carried;
        size_t taken = size < missing ? size : missing;
        memcpy(decoder->partial + decoder->carried, at, taken);
        at += taken;
        size -= taken;
        decoder->carried = (decoder->carried + taken) % record_size;
        if (taken == missing)
            decode(decoder, decoder->partial, handler, context);
    }
}
