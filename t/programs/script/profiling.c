/* SPDX-License-Identifier: Apache-2.0 */
/* Commands for graphs, and for other profilers. */
#include "script.h"

#include <sim/profiling.h>
#include <sim/rt.h>

static int reset_device(char **words)
{
    return aclrtResetDevice(script_device);
}

static int begin_graph(char **words)
{
    return rtStreamBeginCapture(value_of(words[0]).pointer, 0);
}

static int end_graph(char **words)
{
    return rtStreamEndCapture(value_of(words[1]).pointer, &variable(words[0])->pointer);
}

static int run_graph(char **words)
{
    return rtModelExecute(value_of(words[0]).pointer, value_of(words[1]).pointer, 0);
}

static int start_profiler(char **words)
{
    return choice(words[0], (const char *[]){"acl", "callbacks", NULL})
               ? MsprofRegisterProfileCallback(4, NULL, sizeof(void *))
               : ProfAclInit(0, ".", 1);
}

static int take_channel(char **words)
{
    const uint32_t config[11] = {1};
    return prof_drv_start(0, 50, &(struct prof_start_para){0, 20, 1, config, sizeof config});
}

const struct command profiling_commands[] = {
    {"reset", 0, reset_device},
    {"graph_begin", 1, begin_graph},
    {"graph_end", 2, end_graph},
    {"graph_run", 1, run_graph},
    {"profiler", 0, start_profiler},
    {"take_channel", 0, take_channel},
    {NULL},
};
