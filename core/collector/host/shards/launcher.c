/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lets the tasks of mpirun or srun share a replay. They agree by creating files in the output
 * folder, which is atomic on a shared file system too. No task waits for another, so the work is
 * done even if only one of them runs memscope.
 */
#include "host/shards/shards.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct launcher {
    const char *size, *rank; /* names of variables */
    const char *identity[3]; /* those that tell one launch from another */
};

/* A batch script has SLURM_NTASKS too, so only the variables of a step count. */
static const struct launcher launchers[] = {
    {"OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_RANK",
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"}},
    {"SLURM_STEP_NUM_TASKS",
     "SLURM_PROCID",
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}},
};

static uint64_t number_in(const char *variable)
{
    return strtoull(getenv(variable) ?: "", NULL, 10);
}

/* Whether another task has created the file before. */
static bool is_taken(const struct ms_tasks *tasks, const char *counter, uint64_t number)
{
    char *path = ms_format("%s/%s-%" PRIu64, tasks->folder, counter, number);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool taken = fd < 0 && errno == EEXIST;
    if (fd >= 0)
        close(fd);
    else if (!taken && !tasks->core->host->results.failed)
        ms_fail(tasks->core, "cannot create %s: %s", path, strerror(errno));
    free(path);
    return taken;
}

/* The same in all tasks of one launch that do the same work. */
static uint64_t key_of(const struct launcher *launcher, const struct ms_inputs *inputs)
{
    char *text;
    size_t size;
    FILE *out = ms_checked(open_memstream(&text, &size));
    ms_pipeline_print(inputs->host->pipeline, out);
    for (size_t at = 0; at < inputs->count; at++)
        fprintf(out, "%s\n", inputs->items[at].path);
    for (size_t at = 0; at < MS_COUNT(launcher->identity); at++)
        fprintf(out, "%s\n", getenv(launcher->identity[at]) ?: "");
    fclose(out);
    uint64_t key = ms_hash_bytes(text, size);
    free(text);
    return key;
}

struct ms_tasks ms_tasks_join(const struct ms_inputs *inputs)
{
    for (const struct launcher *at = launchers; at < launchers + MS_COUNT(launchers); at++) {
        struct ms_tasks tasks = {&inputs->host->core, .count = number_in(at->size)};
        if (tasks.count < 2)
            continue;
        /* A task that has been in a folder before repeats its command, and takes the next. */
        uint64_t key = key_of(at, inputs);
        do {
            free(tasks.folder);
            tasks.folder = ms_format("%s/.shards-%016" PRIx64, inputs->host->folder.parent, key++);
            mkdir(tasks.folder, 0700);
        } while (is_taken(&tasks, "task", number_in(at->rank)));
        return tasks;
    }
    return (struct ms_tasks){0};
}

uint64_t ms_tasks_count(const struct ms_tasks *tasks, const char *counter, uint64_t last)
{
    while (tasks->folder && is_taken(tasks, counter, last + 1))
        last++;
    return last + 1;
}

void ms_tasks_leave(struct ms_tasks *tasks)
{
    if (tasks->folder && ms_tasks_count(tasks, "left", 0) == tasks->count) {
        struct ms_folder folder = {.path = tasks->folder,
                                   .fd = open(tasks->folder, O_DIRECTORY | O_CLOEXEC)};
        ms_folder_remove(&folder);
        close(folder.fd);
    }
    free(tasks->folder);
}
