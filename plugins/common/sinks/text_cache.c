/* SPDX-License-Identifier: Apache-2.0 */
#include "text_cache.h"

#include <stdlib.h>

char *text_cache_fill(text_cache *cache, text_cache_entry *entry, buffer *out, char *at,
                      text_writer *write, void *context, const void *object)
{
    size_t from = buffer_offset(out, at);
    at = buffer_room(out, write(context, out, at, object), 0);
    size_t length = buffer_offset(out, at) - from;

    buffer *text = &cache->text;
    if (text->length + length > TEXT_CACHE_BYTES) {
        cache->dropped += text->length;
        text->length = 0;
    }
    buffer_end(text, buffer_bytes(text, buffer_begin(text), out->data + from, length));
    *entry = (text_cache_entry){cache->dropped + text->length, length};
    return at;
}

void text_cache_free(text_cache *cache)
{
    ms_table_free(&cache->entries);
    free(cache->text.data);
}
