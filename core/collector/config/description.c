/* SPDX-License-Identifier: Apache-2.0 */
/* From a description's file to a pipeline. */
#include "config/capture.h"
#include "config/folders.h"
#include "config/loader.h"
#include "config/pipeline.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The lists come first, in the order of ms_role. */
enum key { SOURCES, ANALYZERS, SINKS, OUTPUT, FAIL_ON, CAPTURE };

static const char *const key_names[] = {"sources", "analyzers", "sinks", "output",
                                        "fail_on", "capture",   NULL};

struct description {
    const char *folder;
    struct ms_node *keys;
    struct ms_node *sections; /* INI's options of plugins, by plugin */
};

static ms_refusal read_bytes(struct ms_arena *arena, const char *file, char **bytes, size_t *size)
{
    FILE *stream = fopen(file, "re");
    if (!stream)
        return ms_format("cannot read %s: %s", file, strerror(errno));
    *bytes = ms_arena_keep(arena, malloc(MS_MAX_DESCRIPTION_BYTES + 2));
    *size = fread(*bytes, 1, MS_MAX_DESCRIPTION_BYTES + 1, stream);
    (*bytes)[*size] = '\0';
    ms_refusal refusal = NULL;
    if (ferror(stream))
        refusal = ms_format("cannot read %s: %s", file, strerror(errno));
    else if (*size > MS_MAX_DESCRIPTION_BYTES)
        refusal = ms_format("%s: too large for a description; the limit is %s", file,
                            ms_bytes_text(MS_MAX_DESCRIPTION_BYTES).text);
    fclose(stream);
    return refusal;
}

/* Text copied from a web page is spaced with no-break spaces. One inside a word stays. */
static size_t replace_no_break_spaces(char *bytes, size_t size)
{
    size_t kept = 0;
    for (size_t at = 0; at < size; at++) {
        bool space =
            bytes[at] == '\xc2' && bytes[at + 1] == '\xa0' &&
            (!kept || strchr(" \r\n:=,-", bytes[kept - 1]) || strchr(" \r\n=", bytes[at + 2]));
        bytes[kept++] = space ? ' ' : bytes[at];
        at += space;
    }
    bytes[kept] = '\0';
    return kept;
}

/* By its name, or else by a section before anything but comments. */
static bool is_ini(const char *file, const char *bytes)
{
    if (ms_has_suffix(file, ".yaml") || ms_has_suffix(file, ".yml"))
        return false;
    while (*(bytes += strspn(bytes, " \t\r\n\xef\xbb\xbf")) == '#' || *bytes == ';')
        bytes += strcspn(bytes, "\r\n");
    return *bytes == '[' || ms_has_suffix(file, ".ini");
}

/* Gives INI's sections the shape of the YAML. */
static ms_refusal reshape(struct ms_arena *arena, const struct ms_node *ini,
                          struct description *description)
{
    struct ms_node *keys = ms_node_get(ini, "pipeline");
    description->keys = keys ? keys : ms_node_new(arena, MS_NODE_MAP, ini->origin, 1);
    ms_refusal refusal = NULL;
    for (size_t i = 0; !refusal && i < ini->count; i += 2) {
        bool capture = ms_same_name(ini->items[i]->text, key_names[CAPTURE]);
        if (ini->items[i + 1] != keys)
            refusal = ms_node_put(arena, capture ? description->keys : description->sections,
                                  ini->items[i], ini->items[i + 1]);
    }
    return refusal;
}

static char *shipped_file(struct ms_arena *arena, const char *folder, const char *name)
{
    static const char *const suffixes[] = {".yaml", ".ini", ""};
    for (size_t i = 0; i < MS_COUNT(suffixes); i++) {
        char *file = ms_arena_keep(arena, ms_format("%s/%s%s", folder, name, suffixes[i]));
        if (access(file, F_OK) == 0)
            return file;
    }
    return NULL;
}

/* A bare name is a shipped pipeline first: `-c heap` must not read a program called heap. */
static ms_refusal find_file(struct ms_arena *arena, const char *name, const char **file)
{
    *file = ms_arena_keep(arena, strdup(name));
    bool exists = access(name, F_OK) == 0;
    if (strchr(name, '/') || (exists && strchr(name, '.')))
        return NULL;
    const char *folder = ms_arena_keep(arena, ms_pipeline_folder());
    const char *shipped = *name ? shipped_file(arena, folder, name) : NULL;
    if (shipped)
        *file = shipped;
    if (shipped || exists || strchr(name, '.'))
        return NULL;
    struct ms_names names = {0};
    ms_folder_names(arena, folder, ".yaml", &names);
    ms_folder_names(arena, folder, ".ini", &names);
    struct ms_node word = ms_node_of_flag("-c", name);
    ms_refusal refusal = names.count ? ms_refuse_unknown(&word, "file or pipeline", names.items)
                                     : ms_format("no pipelines are installed in %s", folder);
    free(names.items);
    return refusal;
}

