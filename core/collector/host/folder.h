/* SPDX-License-Identifier: Apache-2.0 */
/* A run's output folder. */
#ifndef MS_HOST_FOLDER_H
#define MS_HOST_FOLDER_H

#include "host/heartbeat.h"

#include <memscope/util.h>

struct ms_folder {
    char *parent;
    char *name;
    char *path; /* NULL until it is made */
    int fd;
    char *origin;     /* where the files lie until ms_folder_settle(), or NULL */
    const char *page; /* the file in it for people to open, or NULL */
    bool chosen;      /* by the program */
    /* A file with no name holds disk space for the page and the summary, in equal shares. */
    int reserve_fd;
    unsigned reserved_shares;
    uint64_t share_bytes;
    MS_ARRAY(char *) names; /* of the files that this process has made */
    size_t first_draft;     /* among those */
    bool drafting;
};

/* That of a live run's shard lies in the run's folder. */
#define MS_SHARD_FOLDER "shard-%u"
#define MS_SHARD_FOLDERS "shard-*"

/*
 * These four leave the cause of a failure in errno. The name of a `replayed` run ends in -replay,
 * so that replaying the parent folder does not count its events a second time.
 */
bool ms_folder_make(struct ms_folder *folder, const char *parent, bool replayed);
bool ms_folder_make_for_shard(struct ms_folder *folder, const char *run, unsigned shard);
bool ms_folder_point_latest(const struct ms_folder *folder);
/* As ms_output_create(). */
int ms_folder_create_file(struct ms_folder *folder, const char *name, char **path);

/*
 * Between these two, a new file has a temporary name. At the end it replaces the file that an
 * earlier report left, or is deleted. That leaves errno alone, unless it returns false.
 */
void ms_folder_begin_drafts(struct ms_folder *folder);
bool ms_folder_end_drafts(struct ms_folder *folder, bool keep);
/* Deletes those that a killed report has left. */
void ms_folder_remove_drafts(const struct ms_folder *folder);

/* Holds space for the last two files of a run, as the job may fill the disk before then. */
void ms_folder_reserve(struct ms_folder *folder);
/* Gives that space back, except for that of `shares` files. */
void ms_folder_release(struct ms_folder *folder, unsigned shares);

bool ms_folder_is_in(const struct ms_folder *folder, const char *parent);
/* These two leave the cause in errno as well. `parent` is absolute. */
bool ms_folder_move(struct ms_folder *folder, const char *parent);
/* Completes a move to another file system by copying the files, once they are closed. */
bool ms_folder_settle(struct ms_folder *folder, struct ms_heartbeat *heartbeat);

/* Takes away the folder of a run that did not happen. */
void ms_folder_remove(struct ms_folder *folder);
void ms_folder_free(struct ms_folder *folder);

#endif
