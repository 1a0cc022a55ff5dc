/* SPDX-License-Identifier: Apache-2.0 */
/* Building and changing a pipeline. */
#include "config/pipeline.h"

#include "config/capture.h"
#include "config/folders.h"
#include "config/loader.h"
#include "config/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STAGES = 256 };

static char *keep(struct ms_pipeline *pipeline, char *text)
{
    return ms_arena_keep(&pipeline->arena, text);
}

ms_refusal ms_pipeline_init(struct ms_pipeline *pipeline, ms_list plugin_folders)
{
    *pipeline = (struct ms_pipeline){.settings = ms_settings_default()};
    pipeline->output = keep(pipeline, strdup(MS_DEFAULT_OUTPUT));
    ms_refusal refusal = ms_search_path(&pipeline->arena, plugin_folders, &pipeline->search_path);
    if (refusal)
        return refusal;
    const char *built_in = pipeline->search_path.items[pipeline->search_path.count - 1];
    pipeline->probe_runtime = keep(pipeline, ms_format("%s/libmemscope-probe.so", built_in));
    return NULL;
}

void ms_pipeline_free(struct ms_pipeline *pipeline)
{
    free(pipeline->stages);
    ms_arena_free(&pipeline->arena);
}

ms_refusal ms_pipeline_set_output(struct ms_pipeline *pipeline, const struct ms_node *folder)
{
    if (!*folder->text)
        return ms_refuse(folder, "output takes the name of one folder");
    pipeline->output = keep(pipeline, strdup(folder->text));
    return NULL;
}

static ms_refusal refuse_plugin(struct ms_pipeline *pipeline, const struct ms_node *name, int role)
{
    struct ms_arena *arena = &pipeline->arena;
    if (ms_has_suffix(name->text, ".so"))
        return ms_refuse(name, "unknown plugin '%.80s'; a path needs a '/', as in './%.80s'",
                         name->text, name->text);
    struct ms_names all = {0};
    struct ms_names fitting = {0};
    ms_plugin_names(arena, pipeline->search_path, &all);
    for (size_t i = 0; i < all.count; i++) {
        const ms_plugin *plugin = NULL;
        const char *file = ms_plugin_find(arena, pipeline->search_path, all.items[i]);
        ms_refusal broken = ms_plugin_load(arena, name, file, &plugin);
        if (!broken && (role == MS_ANY_ROLE || (int)plugin->role == role))
            ms_names_add(&fitting, all.items[i]);
        free(broken);
    }
    const char *what = role == MS_ANY_ROLE
                           ? "plugin"
                           : keep(pipeline, ms_format("%s plugin", ms_role_name((ms_role)role)));
    ms_refusal refusal = ms_refuse_unknown(name, what, fitting.items);
    free(all.items);
    free(fitting.items);
    return refusal;
}

static ms_refusal locate(struct ms_pipeline *pipeline, const struct ms_node *name,
                         const char *folder, int role, char **file)
{
    if (!strchr(name->text, '/')) {
        *file = ms_plugin_find(&pipeline->arena, pipeline->search_path, name->text);
        return *file ? NULL : refuse_plugin(pipeline, name, role);
    }
    const char *path = name->text;
    if (folder && *path != '/')
        path = keep(pipeline, ms_format("%s/%s", folder, path));
    *file = realpath(path, NULL);
    if (!*file)
        return ms_refuse(name, "cannot open the plugin %.4096s: %s", path, strerror(errno));
    keep(pipeline, *file);
    return NULL;
}

static ms_refusal set_defaults(struct ms_pipeline *pipeline, struct ms_stage *stage)
{
    const ms_plugin *plugin = stage->plugin;
    /* Aligned, so that a plugin can lay out its state by cache lines. */
    size_t size = (plugin->state_size / MS_CACHE_LINE + 1) * MS_CACHE_LINE;
    stage->state =
        memset(ms_arena_keep(&pipeline->arena, aligned_alloc(MS_CACHE_LINE, size)), 0, size);
    stage->priority = plugin->role == MS_SINK ? MS_SINK_PRIORITY : MS_ANALYZER_PRIORITY;
    ms_refusal refusal = NULL;
    for (const ms_option *option = plugin->options; !refusal && option && option->name; option++) {
        struct ms_node initial = ms_node_of_flag(stage->path, option->initial);
        if (option->initial)
            refusal = ms_option_parse(&pipeline->arena, option, &initial, stage->state);
    }
    return refusal;
}

