/* SPDX-License-Identifier: Apache-2.0 */
/* JSON made of long lists of numbers, which a tree of objects would make slowly. */
#ifndef MS_HTML_JSON_H
#define MS_HTML_JSON_H

#include "../../common/sinks/buffer.h"

/* Empty when zeroed. Each value is followed by a comma, and json_close() takes the last back. */
struct json_text {
    buffer text;
    char *at;
};

static inline void json_put(struct json_text *out, const char *text)
{
    out->at = buffer_text(&out->text, out->at ?: buffer_begin(&out->text), text);
    *out->at = '\0';
}

static inline void json_close(struct json_text *out, const char *text)
{
    if (out->at && out->at[-1] == ',')
        out->at--;
    json_put(out, text);
}

static inline void json_put_count(struct json_text *out, const char *before, uint64_t count)
{
    json_put(out, before);
    out->at = put_text(put_decimal(out->at, count), ",");
}

static inline void json_put_string(struct json_text *out, const char *before, const char *text)
{
    json_put(out, before);
    out->at = put_text(buffer_json_string(&out->text, out->at, text), ",");
}

static inline size_t json_size(const struct json_text *out)
{
    return out->at ? buffer_offset(&out->text, out->at) : 0;
}

#endif
