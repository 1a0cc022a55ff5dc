/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the files to replay, and the reader of each. */
#ifndef MS_HOST_FILES_H
#define MS_HOST_FILES_H

#include "host/state.h"

#define MS_RECORDING_NAME "trace.pb.zst"
#define MS_RESULTS_NAME "results.bin"

struct ms_input {
    char *path;          /* as the user would know it */
    ms_instance *reader; /* NULL for a file that no reader plays */
    char *results;       /* the path of those that its run saved, or NULL */
    int match;
    size_t operand; /* the position of the one that named it, or its folder */
    int fd;         /* -1 while it is not open */
    void *file;     /* the reader's state */
    uint64_t time;  /* of its next event */
};

struct ms_inputs {
    struct ms_host *host;
    struct ms_input *items;
    size_t count;
    size_t capacity;
    struct ms_input **heap; /* of those that are being played */
    ms_map seen;            /* by device and inode: `latest` is a second way to a file */
    bool has_other_sources; /* which may read what no reader recognizes */
};

/* Adds a file, or the files under a folder, each once. False if no reader takes any. */
bool ms_inputs_add(struct ms_inputs *inputs, const char *path);

/* Has the readers play their files, and merges the events by time. */
void ms_inputs_play(struct ms_inputs *inputs);
/* In place of that, analyzes the inputs apart and merges their results. False if it has not. */
bool ms_inputs_split(struct ms_inputs *inputs);

#endif
