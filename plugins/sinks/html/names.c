/* SPDX-License-Identifier: Apache-2.0 */
#include "names.h"

#include "cohorts.h"

#include <stdlib.h>

/* A C++ name may take kilobytes. Its end has the file and line. */
#define NAME_HEAD 240
#define NAME_TAIL 120

static size_t number_of(const struct name_list *list, uint64_t key)
{
    return (uintptr_t)ms_map_get(&list->numbers, key);
}

static size_t add_number(struct name_list *list, uint64_t key)
{
    size_t number = list->numbers.count + 1;
    ms_map_put(&list->numbers, key, (void *)number);
    return number;
}

static size_t size_of(const struct names *names)
{
    return json_size(&names->lines.json) + json_size(&names->stacks.json) +
           json_size(&names->frames.json) + json_size(&names->labels.json);
}

static void put_name(struct json_text *out, const char *before, const char *name)
{
    size_t length = strlen(name);
    if (length <= NAME_HEAD + NAME_TAIL) {
        json_put_string(out, before, name);
        return;
    }
    char *cut = ms_format("%.*s…%s", NAME_HEAD, name, name + length - NAME_TAIL);
    char *valid = ms_utf8_copy(cut, strlen(cut));
    json_put_string(out, before, valid);
    free(valid);
    free(cut);
}

static size_t frame_number(struct name_list *frames, const ms_frame *frame)
{
    size_t known = number_of(frames, frame->index);
    if (known)
        return known;
    char *text = ms_frame_text(frame);
    const ms_name *path = frame->file ?: frame->module;
    put_name(&frames->json, "[", text);
    put_name(&frames->json, "", path ? path->text : "");
    json_put_count(&frames->json, "", !(frame->flags & MS_FRAME_LIBRARY));
    json_close(&frames->json, "],");
    free(text);
    return add_number(frames, frame->index);
}

static size_t stack_number(struct names *names, const ms_stack *stack)
{
    size_t known = stack ? number_of(&names->stacks, stack->index) : 0;
    if (known || !stack || size_of(names) > names->room * 3 / 4)
        return known;
    size_t caller = stack_number(names, stack->caller);
    json_put_count(&names->stacks.json, "[", caller);
    json_put_count(&names->stacks.json, "", frame_number(&names->frames, stack->frame));
    json_close(&names->stacks.json, "],");
    return add_number(&names->stacks, stack->index);
}

static size_t line_number(struct names *names, const ms_site *site)
{
    char *place = site->stack ? NULL : ms_site_text(site);
    char *text = place ? ms_format("blocks %s", place) : ms_line_text(site->pool, site->stack);
    uint64_t key = 0;
    for (const char *at = text; *at; at++)
        key = hash_with(key, (unsigned char)*at);
    size_t number = number_of(&names->lines, key);
    if (!number && size_of(names) < names->room) {
        put_name(&names->lines.json, "", text);
        number = add_number(&names->lines, key);
    }
    free(text);
    free(place);
    return number;
}

static size_t labels_number(struct names *names, const ms_label *labels)
{
    size_t known = labels ? number_of(&names->labels, labels->index) : 0;
    if (known || !labels || size_of(names) > names->room)
        return known;
    json_put(&names->labels.json, "[");
    for (const ms_label *label = labels; label; label = label->next) {
        put_name(&names->labels.json, "[", label->key->text);
        put_name(&names->labels.json, "", label->value->text);
        json_close(&names->labels.json, "],");
    }
    json_close(&names->labels.json, "],");
    return add_number(&names->labels, labels->index);
}

size_t names_number(struct names *names, const struct origin *origin)
{
    size_t known = number_of(&names->origins, origin_hash(origin));
    if (known || !origin->site)
        return known;
    json_put_count(&names->origins.json, "[", line_number(names, origin->site));
    json_put_count(&names->origins.json, "", stack_number(names, origin->stack));
    json_put_count(&names->origins.json, "", labels_number(names, origin->labels));
    json_close(&names->origins.json, "],");
    return add_number(&names->origins, origin_hash(origin));
}

static void put_list(struct json_text *out, const char *before, struct name_list *list)
{
    json_close(&list->json, "],");
    json_put(out, before);
    json_put(out, list->json.text.data);
    free(list->json.text.data);
    ms_map_free(&list->numbers, NULL);
}

void names_put(struct names *names, struct json_text *out)
{
    put_list(out, "\"origins\":[", &names->origins);
    put_list(out, "\"lines\":[", &names->lines);
    put_list(out, "\"stacks\":[", &names->stacks);
    put_list(out, "\"frames\":[", &names->frames);
    put_list(out, "\"labels\":[", &names->labels);
}
