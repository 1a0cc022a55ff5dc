/* SPDX-License-Identifier: Apache-2.0 */
#include "capture/descriptors.h"
#include "capture/run.h"
#include "cli/arguments.h"
#include "cli/plugins.h"
#include "cli/running.h"
#include "compare/compare.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static int refuse(ms_refusal refusal)
{
    ms_error("%s", refusal);
    free(refusal);
    return MS_STATUS_FAILED;
}

/* The status of a command whose result is on standard output. */
static int printed(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return refuse(ms_format("cannot write to standard output: %s", strerror(errno)));
    return EXIT_SUCCESS;
}

static int printed_unless(ms_refusal refusal)
{
    return refusal ? refuse(refusal) : printed();
}

static int show_plugins(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    ms_refusal refusal = ms_arguments_bare_pipeline(arguments, pipeline);
    if (!refusal && arguments->operands.count)
        refusal = ms_explain_plugin(pipeline, arguments->operands.items[0]);
    else if (!refusal)
        ms_list_plugins(pipeline);
    return printed_unless(refusal);
}

static int compare(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    ms_refusal refusal = ms_arguments_bare_pipeline(arguments, pipeline);
    if (refusal)
        return refuse(refusal);
    int status = ms_compare(pipeline, arguments->operands.items[0], arguments->operands.items[1]);
    return status ? status : printed();
}

static int use_pipeline(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    ms_refusal refusal = ms_arguments_pipeline(arguments, pipeline);
    if (refusal)
        return refuse(refusal);
    if (arguments->command == MS_RUN)
        return ms_run_program(pipeline, (char *const *)arguments->operands.items);
    const struct ms_node *moment = ms_arguments_last(arguments, MS_FLAG_AT);
    if (moment)
        return ms_replay_at(arguments, pipeline, moment->text);
    if (arguments->command == MS_REPLAY)
        return ms_run_replay(pipeline, arguments->operands);
    if (ms_is_question(arguments->command)) {
        int status = ms_run_replay(pipeline, arguments->operands);
        if (!status)
            printf("The details are in %s/latest\n", pipeline->output);
        return status ? status : printed();
    }
    ms_pipeline_print(pipeline, stdout);
    return printed();
}

static int run_command(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    switch (arguments->command) {
    case MS_HELP:
        fputs(ms_usage, stdout);
        return printed();
    case MS_VERSION:
        printf("memscope %s (plugin ABI %d)\n", PACKAGE_VERSION, MS_ABI);
        return printed();
    case MS_STATUS:
        return printed_unless(ms_command_status(arguments));
    case MS_CONTROL:
        return printed_unless(ms_command_control(arguments));
    case MS_PLUGINS:
        return show_plugins(arguments, pipeline);
    case MS_DOCTOR:
        return refuse(ms_command_doctor(arguments, pipeline));
    case MS_COMPARE:
        return compare(arguments, pipeline);
    default:
        return use_pipeline(arguments, pipeline);
    }
}

/* glibc reserves 64 MiB of address space for each thread's own heap. Under a limit, they share. */
static void fit_heap_to_address_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
}

int main(int argc, char **argv)
{
    struct ms_arguments arguments;
    struct ms_pipeline pipeline = {0};
    fit_heap_to_address_limit();
    ms_descriptors_reserve();
    ms_refusal refusal = ms_arguments_parse(&arguments, argc, argv);
    int status = refusal ? refuse(refusal) : run_command(&arguments, &pipeline);
    ms_pipeline_free(&pipeline);
    ms_arena_free(&arguments.arena);
    return status;
}
