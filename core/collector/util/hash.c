/* SPDX-License-Identifier: Apache-2.0 */
#include "util/util.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t ms_hash_bytes(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

uint64_t ms_hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}