/* The "@strict" of "leak@strict", or the empty end of the text. */
static const char *label_of(const char *text)
{
    const char *at = strrchr(text, '@');
    return at && !strpbrk(at, "/.") ? at : text + strlen(text);
}

ms_refusal ms_stage_load(struct ms_pipeline *pipeline, const struct ms_node *word,
                         const char *folder, int role, struct ms_stage **stage)
{
    struct ms_arena *arena = &pipeline->arena;
    struct ms_stage *new = *stage = ms_arena_keep(arena, ms_alloc(1, sizeof *new));
    new->written = keep(pipeline, strdup(word->text));
    const char *label = label_of(word->text);
    struct ms_node *name = ms_node_text(arena, word, word->text, (size_t)(label - word->text));
    ms_refusal refusal = locate(pipeline, name, folder, role, &new->path);
    if (!refusal)
        refusal = ms_plugin_load(arena, word, new->path, &new->plugin);
    if (refusal)
        return refusal;
    if (role != MS_ANY_ROLE && (int)new->plugin->role != role)
        return ms_refuse(word, "'%s' belongs under %ss, not %ss", name->text,
                         ms_role_name(new->plugin->role), ms_role_name((ms_role)role));
    new->sizes = &((const ms_descriptor *)new->plugin)->sizes;
    new->name = keep(pipeline, ms_format("%s%s", new->plugin->name, label));
    return set_defaults(pipeline, new);
}

static struct ms_stage *find_stage(const struct ms_pipeline *pipeline, const char *plugin)
{
    for (size_t i = 0; i < pipeline->stage_count; i++)
        if (ms_same_name(pipeline->stages[i]->plugin->name, plugin))
            return pipeline->stages[i];
    return NULL;
}

void ms_pipeline_insert(struct ms_pipeline *pipeline, struct ms_stage *stage)
{
    pipeline->stages = ms_grow(pipeline->stages, &pipeline->stage_capacity,
                               pipeline->stage_count + 1, sizeof(struct ms_stage *));
    size_t at = pipeline->stage_count++;
    for (; at && pipeline->stages[at - 1]->plugin->role > stage->plugin->role; at--)
        pipeline->stages[at] = pipeline->stages[at - 1];
    pipeline->stages[at] = stage;
}

ms_refusal ms_pipeline_add(struct ms_pipeline *pipeline, const struct ms_node *word,
                           const char *folder, int role, struct ms_stage **stage)
{
    if (pipeline->stage_count == MAX_STAGES)
        return ms_refuse(word, "too many plugins; the limit is %d", MAX_STAGES);
    ms_refusal refusal = ms_stage_load(pipeline, word, folder, role, stage);
    if (refusal)
        return refusal;
    const ms_plugin *plugin = (*stage)->plugin;
    if (plugin->probe && find_stage(pipeline, plugin->name))
        return ms_refuse(word,
                         "the source '%s' is listed twice, and a program can load its probe "
                         "only once",
                         plugin->name);
    ms_pipeline_insert(pipeline, *stage);
    return NULL;
}

ms_refusal ms_pipeline_require(struct ms_pipeline *pipeline, const struct ms_node *word, int role,
                               struct ms_stage **stage)
{
    *stage = find_stage(pipeline, word->text);
    if (*stage && (role == MS_ANY_ROLE || (int)(*stage)->plugin->role == role))
        return NULL;
    return ms_pipeline_add(pipeline, word, NULL, role, stage);
}

void ms_pipeline_remove(struct ms_pipeline *pipeline, size_t position)
{
    for (pipeline->stage_count--; position < pipeline->stage_count; position++)
        pipeline->stages[position] = pipeline->stages[position + 1];
}