static ms_refusal parse(struct ms_arena *arena, const char *name, struct description *description)
{
    const char *file;
    char *bytes = NULL;
    size_t size = 0;
    description->keys = description->sections = ms_node_new(arena, MS_NODE_MAP, NULL, 0);
    ms_refusal refusal = find_file(arena, name, &file);
    if (!refusal)
        refusal = read_bytes(arena, file, &bytes, &size);
    if (refusal || !bytes)
        return refusal;
    if (ms_utf8_span(bytes, size) == size)
        size = replace_no_break_spaces(bytes, size);
    description->folder = dirname(ms_arena_keep(arena, strdup(file)));
    if (!is_ini(file, bytes))
        return ms_yaml_parse(arena, file, bytes, size, &description->keys);
    struct ms_node *ini;
    refusal = ms_ini_parse(arena, file, bytes, size, &ini);
    return refusal ? refusal : reshape(arena, ini, description);
}

static bool is_map(const struct ms_node *node)
{
    return node->shape == MS_NODE_MAP || node->shape == MS_NODE_NULL;
}

static ms_refusal add_with_options(struct ms_pipeline *pipeline, struct ms_node *const *pair,
                                   const char *folder, ms_role role)
{
    const struct ms_node *options = pair[1];
    if (!is_map(options))
        return ms_refuse(pair[0],
                         "expected a plugin and its options, as in 'NAME: {OPTION: VALUE}'"
                         ", at '%.80s'; indent options deeper than the name",
                         pair[0]->text);
    struct ms_stage *stage;
    ms_refusal refusal = ms_pipeline_add(pipeline, pair[0], folder, (int)role, &stage);
    for (size_t i = 0; !refusal && i < options->count; i += 2)
        refusal = ms_stage_set(pipeline, stage, options->items[i], options->items[i + 1]);
    return refusal;
}

static ms_refusal add_stages(struct ms_pipeline *pipeline, const struct ms_node *node,
                             const char *folder, ms_role role)
{
    ms_refusal refusal = NULL;
    if (node->shape == MS_NODE_TEXT) {
        struct ms_node *words;
        refusal = ms_node_words(&pipeline->arena, node, &words);
        node = words;
    }
    struct ms_stage *stage;
    for (size_t i = 0; !refusal && i < node->count; i++) {
        if (node->shape == MS_NODE_MAP)
            refusal = add_with_options(pipeline, &node->items[i++], folder, role);
        else if (node->items[i]->shape != MS_NODE_TEXT)
            refusal = add_stages(pipeline, node->items[i], folder, role);
        else if (node->count > 1 || !ms_same_name(node->items[i]->text, "none"))
            refusal = ms_pipeline_add(pipeline, node->items[i], folder, (int)role, &stage);
    }
    return refusal;
}

static ms_refusal apply_capture(struct ms_pipeline *pipeline, const struct ms_node *capture)
{
    if (!is_map(capture))
        return ms_refuse(capture, "capture takes keys, such as 'call_stack: c:32', below it");
    ms_refusal refusal = NULL;
    for (size_t i = 0; !refusal && i < capture->count; i += 2)
        refusal = ms_settings_parse(&pipeline->settings, capture->items[i], capture->items[i + 1]);
    return refusal;
}

static ms_refusal apply_key(struct ms_pipeline *pipeline, struct ms_node *const *pair,
                            const char *folder)
{
    /* Such a key only holds anchors. */
    if (pair[0]->text[0] == '.' || strncasecmp(pair[0]->text, "x-", 2) == 0)
        return NULL;
    if (ms_name_position(ms_capture_keys, pair[0]->text) >= 0)
        return ms_refuse(pair[0], "'%s' belongs under capture", pair[0]->text);
    int key;
    ms_refusal refusal = ms_choose(pair[0], "key", key_names, &key);
    if (refusal)
        return refusal;
    switch (key) {
    case OUTPUT:
        return ms_pipeline_set_output(pipeline, pair[1]);
    case FAIL_ON:
        pipeline->gates = pair[1];
        return NULL;
    case CAPTURE:
        return apply_capture(pipeline, pair[1]);
    default:
        return add_stages(pipeline, pair[1], folder, (ms_role)key);
    }
}

static ms_refusal add_default_lists(struct ms_pipeline *pipeline, const struct ms_node *keys)
{
    struct description defaults = {0};
    ms_refusal refusal = NULL;
    for (int key = SOURCES; !refusal && key <= SINKS; key++) {
        if (ms_node_get(keys, key_names[key]))
            continue;
        if (!defaults.keys)
            refusal = parse(&pipeline->arena, "default", &defaults);
        const struct ms_node *list = ms_node_get(defaults.keys, key_names[key]);
        if (list && !refusal)
            refusal = add_stages(pipeline, list, defaults.folder, (ms_role)key);
    }
    return refusal;
}

ms_refusal ms_pipeline_read(struct ms_pipeline *pipeline, const char *description)
{
    struct description parsed = {0};
    ms_refusal refusal = parse(&pipeline->arena, description ? description : "default", &parsed);
    for (size_t i = 0; !refusal && i < parsed.keys->count; i += 2)
        refusal = apply_key(pipeline, &parsed.keys->items[i], parsed.folder);
    if (!refusal)
        refusal = add_default_lists(pipeline, parsed.keys);
    for (size_t i = 0; !refusal && i < parsed.sections->count; i += 2)
        refusal =
            ms_pipeline_set(pipeline, parsed.sections->items[i], parsed.sections->items[i + 1]);
    return refusal;
}
