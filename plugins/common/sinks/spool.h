/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sink's output file. The sink fills one buffer with whole records while a thread of the spool
 * writes the other. While the disk stalls, the first buffer grows up to a limit, and only then does
 * the sink wait. The first error becomes the sink's ms_fail(), and later output is dropped.
 */
#ifndef MS_PLUGINS_SPOOL_H
#define MS_PLUGINS_SPOOL_H

#include "buffer.h"

#include <memscope/plugin.h>

#include <pthread.h>
#include <stdatomic.h>

#define SPOOL_BACKLOG_BYTES (32 << 20)
/* Limits for spool_wait(). */
#define SPOOL_STALL_MS 100
#define SPOOL_TIMEOUT_MS 120000 /* outlasts the failover of an NFS server */

/*
 * Stores records on the spool's thread. The last call, after an error too, has NULL for them.
 * Returns NULL, or the cause of a failure.
 */
typedef const char *spool_store(void *context, const char *records, size_t length);

typedef struct spool {
    buffer text;
    size_t flush_length; /* of `text` */
    size_t batch_bytes;
    size_t backlog_bytes; /* the most that `text` holds while the disk stalls */
    ms_instance *self;
    char *path;
    int file;
    spool_store *store;
    void *context;
    bool failed;
    bool has_thread;
    pthread_t thread;
    unsigned waited_ms; /* for the thread, since it last wrote anything */
    _Atomic bool wrote;
    uint64_t file_size;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    bool busy; /* the thread has `storing` to itself */
    bool closing;
    buffer storing;
    const char *error;
} spool;

/* Creates the file in the run's folder. Returns false after ms_fail(). */
bool spool_open(spool *out, ms_instance *self, const char *name);
/* Hands the records to `store` instead of writing them to the file as they are. */
void spool_set_store(spool *out, spool_store *store, void *context, size_t batch_bytes);
/* For a `store`: writes all of the bytes. Returns an errno value, or 0. */
int spool_write(spool *out, int file, const void *bytes, size_t length);
/* Starts to write what is buffered. */
void spool_flush(spool *out);
/* Writes what is buffered. False if the disk has taken nothing for `limit_ms`. */
bool spool_wait(spool *out, unsigned limit_ms);
/* Answers an MS_FLUSH. */
void spool_on_flush(spool *out, const ms_event *flush);
/* Writes the rest. It may be called on a zeroed spool. */
void spool_close(spool *out);

static inline char *spool_begin(spool *out)
{
    return buffer_begin(&out->text);
}

/* Ends a record. */
static inline void spool_end(spool *out, const char *at)
{
    buffer_end(&out->text, at);
    if (__builtin_expect(out->text.length >= out->flush_length, 0))
        spool_flush(out);
}

#endif