ms_refusal ms_stage_set(struct ms_pipeline *pipeline, struct ms_stage *stage,
                        const struct ms_node *key, const struct ms_node *value)
{
    const ms_plugin *plugin = stage->plugin;
    if (plugin->role != MS_SOURCE && ms_same_name(key->text, ms_priority_option.name)) {
        int64_t priority = stage->priority;
        ms_refusal refusal =
            ms_option_parse(&pipeline->arena, &ms_priority_option, value, &priority);
        stage->priority = (int)priority;
        return refusal;
    }
    for (const ms_option *option = plugin->options; option && option->name; option++)
        if (ms_same_name(option->name, key->text))
            return ms_option_parse(&pipeline->arena, option, value, stage->state);

    struct ms_names names = {0};
    for (const ms_option *option = plugin->options; option && option->name; option++)
        ms_names_add(&names, option->name);
    if (plugin->role != MS_SOURCE)
        ms_names_add(&names, ms_priority_option.name);
    ms_refusal refusal =
        ms_refuse_unknown(key, keep(pipeline, ms_format("%s option", plugin->name)), names.items);
    free(names.items);
    return refusal;
}

static ms_refusal refuse_stage(struct ms_pipeline *pipeline, const struct ms_node *name)
{
    if (ms_plugin_find(&pipeline->arena, pipeline->search_path, name->text))
        return ms_refuse(name, "options for '%s', which is not in the pipeline", name->text);
    struct ms_names names = {0};
    for (size_t i = 0; i < pipeline->stage_count; i++)
        ms_names_add(&names, pipeline->stages[i]->name);
    if (name->line) {
        ms_names_add(&names, "pipeline");
        ms_names_add(&names, "capture");
    }
    ms_refusal refusal = ms_refuse_unknown(name, name->line ? "section" : "plugin", names.items);
    free(names.items);
    return refusal;
}

static bool is_named(const struct ms_stage *stage, const char *name)
{
    const char *file = basename(stage->written);
    size_t length = strlen(name);
    return ms_same_name(stage->name, name) || ms_same_name(stage->written, name) ||
           (strncmp(file, name, length) == 0 &&
            (!file[length] || strcmp(file + length, ".so") == 0));
}

ms_refusal ms_pipeline_set(struct ms_pipeline *pipeline, const struct ms_node *name,
                           const struct ms_node *options)
{
    bool found = false;
    ms_refusal refusal = NULL;
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        if (!is_named(pipeline->stages[i], name->text))
            continue;
        found = true;
        for (size_t at = 0; !refusal && at < options->count; at += 2)
            refusal = ms_stage_set(pipeline, pipeline->stages[i], options->items[at],
                                   options->items[at + 1]);
    }
    return found ? refusal : refuse_stage(pipeline, name);
}

ms_refusal ms_pipeline_add_needed(struct ms_pipeline *pipeline)
{
    ms_refusal refusal = NULL;
    for (size_t i = 0; !refusal && i < pipeline->stage_count; i++) {
        const char *needed = pipeline->stages[i]->plugin->needs;
        if (!needed)
            continue;
        struct ms_node name = ms_node_of_flag(pipeline->stages[i]->path, needed);
        struct ms_stage *stage;
        size_t count = pipeline->stage_count;
        refusal = ms_pipeline_require(pipeline, &name, MS_ANALYZER, &stage);
        if (!refusal && pipeline->stage_count > count)
            stage->only_needed = true;
    }
    return refusal;
}

static ms_refusal add_python_trace(struct ms_pipeline *pipeline)
{
    struct ms_node name = ms_node_of_flag("traceback", "python_trace");
    struct ms_stage *stage;
    return pipeline->settings.events & MS_EVENTS_TRACEBACK
               ? ms_pipeline_require(pipeline, &name, MS_SINK, &stage)
               : NULL;
}

ms_refusal ms_pipeline_settle(struct ms_pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->stage_count && !pipeline->settings.level_given; i++)
        if (pipeline->stages[i]->plugin->flags & MS_PLUGIN_WANTS_KERNELS)
            pipeline->settings.levels |= MS_LEVELS_KERNEL;
    return add_python_trace(pipeline) ?: ms_pipeline_parse_gates(pipeline);
}
