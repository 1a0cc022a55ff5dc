/* SPDX-License-Identifier: Apache-2.0 */
/* YAML into nodes. It reads events, not a whole document, so that a limit stops it at once. */
#include "config/names.h"

#include <string.h>
#include <yaml.h>

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct ms_arena *arena;
    struct ms_node place; /* of the event */
    const char *bytes;
    size_t values;
    size_t aliases;
    size_t expanded; /* bytes so far, had every alias been written out */
    size_t anchor_count;
    struct anchor {
        const char *name;
        struct ms_node *node;
        size_t expanded;
    } anchors[MS_MAX_ALIASES];
};

static ms_refusal syntax_error(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    reader->place.line = (unsigned)parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset; i++)
            reader->place.line += reader->bytes[i] == '\n';
        return ms_refuse(&reader->place, "%s; save the file as UTF-8 text", problem);
    }
    if (!parser->context)
        return ms_refuse(&reader->place, "YAML syntax: %s", problem);
    bool tab = parser->buffer.pointer < parser->buffer.last && *parser->buffer.pointer == '\t';
    return ms_refuse(&reader->place, "YAML syntax: %s, %s from line %zu%s", problem,
                     parser->context, parser->context_mark.line + 1,
                     tab ? "; indent with spaces, not tabs" : "");
}

static ms_refusal advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return syntax_error(reader);
    reader->place.line = (unsigned)reader->event.start_mark.line + 1;
    return NULL;
}

static struct ms_node *new_node(struct reader *reader, enum ms_shape shape)
{
    return ms_node_new(reader->arena, shape, reader->place.origin, reader->place.line);
}

static ms_refusal read_scalar(struct reader *reader, struct ms_node *node)
{
    static const char *const nulls[] = {"", "~", "null", NULL};
    const char *text = (const char *)reader->event.data.scalar.value;
    if (strlen(text) != reader->event.data.scalar.length)
        return ms_refuse(node, "a value holds a NUL character");
    reader->expanded += strlen(text);
    if (!reader->event.data.scalar.plain_implicit || ms_name_position(nulls, text) < 0) {
        node->shape = MS_NODE_TEXT;
        node->text = ms_arena_keep(reader->arena, strdup(text));
    }
    return NULL;
}

/* An anchor counts from the end of its value, so no value can hold itself. */
static ms_refusal read_alias(struct reader *reader, struct ms_node *node)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    if (++reader->aliases > MS_MAX_ALIASES)
        return ms_refuse(node, "too many aliases; the limit is %d", MS_MAX_ALIASES);
    for (size_t i = reader->anchor_count; i-- > 0;) {
        if (strcmp(reader->anchors[i].name, name) != 0)
            continue;
        reader->expanded += reader->anchors[i].expanded;
        if (reader->expanded > MS_MAX_DESCRIPTION_BYTES)
            return ms_refuse(node, "aliases make the description too large; the limit is %s",
                             ms_bytes_text(MS_MAX_DESCRIPTION_BYTES).text);
        *node = *reader->anchors[i].node;
        return NULL;
    }
    return ms_refuse(node, "the alias *%.80s follows no complete anchor of that name", name);
}

/* `<<: *other` adds the keys that the map lacks. */
static ms_refusal merge(struct reader *reader, struct ms_node *map, const struct ms_node *base)
{
    ms_refusal refusal = NULL;
    if (base->shape == MS_NODE_LIST) {
        for (size_t i = 0; !refusal && i < base->count; i++)
            refusal = merge(reader, map, base->items[i]);
        return refusal;
    }
    if (base->shape != MS_NODE_MAP)
        return ms_refuse(base, "'<<' takes a mapping");
    for (size_t i = 0; !refusal && i < base->count; i += 2)
        if (!ms_node_get(map, base->items[i]->text))
            refusal = ms_node_put(reader->arena, map, base->items[i], base->items[i + 1]);
    return refusal;
}

