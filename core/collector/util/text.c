/* SPDX-License-Identifier: Apache-2.0 */
/* Text for people. */
#include "util/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *ms_vformat(const char *format, va_list arguments)
{
    char *text;
    return ms_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *ms_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = ms_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void ms_append(char **text, const char *separator, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *part = ms_vformat(format, arguments);
    va_end(arguments);
    char *whole = ms_format("%s%s%s", *text ? *text : "", *text ? separator : "", part);
    free(part);
    free(*text);
    *text = whole;
}

void ms_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = ms_vformat(format, arguments);
    va_end(arguments);
    fprintf(stderr, "memscope: %s\n", ms_printable(text));
    free(text);
}

/* The length of the well-formed multi-byte sequence at `at`, or 0. */
static size_t sequence_length(const unsigned char *at, size_t room)
{
    size_t length = at[0] > 0xf4    ? 0
                    : at[0] >= 0xf0 ? 4
                    : at[0] >= 0xe0 ? 3
                    : at[0] >= 0xc2 ? 2
                                    : 0;
    if (!length || length > room)
        return 0;
    /* The second byte's bounds rule out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (at[i] < low || at[i] > high)
            return 0;
    return length;
}

size_t ms_utf8_span(const char *bytes, size_t length)
{
    const unsigned char *text = (const unsigned char *)bytes;
    size_t at = 0;
    /* Eight at a time while no byte is zero or has its top bit set. */
    for (uint64_t word; length - at >= sizeof word; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        if ((word | (word - UINT64_C(0x0101010101010101))) & UINT64_C(0x8080808080808080))
            break;
    }
    while (at < length) {
        size_t step = text[at] >= 0x80 ? sequence_length(text + at, length - at) : text[at] != 0;
        if (!step)
            break;
        at += step;
    }
    return at;
}

char *ms_utf8_copy(const char *bytes, size_t length)
{
    size_t span = ms_utf8_span(bytes, length);
    char *copy = ms_alloc(span + (length - span) * 3 + 1, 1);
    char *end = mempcpy(copy, bytes, span);
    for (size_t at = span + 1; at <= length; at += span + 1) {
        span = ms_utf8_span(bytes + at, length - at);
        end = mempcpy(stpcpy(end, "\xef\xbf\xbd"), bytes + at, span);
    }
    return copy;
}

/* U+202A to U+202E and U+2066 to U+2069, which change the direction of the text after them. */
static bool reorders_text(const unsigned char *at)
{
    return at[0] == 0xe2 && ((at[1] == 0x80 && at[2] >= 0xaa && at[2] <= 0xae) ||
                             (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9));
}

char *ms_printable(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            at[0] = at[1] = '?';
        else if (reorders_text(at))
            at[0] = at[1] = at[2] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = *at == '\n' || *at == '\t' ? ' ' : '?';
    }
    return text;
}

ms_short_text ms_bytes_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = bytes ? (size_t)(63 - __builtin_clzll(bytes)) / 10 : 0;
    double amount = (double)bytes / (double)(UINT64_C(1) << 10 * unit);
    ms_short_text result;
    int decimals = amount != (double)(uint64_t)amount;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, amount, units[unit]);
    return result;
}

ms_short_text ms_count_text(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    ms_short_text result = {""};
    char *end = result.text;
    for (int at = 0; at < length; at++) {
        if (at && (length - at) % 3 == 0)
            *end++ = ',';
        *end++ = digits[at];
    }
    return result;
}

const char *ms_device_type_name(uint32_t type)
{
    static const char *const names[] = {"", "cpu", "npu", "cuda"};
    return type < MS_COUNT(names) ? names[type] : NULL;
}

ms_short_text ms_step_text(const ms_process *process, uint32_t step)
{
    /* The last optimizer step is followed by the shutdown, unless the job failed in the next. */
    bool ended_well = process->end_time && process->ending != MS_ENDING_RUNNING &&
                      process->ending != MS_ENDING_SIGNAL && !process->status;
    ms_short_text result = {""};
    if (ended_well && process->steps && step > process->steps)
        snprintf(result.text, sizeof result.text, "after step %u", process->steps);
    else if (step)
        snprintf(result.text, sizeof result.text, "in step %u", step);
    return result;
}

ms_short_text ms_device_text(ms_device device)
{
    const char *type = ms_device_type_name(MS_DEVICE_TYPE(device));
    ms_short_text result;
    if (MS_DEVICE_TYPE(device) <= MS_DEVICE_CPU)
        snprintf(result.text, sizeof result.text, "%s", type);
    else
        snprintf(result.text, sizeof result.text, "%s:%u", type ? type : "device",
                 MS_DEVICE_NUMBER(device));
    return result;
}

char *ms_frame_text(const ms_frame *frame)
{
    const char *function = frame->function ? frame->function->text : "??";
    if (frame->file)
        return ms_format("%s (%s:%u)", function, basename(frame->file->text), frame->line);
    if (frame->module)
        return ms_format("%s (%s+0x%" PRIx64 ")", function, basename(frame->module->text),
                         frame->offset);
    return ms_format("%s", function);
}
