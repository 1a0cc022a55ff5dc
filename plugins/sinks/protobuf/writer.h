/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Compresses batches and writes them, on the spool's thread.
 *
 * Near its cap a recording has a second file. This successor starts with the live blocks and then
 * receives the same frames as the recording, which it later replaces by a rename. So the recording
 * is whole at every instant.
 */
#ifndef PROTOBUF_WRITER_H
#define PROTOBUF_WRITER_H

#include "../../common/sinks/spool.h"
#include "batch.h"

#include <zstd.h>

enum destination {
    TO_ALL,
    TO_NEW_SUCCESSOR, /* after the present one, if any, has replaced the recording */
    TO_SUCCESSOR,
    TO_EMPTY_RECORDING, /* after it was emptied and its successor removed */
};

/* In bytes. */
struct disk_use {
    uint64_t recording;
    uint64_t successor;
    uint64_t available; /* the free space, and what these two take */
    bool full;          /* a write found no space, and none follows until TO_EMPTY_RECORDING */
};

struct writer {
    spool out;
    struct disk_use published; /* under the spool's lock */

    /* The thread's own. */
    struct disk_use use;
    uint64_t quota; /* the size of the files when a write exceeded the disk quota, or 0 */
    int error;
    char *successor_path;
    int successor; /* -1 if there is none */
    ZSTD_CCtx *zstd;
    struct bytes frame;
};

/* Returns false after ms_fail(). */
bool writer_open(struct writer *writer, ms_instance *self, int level);
/* Takes the contents of `batch`, and leaves it empty. An empty one only measures the disk. */
void writer_submit(struct writer *writer, struct batch *batch, enum destination destination);
/* As of the batches that have been written. */
struct disk_use writer_disk_use(struct writer *writer);
void writer_close(struct writer *writer);

#endif
