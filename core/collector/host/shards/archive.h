/* SPDX-License-Identifier: Apache-2.0 */
/* An archive defines a name, frame or stack where it first uses it, and then uses its number. */
#ifndef MS_HOST_SHARDS_ARCHIVE_H
#define MS_HOST_SHARDS_ARCHIVE_H

#include "ledger/ledger.h"

enum ms_object_kind {
    MS_NAMES,
    MS_LABELS,
    MS_FRAMES,
    MS_STACKS,
    MS_SITES,
    MS_POOLS,
    MS_PROCESSES,
    MS_OBJECT_KINDS
};

struct ms_archive {
    ms_instance *core;
    const ms_pool *pool; /* whose sites it holds */
    bool loads;
    bool damaged;
    char *bytes;
    size_t size;
    size_t at;
    uint32_t depth; /* of definitions within definitions */
    ms_map numbers; /* of the saved objects, by address */
    MS_ARRAY(const void *) objects[MS_OBJECT_KINDS];
};

/* Frees it. Returns whether all of it was loaded, and nothing was damaged. */
bool ms_archive_close(ms_archive *archive);

/* The text may be NULL. The caller frees one that is loaded. */
const char *ms_archive_text(ms_archive *archive, const char *text);
/* It loads "" in place of NULL. */
const ms_name *ms_archive_required_name(ms_archive *archive, const ms_name *name);
const ms_allocator *ms_archive_allocator(ms_archive *archive, const ms_allocator *allocator);

/* Gives the object the next number of its kind, and returns it. */
const void *ms_archive_define(ms_archive *archive, enum ms_object_kind kind, const void *object);
/* For an object that is NULL or has been defined. */
const void *ms_archive_reference(ms_archive *archive, enum ms_object_kind kind, const void *object);

#endif
