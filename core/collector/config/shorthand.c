/* SPDX-License-Identifier: Apache-2.0 */
#include "config/shorthand.h"

#include "config/names.h"

#include <stdlib.h>
#include <string.h>

static const struct alias {
    ms_role role;
    const char *word;
    const char *plugin;
    const char *argument; /* the option that `word:N` sets */
} aliases[] = {
    {MS_ANALYZER, "leaks", "leak"},
    {MS_ANALYZER, "inefficient", "inefficiency"},
    {MS_ANALYZER, "oom", "oom", "top"},
    {MS_ANALYZER, "decompose", "decompose"},
    {MS_SINK, "csv", "csv"},
    {MS_SINK, "db", "sqlite"},
};

bool ms_has_shorthand(const ms_plugin *plugin)
{
    for (size_t i = 0; i < MS_COUNT(aliases); i++)
        if (strcmp(aliases[i].plugin, plugin->name) == 0)
            return true;
    return false;
}

static ms_refusal set_text(struct ms_pipeline *pipeline, struct ms_stage *stage,
                           const struct ms_node *place, const char *option, const char *text)
{
    struct ms_node key = ms_node_of_flag(place->origin, option);
    struct ms_node value = ms_node_of_flag(place->origin, text);
    return ms_stage_set(pipeline, stage, &key, &value);
}

static ms_refusal require_word(struct ms_pipeline *pipeline, const struct ms_node *word,
                               ms_role role, struct ms_stage **stage)
{
    size_t length = strcspn(word->text, ":");
    const char *head = ms_node_text(&pipeline->arena, word, word->text, length)->text;
    for (const struct alias *alias = aliases; alias < aliases + MS_COUNT(aliases); alias++) {
        if (alias->role != role || !ms_same_name(alias->word, head) ||
            (word->text[length] && !alias->argument))
            continue;
        struct ms_node name = ms_node_of_flag(word->origin, alias->plugin);
        ms_refusal refusal = ms_pipeline_require(pipeline, &name, (int)role, stage);
        if (refusal || !word->text[length])
            return refusal;
        return set_text(pipeline, *stage, word, alias->argument, word->text + length + 1);
    }
    return ms_pipeline_require(pipeline, word, (int)role, stage);
}

/* A format is a choice between the dumps. It leaves the recording and the report alone. */
static bool is_replaceable(const ms_plugin *plugin, ms_role role)
{
    return plugin->role == role && (role == MS_ANALYZER || ms_has_shorthand(plugin));
}

static ms_refusal choose_stages(struct ms_pipeline *pipeline, const struct ms_node *value,
                                ms_role role, bool replace)
{
    struct ms_node *words;
    ms_refusal refusal = ms_node_words(&pipeline->arena, value, &words);
    if (words->count == 1 && ms_same_name(words->items[0]->text, "none"))
        words->count = 0;
    /* A name chooses every stage of that plugin, but a path only the stage that it adds. */
    struct ms_names chosen = {0};
    ms_map by_path = {0};
    for (size_t i = 0; !refusal && i < words->count; i++) {
        struct ms_stage *stage;
        refusal = require_word(pipeline, words->items[i], role, &stage);
        if (!refusal && strchr(words->items[i]->text, '/'))
            ms_map_put(&by_path, (uintptr_t)stage, stage);
        else if (!refusal)
            ms_names_add(&chosen, stage->plugin->name);
    }
    for (size_t i = pipeline->stage_count; replace && !refusal && i-- > 0;) {
        const ms_plugin *plugin = pipeline->stages[i]->plugin;
        if (is_replaceable(plugin, role) && ms_name_position(chosen.items, plugin->name) < 0 &&
            !ms_map_get(&by_path, (uintptr_t)pipeline->stages[i]))
            ms_pipeline_remove(pipeline, i);
    }
    ms_map_free(&by_path, NULL);
    free(chosen.items);
    return refusal;
}

ms_refusal ms_pipeline_analysis(struct ms_pipeline *pipeline, const struct ms_node *value,
                                bool replace)
{
    return choose_stages(pipeline, value, MS_ANALYZER, replace);
}

ms_refusal ms_pipeline_format(struct ms_pipeline *pipeline, const struct ms_node *value,
                              bool replace)
{
    return choose_stages(pipeline, value, MS_SINK, replace);
}

uint32_t ms_analysis_events(const char *value)
{
    return strcasestr(value, "inefficien") ? MS_EVENTS_LAUNCH | MS_EVENTS_ACCESS : 0;
}

/* Cuts a trailing `:N` off `start`. The colons of a name such as `aten::mm` stay. */
static const char *cut_output(char *start)
{
    char *colon = strrchr(start, ':');
    if (!colon || colon[1 + strspn(colon + 1, "0123456789")])
        return NULL;
    *colon = '\0';
    return colon + 1;
}

ms_refusal ms_pipeline_watch(struct ms_pipeline *pipeline, const struct ms_node *value)
{
    char *rest = ms_arena_keep(&pipeline->arena, strdup(value->text));
    char *start = strsep(&rest, ",");
    const char *output = cut_output(start);
    const char *end = strsep(&rest, ",");
    bool full = rest && *rest;
    if (!end || !*end || (output && (!*start || !*output)) ||
        (full && !ms_same_name(rest, "full-content")))
        return ms_refuse(value, "expected [START[:OUTPUT]],END[,full-content], not '%.80s'",
                         value->text);
    const char *const options[][2] = {{"start", *start ? start : NULL},
                                      {"output", output},
                                      {"end", end},
                                      {"full_content", full ? "true" : NULL}};
    struct ms_node name = ms_node_of_flag(value->origin, "watch");
    struct ms_stage *stage;
    ms_refusal refusal = ms_pipeline_require(pipeline, &name, MS_ANY_ROLE, &stage);
    for (size_t i = 0; !refusal && i < MS_COUNT(options); i++)
        if (options[i][1])
            refusal = set_text(pipeline, stage, value, options[i][0], options[i][1]);
    return refusal;
}
