/* SPDX-License-Identifier: Apache-2.0 */
/* `memscope doctor` is a Python program, as most of its checks are of the user's Python. */
#include "cli/arguments.h"
#include "config/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ms_refusal ms_command_doctor(struct ms_arguments *arguments, struct ms_pipeline *pipeline)
{
    const char *named = arguments->operands.count ? arguments->operands.items[0] : NULL;
    /* `memscope doctor ./train.sh` must not start the job. */
    if (named && !ms_starts_with(basename(named), "python"))
        return ms_format("doctor takes the Python that runs your job, and '%.200s' is none", named);
    ms_refusal refusal = ms_arguments_bare_pipeline(arguments, pipeline);
    if (refusal)
        return refusal;
    struct ms_arena *arena = &arguments->arena;
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return ms_format("doctor cannot read /proc/self/exe: %s", strerror(errno));
    ms_arena_keep(arena, self);
    char *plugins = ms_arena_keep(arena, ms_plugin_folder());
    char *program = ms_arena_keep(arena, ms_format("%s/doctor", plugins));

    const char *const usual[] = {"python3", "python", NULL};
    const char *const *python = named ? arguments->operands.items : usual;
    for (; *python; python++)
        execlp(*python, *python, "-B", program, self, pipeline->output, (char *)NULL);
    if (named)
        return ms_format("doctor cannot run %s: %s", named, strerror(errno));
    return ms_format("doctor found no Python; name one: memscope doctor PYTHON");
}
