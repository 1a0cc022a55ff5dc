/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Analyzes the runs of a job apart, and merges their results. The merged state is what one replay
 * of all would have left, so the report needs no code of its own for it.
 */
#ifndef MS_HOST_SHARDS_SHARDS_H
#define MS_HOST_SHARDS_SHARDS_H

#include "host/files.h"
#include "host/shards/archive.h"

/* Where one archive lies in a file of results. */
struct ms_part {
    uint64_t offset;
    uint64_t size;
};

struct ms_results_file {
    const char *path; /* when it is read */
    int fd;           /* when it is written, as are the next two */
    uint64_t size;
    bool failed;
};

/* The last part of a file of results: what it takes to plan a merge. */
struct ms_catalog {
    const ms_name *stages; /* the analyzers and their options */
    struct ms_settings settings;
    MS_ARRAY(struct ms_device_state) devices;
    struct ms_part run;
};

struct ms_shard {
    struct ms_input *input;
    struct ms_shard *leader; /* itself, or the shard that analyzes its input too */
    char *results;           /* their path; NULL until it has any */
    struct ms_catalog catalog;
};

/* ---- file.c ---- */

/* Frees the archive. An empty one takes no room. */
struct ms_part ms_part_write(struct ms_results_file *file, ms_archive *archive);
/* The caller frees the archive with ms_archive_close(). */
ms_archive ms_part_read(ms_instance *core, const char *path, struct ms_part part);
void ms_results_refuse(ms_instance *self, const char *path);

/* Closes `fd`. False if the file is not whole. */
bool ms_results_write(struct ms_host *host, int fd);
/* Replaces a file of the run's folder, if the new one is whole. */
bool ms_results_save(struct ms_host *host, const char *name);
/* Its devices borrow their curves from the ledger. */
struct ms_catalog ms_catalog_of(struct ms_host *host);
/* The text that a catalog must have for its results to serve this pipeline. */
const ms_name *ms_stages_text(struct ms_host *host);
/* False if the file is damaged. That of another build has an empty catalog. */
bool ms_catalog_read(struct ms_host *host, const char *path, struct ms_catalog *catalog);
void ms_catalog_free(struct ms_catalog *catalog);

/* Calls a plugin's transfer: of the pool, or with NULL of the run. */
void ms_plugin_transfer(ms_instance *plugin, const ms_pool *pool, ms_archive *archive);
/* Saves what the plugins keep of the pool, or notes where that lies. */
void ms_pool_parts_transfer(ms_archive *archive, struct ms_results_file *file, const ms_pool *pool);

/* ---- Each of these saves its part of a run, or loads that of one more shard ---- */

void ms_processes_transfer(ms_archive *archive, struct ms_results_file *file);
/* `results` are those to save, or to add to. */
void ms_findings_transfer(ms_archive *archive, struct ms_results *results);
/* All of them, and the plugins' own. */
void ms_run_part_transfer(ms_archive *archive, struct ms_results_file *file,
                          struct ms_results *results);

/* ---- merge.c and devices.c ---- */

/* Loads the leaders that have results. The ledger's devices are empty. On an error: ms_fail(). */
void ms_shards_merge(struct ms_host *host, struct ms_shard *shards, size_t count);
void ms_devices_merge(struct ms_ledger *ledger, struct ms_shard *shards, size_t count);
/* Whether a request of the first failed on an accelerator, which the other used during its run. */
bool ms_failed_on_shared_device(const struct ms_shard *a, const struct ms_shard *b);

/* ---- split.c ---- */

bool ms_is_recorder(const ms_instance *plugin);

/* ---- launcher.c ---- */

/* The processes that share the work of one replay. A zeroed one stands for this process alone. */
struct ms_tasks {
    ms_instance *core;
    char *folder; /* in which they meet */
    uint64_t count;
};

/* If mpirun or srun has started this process as one of several, joins those that do this work. */
struct ms_tasks ms_tasks_join(const struct ms_inputs *inputs);
/* Counts from 1 for all tasks together. `last` is what this task got before, or 0. */
uint64_t ms_tasks_count(const struct ms_tasks *tasks, const char *counter, uint64_t last);
/* The last to leave removes the folder. */
void ms_tasks_leave(struct ms_tasks *tasks);

#endif
