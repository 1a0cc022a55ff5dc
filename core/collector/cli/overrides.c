/* SPDX-License-Identifier: Apache-2.0 */
/* Applies the flags, which override the description. */
#include "capture/run.h"
#include "cli/arguments.h"
#include "config/capture.h"
#include "config/names.h"
#include "config/options.h"
#include "config/shorthand.h"

#include <string.h>

static ms_refusal apply_output(const struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    const struct ms_node *folder = ms_arguments_last(arguments, MS_FLAG_OUTPUT);
    return folder ? ms_pipeline_set_output(pipeline, folder) : NULL;
}

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR };

/* As in msMemScope, --log-level wins over --verbose, and that over --quiet. */
static ms_refusal read_log_level(const struct ms_arguments *arguments, int *level)
{
    static const char *const names[] = {"debug", "info", "warning", "error", NULL};
    const struct ms_node *given = ms_arguments_last(arguments, MS_FLAG_LOG_LEVEL);
    *level = given                                           ? LOG_WARNING
             : ms_arguments_last(arguments, MS_FLAG_VERBOSE) ? LOG_DEBUG
             : ms_arguments_last(arguments, MS_FLAG_QUIET)   ? LOG_ERROR
                                                             : LOG_INFO;
    return given && !ms_same_name(given->text, "warn") ? ms_choose(given, "log level", names, level)
                                                       : NULL;
}

static ms_refusal add_log(const struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    struct ms_node name = ms_node_of_flag("--verbose", "log");
    int level;
    ms_refusal refusal = read_log_level(arguments, &level);
    return refusal || level != LOG_DEBUG ? refusal : ms_pipeline_format(pipeline, &name, false);
}

ms_refusal ms_arguments_bare_pipeline(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    const struct ms_node *values = arguments->flags[MS_FLAG_PLUGIN_DIR];
    const char **folders =
        ms_arena_keep(&arguments->arena, ms_alloc(values->count, sizeof *folders));
    for (size_t i = 0; i < values->count; i++)
        folders[i] = values->items[i]->text;
    ms_refusal refusal = ms_pipeline_init(pipeline, (ms_list){folders, values->count});
    int level = LOG_INFO;
    refusal = refusal ?: read_log_level(arguments, &level);
    pipeline->quiet = level == LOG_ERROR;
    return refusal ? refusal : apply_output(arguments, pipeline);
}

/* PLUGIN.OPTION=VALUE. The plugin may be a path, which has dots of its own. */
static ms_refusal apply_set(struct ms_pipeline *pipeline, const struct ms_node *flag)
{
    struct ms_arena *arena = &pipeline->arena;
    const char *text = flag->text;
    const char *equals = strchr(text, '=');
    const char *dot = equals ? memrchr(text, '.', (size_t)(equals - text)) : NULL;
    if (!dot)
        return ms_refuse(flag, "expected PLUGIN.OPTION=VALUE, not '%.80s'", text);
    struct ms_node *name = ms_node_text(arena, flag, text, (size_t)(dot - text));
    struct ms_node *key = ms_node_text(arena, flag, dot + 1, (size_t)(equals - dot - 1));
    struct ms_node value = ms_node_of_flag(flag->origin, equals + 1);
    if (ms_same_name(name->text, "capture"))
        return ms_settings_parse(&pipeline->settings, key, &value);
    struct ms_node *pair[] = {key, &value};
    struct ms_node options = {.shape = MS_NODE_MAP, .items = pair, .count = 2};
    return ms_pipeline_set(pipeline, name, &options);
}

static ms_refusal apply_capture(struct ms_pipeline *pipeline, const struct ms_node *flag)
{
    struct ms_node key = ms_node_of_flag(flag->origin, flag->origin + strlen("--"));
    return ms_settings_parse(&pipeline->settings, &key, flag);
}

static ms_refusal apply_jobs(struct ms_pipeline *pipeline, const struct ms_node *flag)
{
    static const ms_option jobs = {"-j", MS_OPTION_INTEGER, offsetof(struct ms_pipeline, jobs),
                                   .min = 1, .max = 4096};
    return ms_option_parse(&pipeline->arena, &jobs, flag, pipeline);
}

static ms_refusal apply_each(struct ms_pipeline *pipeline, const struct ms_node *values,
                             ms_refusal (*apply)(struct ms_pipeline *, const struct ms_node *))
{
    ms_refusal refusal = NULL;
    for (size_t i = 0; !refusal && i < values->count; i++)
        refusal = apply(pipeline, values->items[i]);
    return refusal;
}

/* A flag that names stages or gates adds up when it is repeated. */
static ms_refusal apply_flag(struct ms_pipeline *pipeline, enum ms_flag flag,
                             const struct ms_node *values)
{
    switch (flag) {
    case MS_FLAG_OUTPUT:
        return apply_each(pipeline, values, ms_pipeline_set_output);
    case MS_FLAG_ANALYSIS:
        for (size_t i = 0; i < values->count; i++)
            pipeline->settings.events |= ms_analysis_events(values->items[i]->text);
        return ms_pipeline_analysis(pipeline, values, true);
    case MS_FLAG_FORMAT:
        return ms_pipeline_format(pipeline, values, true);
    case MS_FLAG_WATCH:
        return apply_each(pipeline, values, ms_pipeline_watch);
    case MS_FLAG_CAPTURE:
        return apply_each(pipeline, values, apply_capture);
    case MS_FLAG_JOBS:
        return apply_each(pipeline, values, apply_jobs);
    case MS_FLAG_SET:
        return apply_each(pipeline, values, apply_set);
    case MS_FLAG_FAIL_ON:
        pipeline->gates = values;
        return NULL;
    default:
        return NULL;
    }
}

ms_refusal ms_arguments_pipeline(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    const struct ms_node *description = ms_arguments_last(arguments, MS_FLAG_CONFIG);
    bool question = ms_is_question(arguments->command);
    const char *shipped = question ? "whatif" : NULL;
    ms_refusal refusal = ms_arguments_bare_pipeline(arguments, pipeline);
    if (!refusal)
        refusal = ms_pipeline_read(pipeline, description ? description->text : shipped);
    if (!refusal && question)
        refusal = ms_arguments_question(arguments, pipeline);
    if (!refusal && (question || arguments->command == MS_REPLAY))
        refusal = ms_use_readers(pipeline);
    for (int flag = 0; !refusal && flag < MS_FLAG_COUNT; flag++)
        if (arguments->flags[flag]->count)
            refusal = apply_flag(pipeline, (enum ms_flag)flag, arguments->flags[flag]);
    refusal = refusal ?: add_log(arguments, pipeline);
    return refusal ? refusal : ms_pipeline_settle(pipeline);
}
