/* SPDX-License-Identifier: Apache-2.0 */
/* The parsed command line. The values of its flags are not checked yet. */
#ifndef MS_CLI_ARGUMENTS_H
#define MS_CLI_ARGUMENTS_H

#include "config/pipeline.h"

enum ms_command {
    MS_REPLAY,
    MS_COMPARE,
    MS_WHATIF,
    MS_FIT,
    MS_STATUS,
    MS_CONTROL,
    MS_CHECK,
    MS_PLUGINS,
    MS_DOCTOR,
    MS_HELP,
    MS_VERSION,
    MS_RUN
};

/* In the order in which they apply. */
enum ms_flag {
    MS_FLAG_CONFIG,
    MS_FLAG_PLUGIN_DIR,
    MS_FLAG_QUIET,
    MS_FLAG_VERBOSE,
    MS_FLAG_LOG_LEVEL,
    MS_FLAG_OUTPUT,
    MS_FLAG_ANALYSIS,
    MS_FLAG_FORMAT,
    MS_FLAG_WATCH,
    MS_FLAG_CAPTURE, /* any of the flags named after a capture key */
    MS_FLAG_ALLOC_CONF,
    MS_FLAG_CAPACITY,
    MS_FLAG_PREDICT,
    MS_FLAG_AT,
    MS_FLAG_JOBS,
    MS_FLAG_SET,
    MS_FLAG_FAIL_ON,
    MS_FLAG_COUNT
};

struct ms_arguments {
    enum ms_command command;
    ms_list operands; /* the program and its arguments, or files; NULL follows the last */
    struct ms_node *flags[MS_FLAG_COUNT]; /* for each, the list of its values */
    struct ms_arena arena;
};

extern const char ms_usage[];

/* Free the arena also after a refusal. */
ms_refusal ms_arguments_parse(struct ms_arguments *arguments, int argc, char **argv);

/* The value that the flag was last given, or NULL. */
const struct ms_node *ms_arguments_last(const struct ms_arguments *arguments, enum ms_flag flag);

/* Starts a pipeline with the search path, `-o` and `--quiet`, and no stages. */
ms_refusal ms_arguments_bare_pipeline(struct ms_arguments *arguments, struct ms_pipeline *pipeline);

static inline bool ms_is_question(enum ms_command command)
{
    return command == MS_WHATIF || command == MS_FIT;
}

/* Applies the flags and operands that only `whatif` and `fit` have. */
ms_refusal ms_arguments_question(struct ms_arguments *arguments, struct ms_pipeline *pipeline);

/* `replay --at`. It prints its own errors, and returns memscope's status. */
int ms_replay_at(struct ms_arguments *arguments, struct ms_pipeline *pipeline, const char *moment);

/* Replaces this process with the doctor's Python, and returns only if it cannot. */
ms_refusal ms_command_doctor(struct ms_arguments *arguments, struct ms_pipeline *pipeline);

/* The description, as the flags override it. Free the pipeline also after a refusal. */
ms_refusal ms_arguments_pipeline(struct ms_arguments *arguments, struct ms_pipeline *pipeline);

#endif
