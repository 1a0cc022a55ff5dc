/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Most of libFuzzer's own mutations shift bytes, which breaks the framing of all that follows. Half
 * the time, this changes a few values where they lie instead, mostly to the edges of their range.
 */
#include "fuzz.h"

#include <ctype.h>

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

enum { WORD = sizeof(uint64_t), MAX_CHANGES = 16 };

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

static void change_word(uint8_t *data, size_t size, unsigned *seed)
{
    static const uint64_t edges[] = {0, INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX, -4096ull};
    uint64_t word = edges[below(seed, MS_COUNT(edges))] + below(seed, 2);
    if (below(seed, 2))
        memcpy(&word, data + below(seed, size / WORD) * WORD, WORD);
    memcpy(data + below(seed, size / WORD) * WORD, &word, WORD);
}

/* It keeps its length. */
static void change_varint(uint8_t *data, size_t size, unsigned *seed)
{
    uint8_t bits = below(seed, 2) ? 0x7f : (uint8_t)below(seed, 32);
    for (size_t at = below(seed, size); at < size; at++)
        if ((data[at] = (data[at] & 0x80) | bits) < 0x80)
            break;
}

static void change_digits(uint8_t *data, size_t size, unsigned *seed)
{
    size_t at = below(seed, size);
    while (at < size && !isdigit(data[at]))
        at++;
    for (char digit = "019f"[below(seed, 4)]; at < size && isxdigit(data[at]); at++)
        data[at] = (uint8_t)digit;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    static void (*const changes[])(uint8_t *, size_t, unsigned *) = {change_word, change_varint,
                                                                     change_digits};
    if (size < WORD || below(&seed, 2))
        return LLVMFuzzerMutate(data, size, room);
    size_t kind = below(&seed, MS_COUNT(changes));
    for (size_t left = 1 + below(&seed, 1 + below(&seed, MAX_CHANGES)); left; left--)
        changes[kind](data, size, &seed);
    return size;
}
