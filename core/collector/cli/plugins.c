/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/plugins.h"

#include "config/loader.h"
#include "config/options.h"

#include <stdlib.h>

void ms_list_plugins(struct ms_pipeline *pipeline)
{
    struct ms_names names = {0};
    ms_plugin_names(&pipeline->arena, pipeline->search_path, &names);
    const ms_plugin **plugins = ms_alloc(names.count, sizeof(ms_plugin *));
    for (size_t i = 0; i < names.count; i++) {
        struct ms_node name = ms_node_of_flag(NULL, names.items[i]);
        struct ms_stage *stage;
        ms_refusal refusal = ms_stage_load(pipeline, &name, NULL, MS_ANY_ROLE, &stage);
        if (refusal)
            ms_error("%s", refusal);
        else
            plugins[i] = stage->plugin;
        free(refusal);
    }
    for (ms_role role = MS_SOURCE; role <= MS_SINK; role++)
        for (size_t i = 0; i < names.count; i++)
            if (plugins[i] && plugins[i]->role == role)
                printf("%-13s %-9s %s\n", names.items[i], ms_role_name(role),
                       plugins[i]->help ?: "");
    free(plugins);
    free(names.items);
}

static void explain_option(const ms_option *option, const char *initial)
{
    char *expects = ms_option_expects(option);
    printf("  %s: %s", option->name, expects);
    if (initial && *initial)
        printf(" (default %s)", initial);
    printf("\n      %s\n", option->help ?: "");
    free(expects);
}

ms_refusal ms_explain_plugin(struct ms_pipeline *pipeline, const char *name)
{
    struct ms_node word = ms_node_of_flag(NULL, name);
    struct ms_stage *stage;
    ms_refusal refusal = ms_stage_load(pipeline, &word, NULL, MS_ANY_ROLE, &stage);
    if (refusal)
        return refusal;
    const ms_plugin *plugin = stage->plugin;
    printf("%s (%s): %s\n", plugin->name, ms_role_name(plugin->role), plugin->help ?: "");
    printf("File: %s\n", stage->path);
    const char *kinds = ms_arena_keep(&pipeline->arena, ms_names_text(plugin->findings));
    if (*kinds)
        printf("Findings: %s\n", kinds);
    bool has_options = plugin->role != MS_SOURCE || (plugin->options && plugin->options->name);
    puts(has_options ? "Options:" : "Options: none");
    for (const ms_option *option = plugin->options; option && option->name; option++)
        explain_option(option, option->initial);
    if (plugin->role != MS_SOURCE)
        explain_option(&ms_priority_option,
                       ms_arena_keep(&pipeline->arena, ms_format("%d", stage->priority)));
    return NULL;
}
