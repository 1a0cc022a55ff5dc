/* SPDX-License-Identifier: Apache-2.0 */
/* Small things that every analyzer needs. */
#ifndef MS_COMMON_ANALYSIS_H
#define MS_COMMON_ANALYSIS_H

#include <memscope/plugin.h>

#include <fnmatch.h>
#include <stdlib.h>
#include <time.h>

#define BYTES(count) (ms_bytes_text(count).text)

static inline uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* By how much `a` exceeds `b`, or 0. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t difference_of(uint64_t a, uint64_t b)
{
    return most(a, b) - least(a, b);
}

/* For a map that holds sums in place of pointers. Returns the new sum. */
static inline uint64_t add_to_sum(ms_map *sums, uint64_t key, uint64_t amount)
{
    uintptr_t sum = (uintptr_t)ms_map_get(sums, key) + amount;
    if (sum)
        ms_map_put(sums, key, (void *)sum);
    return sum;
}

static inline const ms_name *intern_and_free(ms_instance *self, char *text)
{
    const ms_name *name = ms_intern(self, text);
    free(text);
    return name;
}

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Whether the stack's frames tell this use, or one that starts with it. */
static inline bool has_use(ms_instance *self, const ms_stack *stack, const char *use)
{
    const char *known = ms_stack_purpose(self, stack).use;
    return known && ms_starts_with(known, use);
}

/* Whether it runs inside the call of a PyTorch module. */
static inline bool is_in_forward_pass(const ms_stack *stack)
{
    for (; stack; stack = stack->caller) {
        const ms_frame *frame = stack->frame;
        if (frame->function && frame->file && !fnmatch("*_call_impl", frame->function->text, 0) &&
            !fnmatch("*module.py", frame->file->text, 0))
            return true;
    }
    return false;
}

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The details of one finding. Texts are borrowed. */
struct details {
    ms_detail items[64];
    size_t count;
};

static inline void detail_integer(struct details *details, const char *key, uint64_t value)
{
    details->items[details->count++] =
        (ms_detail){.key = key, .type = MS_DETAIL_INTEGER, .integer = (int64_t)value};
}

/* A whole number is written as one. */
static inline void detail_real(struct details *details, const char *key, double value)
{
    if (value >= 0 && value < 0x1p53 && value == (double)(uint64_t)value)
        detail_integer(details, key, (uint64_t)value);
    else
        details->items[details->count++] =
            (ms_detail){.key = key, .type = MS_DETAIL_REAL, .real = value};
}

static inline void detail_text(struct details *details, const char *key, const char *text)
{
    details->items[details->count++] =
        (ms_detail){.key = key, .type = MS_DETAIL_TEXT, .text = text};
}

static inline void detail_json(struct details *details, const char *key, const char *text)
{
    details->items[details->count++] =
        (ms_detail){.key = key, .type = MS_DETAIL_JSON, .text = text};
}

static inline void report_with(ms_instance *self, ms_finding finding, const struct details *details)
{
    finding.details = details->items;
    finding.detail_count = details->count;
    ms_report(self, &finding);
}

#endif
