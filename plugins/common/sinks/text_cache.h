/* SPDX-License-Identifier: Apache-2.0 */
/* Remembers how an interned name, label list or stack was written, to copy it the next time. */
#ifndef MS_PLUGINS_TEXT_CACHE_H
#define MS_PLUGINS_TEXT_CACHE_H

#include "buffer.h"

/* A cache that holds this much starts over. */
#define TEXT_CACHE_BYTES (8 << 20)

typedef struct text_cache {
    ms_table entries;
    buffer text;
    uint64_t dropped; /* bytes that came before `text` */
} text_cache;

typedef struct text_cache_entry {
    uint64_t end; /* in all the text ever kept; the entry is stale unless this is past `dropped` */
    uint64_t length;
} text_cache_entry;

typedef char *text_writer(void *context, buffer *out, char *at, const void *object);

char *text_cache_fill(text_cache *cache, text_cache_entry *entry, buffer *out, char *at,
                      text_writer *write, void *context, const void *object);
void text_cache_free(text_cache *cache);

/* Appends what `write` makes of `object`, whose index is `index`. */
ALWAYS_INLINE char *buffer_cached(buffer *out, char *at, text_cache *cache, uint32_t index,
                                  text_writer *write, void *context, const void *object)
{
    enum { SHORT = 64 };
    text_cache_entry *entry = MS_TABLE_AT(&cache->entries, index, text_cache_entry);
    if (__builtin_expect(entry->end <= cache->dropped, 0))
        return text_cache_fill(cache, entry, out, at, write, context, object);
    size_t length = entry->length;
    const char *text = cache->text.data + (entry->end - cache->dropped - length);
    at = buffer_room(out, at, length);
    /* A copy of fixed size needs no call, and both buffers have the slack for it. */
    if (length <= SHORT)
        memcpy(at, text, SHORT);
    else
        memcpy(at, text, length);
    return at + length;
}

#endif
