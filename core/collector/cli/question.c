/* SPDX-License-Identifier: Apache-2.0 */
/* `whatif` and `fit` are replays whose flags are options of the pipeline's first analyzer. */
#include "cli/arguments.h"

#include <string.h>

/* Takes N off each N=FILE. */
static ms_refusal split_operands(struct ms_arguments *arguments, struct ms_node *sizes)
{
    const char **operands = (const char **)arguments->operands.items;
    for (size_t i = 0; i < arguments->operands.count; i++) {
        const char *equals = strchr(operands[i], '=');
        if (!equals)
            return ms_format("fit takes each run as N=FILE, such as 2=%.200s", operands[i]);
        size_t length = (size_t)(equals - operands[i]);
        ms_node_append(&arguments->arena, sizes,
                       ms_node_text(&arguments->arena, sizes, operands[i], length));
        operands[i] = equals + 1;
    }
    return NULL;
}

static ms_refusal set_option(struct ms_pipeline *pipeline, const char *name,
                             const struct ms_node *value)
{
    struct ms_node key = ms_node_of_flag(value->origin, name);
    for (size_t i = 0; i < pipeline->stage_count; i++)
        if (pipeline->stages[i]->plugin->role == MS_ANALYZER)
            return ms_stage_set(pipeline, pipeline->stages[i], &key, value);
    return ms_refuse(value, "the pipeline has no analyzer to take this");
}

ms_refusal ms_arguments_question(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    const struct ms_node *capacity = ms_arguments_last(arguments, MS_FLAG_CAPACITY);
    const struct ms_node *predict = ms_arguments_last(arguments, MS_FLAG_PREDICT);
    const struct ms_node *settings = arguments->flags[MS_FLAG_ALLOC_CONF];
    /* The analyzer prints the answer, in place of the digest. */
    pipeline->quiet = true;
    ms_refusal refusal = capacity ? set_option(pipeline, "capacity", capacity) : NULL;
    if (!refusal && predict)
        refusal = set_option(pipeline, "predict", predict);
    if (!refusal && settings->count)
        refusal = set_option(pipeline, "alloc_conf", settings);
    if (refusal || arguments->command != MS_FIT)
        return refusal;
    struct ms_node *sizes = ms_node_new(&arguments->arena, MS_NODE_LIST, "fit", 0);
    return split_operands(arguments, sizes) ?: set_option(pipeline, "sizes", sizes);
}
