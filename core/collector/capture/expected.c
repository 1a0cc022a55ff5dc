/* SPDX-License-Identifier: Apache-2.0 */
/* Programs that a traced process has started, until they join. Those that never do are named. */
#include "capture/collector.h"

#include <stdlib.h>
#include <sys/stat.h>

/* The Python package runs it for its offline checks, and keeps it out of the capture. */
static bool is_memscope(const char *program)
{
    struct stat own, other;
    return stat("/proc/self/exe", &own) == 0 && stat(program, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

static void name_untraced(struct ms_collector *collector, const ms_name *program)
{
    if (is_memscope(program->text))
        return;
    ms_notice(collector->core, NULL, "untraced",
              "'%s' was not traced: it is static or setuid, or lost memscope's environment",
              program->text);
}

void ms_expect(struct ms_collector *collector, pid_t pid, const char *program)
{
    const ms_name *earlier = ms_map_get(&collector->expected, (uint64_t)pid);
    if (earlier)
        name_untraced(collector, earlier);
    ms_map_put(&collector->expected, (uint64_t)pid, ms_intern(collector->core, program));
}

void ms_expect_spawned(struct ms_collector *collector, pid_t pid, const char *program)
{
    /* The child races with its parent's word of it. */
    if (!ms_map_remove(&collector->unannounced, (uint64_t)pid))
        ms_expect(collector, pid, program);
}

void ms_expect_arrived(struct ms_collector *collector, pid_t pid)
{
    if (!ms_map_remove(&collector->expected, (uint64_t)pid))
        ms_map_put(&collector->unannounced, (uint64_t)pid, collector);
}

void ms_expect_no_more(struct ms_collector *collector)
{
    size_t cursor = 0;
    for (const ms_name *program; (program = ms_map_next(&collector->expected, &cursor));)
        name_untraced(collector, program);
    ms_map_free(&collector->expected, NULL);
    ms_map_free(&collector->unannounced, NULL);
}
