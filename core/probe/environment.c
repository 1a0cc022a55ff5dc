/* SPDX-License-Identifier: Apache-2.0 */
/* Reads variables, also before libc has started, and the process's rank from them. */
#include "probe/runtime.h"

#include <errno.h>

/* The dynamic linker's pointer to argc, which argv and the environment follow. */
extern long
    *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

const char *ms_probe_getenv(const char *name)
{
    size_t length = strlen(name);
    char **entry = environ ? environ : (char **)(__libc_stack_end + *__libc_stack_end + 2);
    for (; *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* Not strtol(): a sanitizer hooks that, and allocates before its hook is ready. */
int32_t ms_parse_count(const char *text)
{
    int64_t count = text && *text ? 0 : -1;
    for (; count >= 0 && count <= INT32_MAX && *text; text++)
        count = *text >= '0' && *text <= '9' ? count * 10 + (*text - '0') : -1;
    return count <= INT32_MAX ? (int32_t)count : -1;
}

int32_t ms_rank_from_launcher(void)
{
    static const char *const variables[] = {"RANK",     "RANK_ID",   "OMPI_COMM_WORLD_RANK",
                                            "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};
    for (size_t at = 0; at < MS_COUNT(variables); at++) {
        int32_t rank = ms_parse_count(ms_probe_getenv(variables[at]));
        if (rank >= 0)
            return rank;
    }
    return -1;
}

static void report_rank(int32_t rank)
{
    if (rank >= 0 && ms_session_join() && atomic_exchange(&ms_runtime.rank, rank) != rank)
        ms_probe_emit(&(ms_probe_event){.kind = MS_RANK, .id = (uint64_t)rank});
}

void ms_probe_rank(int32_t rank)
{
    report_rank(rank);
    atomic_store(&ms_runtime.rank_is_given, rank >= 0);
}

void ms_rank_review(void)
{
    int saved_errno = errno;
    if (!atomic_load(&ms_runtime.rank_is_given))
        report_rank(ms_rank_from_launcher());
    errno = saved_errno;
}
