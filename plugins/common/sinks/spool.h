/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sink's output file. The sink fills one buffer with whole records while a thread of the spool
 * drains the other. The first error becomes the sink's ms_fail(), and later output is dropped.
 */
#ifndef MS_PLUGINS_SPOOL_H
#define MS_PLUGINS_SPOOL_H

#include "buffer.h"

#include <memscope/plugin.h>

#include <pthread.h>

/* Returns NULL, or the cause of a failure. It may run on any thread, but never on two at once. */
typedef const char *spool_drain(void *context, const char *records, size_t length);

typedef struct spool {
    buffer text;
    size_t batch_bytes;
    ms_instance *self;
    char *path;
    int file;
    spool_drain *drain;
    void *context;
    bool failed;
    bool has_thread;
    pthread_t thread;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    buffer draining; /* belongs to the thread while it has a length */
    const char *error;
    bool closing;
    uint64_t file_size;
} spool;

/* Creates the file in the run's folder. Returns false after ms_fail(). */
bool spool_open(spool *out, ms_instance *self, const char *name);
/* Hands the records to `drain` instead of writing them to the file as they are. */
void spool_divert(spool *out, spool_drain *drain, void *context, size_t batch_bytes);
/* Starts to write what is buffered. */
void spool_flush(spool *out);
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
    if (__builtin_expect(out->text.length >= out->batch_bytes, 0))
        spool_flush(out);
}

#endif
