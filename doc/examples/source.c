/* SPDX-License-Identifier: Apache-2.0 */
/* A source: System V shared memory as the pool SHM. This half runs in the collector. */
#include <memscope/plugin.h>

struct shm {
    const char *pool;
};

static void configure_probe(ms_instance *self, void *state)
{
    ms_program_setenv(self, "MEMSCOPE_SHM_POOL", ((struct shm *)state)->pool);
}

static const ms_option options[] = {
    {.name = "pool",
     .type = MS_OPTION_TEXT,
     .offset = offsetof(struct shm, pool),
     .initial = "SHM",
     .help = "the pool's name in reports"},
    {0},
};

MS_PLUGIN(.name = "shm", .help = "attached System V shared memory", .role = MS_SOURCE,
          .state_size = sizeof(struct shm), .options = options, .probe = "shm-probe.so",
          .open = configure_probe);
