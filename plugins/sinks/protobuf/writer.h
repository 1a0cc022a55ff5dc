/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Compresses batches and writes them, on a thread of its own.
 *
 * Under a size cap there are two files. The successor starts with the live blocks and then receives
 * the same frames as the recording, which it later replaces by a rename. So the recording is whole
 * at every instant, and nothing is ever copied.
 */
#ifndef PROTOBUF_WRITER_H
#define PROTOBUF_WRITER_H

#include "batch.h"

enum destination {
    TO_ALL,
    TO_NEW_SUCCESSOR, /* after the present one, if any, has replaced the recording */
    TO_SUCCESSOR,
};

struct written {
    uint64_t recording; /* bytes */
    uint64_t successor;
    uint64_t restated; /* the bytes that only the successor got */
    int error;         /* an errno value, or 0 */
};

struct writer;

/* Takes over `fd`, and writes the header. `path` must outlast the writer. */
struct writer *writer_open(int fd, const char *path, int level);
/* Takes the contents of `batch`, and leaves it empty. Waits if the thread is far behind. */
void writer_submit(struct writer *writer, struct batch *batch, enum destination destination);
/* What has been written. With `wait`, that is all that was submitted. */
struct written writer_progress(struct writer *writer, bool wait);
/* Writes a final batch. Returns an errno value, or 0. */
int writer_close(struct writer *writer, struct batch *batch);

#endif