static ms_refusal pair_up(struct reader *reader, struct ms_node *map, const struct ms_node *list)
{
    struct ms_node *bases = new_node(reader, MS_NODE_LIST);
    ms_refusal refusal = NULL;
    for (size_t i = 0; !refusal && i + 1 < list->count; i += 2) {
        struct ms_node *key = list->items[i];
        if (key->shape != MS_NODE_TEXT)
            refusal = ms_refuse(key, "a key must be a name");
        else if (strcmp(key->text, "<<") == 0)
            ms_node_append(reader->arena, bases, list->items[i + 1]);
        else
            refusal = ms_node_put(reader->arena, map, key, list->items[i + 1]);
    }
    return refusal ? refusal : merge(reader, map, bases);
}

static ms_refusal read_node(struct reader *reader, struct ms_node *node, unsigned depth);

static ms_refusal read_collection(struct reader *reader, struct ms_node *node, unsigned depth)
{
    bool map = reader->event.type == YAML_MAPPING_START_EVENT;
    if (depth == MS_MAX_NESTING)
        return ms_refuse(node, "nesting is too deep; the limit is %d levels", MS_MAX_NESTING);
    node->shape = map ? MS_NODE_MAP : MS_NODE_LIST;
    struct ms_node *list = map ? new_node(reader, MS_NODE_LIST) : node;
    for (;;) {
        ms_refusal refusal = advance(reader);
        if (refusal)
            return refusal;
        if (reader->event.type == (map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT))
            return map ? pair_up(reader, node, list) : NULL;
        struct ms_node *item = new_node(reader, MS_NODE_NULL);
        ms_node_append(reader->arena, list, item);
        refusal = read_node(reader, item, depth + 1);
        if (refusal)
            return refusal;
    }
}

static const char *copy_anchor(struct reader *reader)
{
    const yaml_event_t *event = &reader->event;
    const yaml_char_t *name = event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                              : event->type == YAML_MAPPING_START_EVENT
                                  ? event->data.mapping_start.anchor
                                  : event->data.sequence_start.anchor;
    return name ? ms_arena_keep(reader->arena, strdup((const char *)name)) : NULL;
}

static ms_refusal read_node(struct reader *reader, struct ms_node *node, unsigned depth)
{
    if (++reader->values > MS_MAX_ITEMS)
        return ms_refuse(node, "too many values; the limit is %d", MS_MAX_ITEMS);
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, node);
    const char *anchor = copy_anchor(reader);
    size_t before = reader->expanded++;
    ms_refusal refusal = reader->event.type == YAML_SCALAR_EVENT
                             ? read_scalar(reader, node)
                             : read_collection(reader, node, depth);
    if (refusal || !anchor)
        return refusal;
    if (reader->anchor_count == MS_MAX_ALIASES)
        return ms_refuse(node, "too many anchors; the limit is %d", MS_MAX_ALIASES);
    reader->anchors[reader->anchor_count++] =
        (struct anchor){anchor, node, reader->expanded - before};
    return NULL;
}

static ms_refusal read_document(struct reader *reader, struct ms_node **root)
{
    ms_refusal refusal = advance(reader);
    if (refusal)
        return refusal;
    struct ms_node *node = new_node(reader, MS_NODE_NULL);
    refusal = read_node(reader, node, 0);
    if (refusal || node->shape == MS_NODE_NULL)
        return refusal;
    if (node->shape != MS_NODE_MAP)
        return ms_refuse(node, "expected lines of 'key: value', such as 'sinks: [csv]'");
    if ((*root)->count)
        return ms_refuse(node, "a second YAML document; a file describes one pipeline");
    *root = node;
    return NULL;
}

ms_refusal ms_yaml_parse(struct ms_arena *arena, const char *file, const char *bytes, size_t size,
                         struct ms_node **root)
{
    struct reader reader = {.arena = arena, .place = {.origin = file, .line = 1}, .bytes = bytes};
    ms_checked(yaml_parser_initialize(&reader.parser) ? &reader : NULL);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)bytes, size);
    *root = new_node(&reader, MS_NODE_MAP);
    ms_refusal refusal = NULL;
    while (!refusal && reader.event.type != YAML_STREAM_END_EVENT) {
        refusal = advance(&reader);
        if (!refusal && reader.event.type == YAML_DOCUMENT_START_EVENT)
            refusal = read_document(&reader, root);
    }
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return refusal;
}
