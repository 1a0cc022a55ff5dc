/* SPDX-License-Identifier: Apache-2.0 */
/*
 * For a plugin whose work can be split. A shard is one of a job's runs, or some ranks of a run,
 * analyzed in a process of its own: live, or in a replay. Its results are saved, and merged with
 * those of the others.
 *
 * The process that merges gets no event of theirs. It gets their processes with the pools, findings
 * and notices, and the sites that hold memory at a peak or at the end. There the plugin has `open`,
 * its transfers, `report` of the whole run, `finish`, `refresh` and `close`. Of a shard's own
 * report of the whole run, only the findings that name a process are kept.
 *
 * In a live run, the process that merges is a shard too. For a report in mid-run, forks of the
 * shards save and merge, so a transfer may meet processes that still run.
 */
#ifndef MEMSCOPE_SHARDS_H
#define MEMSCOPE_SHARDS_H

#include <memscope/curve.h>
#include <memscope/plugin.h>

#include <stdlib.h>

/* Bytes that are being saved or loaded. One function describes your data for both directions. */
typedef struct ms_archive ms_archive;

/* Saves what `report` of the whole run needs, or adds that of one more shard to the state. */
typedef void ms_run_transfer(ms_instance *self, void *state, ms_archive *archive);
/* Saves what you keep of a pool, which may be nothing, or loads it for ms_pool_restore(). */
typedef void ms_pool_transfer(ms_instance *self, void *state, const ms_pool *pool,
                              ms_archive *archive);

/*
 * From an `open` that starts no thread and makes no file, as a shard may be a fork. Either function
 * may be NULL. If a plugin does not call this, neither a replay nor a live run is split.
 */
MS_API void ms_allow_shards(ms_instance *self, ms_run_transfer *run, ms_pool_transfer *pool);

/* How many collectors a live run has so far. They share its disk, and any limit on its outputs. */
MS_API uint32_t ms_collector_count(ms_instance *self);

/* Loads what a shard saved of the pool. False if it saved nothing, or after ms_fail(). */
MS_API bool ms_pool_restore(ms_instance *self, const ms_pool *pool);

MS_API bool ms_archive_loads(const ms_archive *archive);

/* These two save or load in place. What is missing loads as zeros, and is an error later. */
MS_API void ms_archive_bytes(ms_archive *archive, void *bytes, size_t size);
MS_API void ms_archive_curve(ms_archive *archive, ms_curve *curve);

/* Each of these saves its argument and returns it, or ignores it and returns what it loads. */
MS_API size_t ms_archive_count(ms_archive *archive, size_t count);
MS_API const ms_name *ms_archive_name(ms_archive *archive, const ms_name *name);
MS_API const ms_label *ms_archive_labels(ms_archive *archive, const ms_label *labels);
MS_API const ms_stack *ms_archive_stack(ms_archive *archive, const ms_stack *stack);
/* In an ms_pool_transfer, for a site of that pool. It loads a copy with no figures. */
MS_API const ms_site *ms_archive_site(ms_archive *archive, const ms_site *site);

/* For data with no pointer in it: a variable, or the fields of a struct from `first` to `last`. */
#define MS_TRANSFER(archive, data) ms_archive_bytes((archive), &(data), sizeof(data))
#define MS_TRANSFER_FIELDS(archive, object, first, last)                                           \
    ms_archive_bytes((archive), (char *)(object) + offsetof(__typeof__(*(object)), first),         \
                     (size_t)((char *)(&(object)->last + 1) - (char *)&(object)->first))

/* The length of an MS_ARRAY. Loading replaces its items with zeroed ones. */
#define MS_TRANSFER_LENGTH(archive, array)                                                         \
    ((array).count = ms_archive_count((archive), (array).count),                                   \
     ms_archive_loads(archive) ? free((array).items),                                              \
     (void)((array).items = ms_alloc((array).capacity = (array).count + 1, sizeof *(array).items)) \
                               : (void)0)

/* An MS_ARRAY whose items have no pointer in them. */
#define MS_TRANSFER_ARRAY(archive, array)                                                          \
    (MS_TRANSFER_LENGTH(archive, array),                                                           \
     ms_archive_bytes((archive), (array).items, (array).count * sizeof *(array).items))

#endif
