/* SPDX-License-Identifier: Apache-2.0 */
/* Preloaded, it makes the machine seem to have $MANY_CORES cores. */
#include <sched.h>
#include <stdlib.h>

__attribute__((visibility("default"))) int sched_getaffinity(pid_t pid, size_t size,
                                                             cpu_set_t *cores)
{
    (void)pid;
    CPU_ZERO_S(size, cores);
    for (unsigned long core = strtoul(getenv("MANY_CORES") ?: "1", NULL, 10); core--;)
        CPU_SET_S(core, size, cores);
    return 0;
}
