/* SPDX-License-Identifier: Apache-2.0 */
#include "attr_list.h"

#include <memscope/util.h>

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

struct attributes attributes_of(struct cell cell)
{
    cell_unwrap(&cell, '{', '}');
    cell = cell_trim(cell);
    return (struct attributes){.rest = cell, .json = cell.length && cell.text[0] == '"'};
}

/* If `text` starts with a key and its colon, takes them off. */
static bool take_key(struct cell *text, bool json, struct cell *key)
{
    struct cell rest = *text;
    while (cell_skip(&rest, " "))
        ;
    if (json && !cell_skip(&rest, "\""))
        return false;
    const char *at = rest.text;
    while (at < cell_end(rest) && (json ? *at != '"' : *at == '_' || isalnum((unsigned char)*at)))
        at++;
    *key = cell_between(rest.text, at);
    rest = cell_between(at, cell_end(rest));
    if (!key->length || !cell_skip(&rest, json ? "\":" : ":"))
        return false;
    *text = rest;
    return true;
}

/* Values may hold commas, so one ends only where another key starts. */
static struct cell take_value(struct attributes *walk)
{
    const char *start = walk->rest.text;
    for (;;) {
        struct cell value = cell_between(start, cell_end(cell_take(&walk->rest, ',')));
        struct cell ahead = walk->rest, key;
        if (!ahead.length || take_key(&ahead, walk->json, &key))
            return cell_trim(value);
    }
}

static struct cell unquoted(struct attributes *walk, struct cell value)
{
    json_t *string = memchr(value.text, '\\', value.length)
                         ? json_loadb(value.text, value.length, JSON_DECODE_ANY, NULL)
                         : NULL;
    if (json_is_string(string))
        value = cell_of(walk->decoded = ms_format("%s", json_string_value(string)));
    else
        cell_unwrap(&value, '"', '"');
    json_decref(string);
    return value;
}

bool attributes_next(struct attributes *walk, struct cell *key, struct cell *value)
{
    free(walk->decoded);
    walk->decoded = NULL;
    if (!take_key(&walk->rest, walk->json, key))
        return false;
    *value = take_value(walk);
    if (walk->json)
        *value = unquoted(walk, *value);
    return true;
}
