/* SPDX-License-Identifier: Apache-2.0 */
#include "spool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define FILE_BATCH_BYTES (256 << 10)
#define CACHED_BYTES (8 << 20)

static const char *write_file(void *context, const char *records, size_t length)
{
    spool *out = context;
    for (size_t done = 0; done < length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(out->file, records + done, length - done));
        if (written < 0) {
            int cause = errno;
            /* Leave whole records only, so that what did fit can still be read. */
            return strerror(ftruncate(out->file, (off_t)out->file_size) == 0 ? cause : errno);
        }
        done += (size_t)written;
    }
    out->file_size += length;
    /* Gigabytes that nobody reads back would crowd the page cache, at the job's expense. */
    if (out->file_size % CACHED_BYTES < length)
        posix_fadvise(out->file, 0, (off_t)(out->file_size - out->file_size % CACHED_BYTES),
                      POSIX_FADV_DONTNEED);
    return NULL;
}

bool spool_open(spool *out, ms_instance *self, const char *name)
{
    *out = (spool){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    spool_divert(out, write_file, out, FILE_BATCH_BYTES);
    out->file = ms_output_create(self, name, &out->path);
    if (out->file < 0)
        return false;
    out->self = self;
    return true;
}

void spool_divert(spool *out, spool_drain *drain, void *context, size_t batch_bytes)
{
    out->drain = drain;
    out->context = context;
    out->batch_bytes = batch_bytes;
}

static void *drain_batches(void *argument)
{
    spool *out = argument;
    pthread_mutex_lock(&out->lock);
    while (out->draining.length || !out->closing) {
        if (!out->draining.length) {
            pthread_cond_wait(&out->changed, &out->lock);
            continue;
        }
        pthread_mutex_unlock(&out->lock);
        const char *error = out->drain(out->context, out->draining.data, out->draining.length);
        pthread_mutex_lock(&out->lock);
        out->error = error;
        out->draining.length = 0;
        pthread_cond_signal(&out->changed);
    }
    pthread_mutex_unlock(&out->lock);
    return NULL;
}

static void check(spool *out, const char *error)
{
    if (error && !out->failed) {
        out->failed = true;
        ms_fail(out->self, "cannot write %s: %s", out->path, error);
    }
}

/* The thread takes no signals: they are the host's. */
static void start_thread(spool *out)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(&out->thread, NULL, drain_batches, out);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    out->has_thread = !error;
    check(out, error ? strerror(error) : NULL);
}

void spool_flush(spool *out)
{
    if (out->text.length && !out->has_thread && !out->failed)
        start_thread(out);
    pthread_mutex_lock(&out->lock);
    while (out->text.length && out->draining.length)
        pthread_cond_wait(&out->changed, &out->lock);
    const char *error = out->error;
    if (out->text.length && !error && !out->failed) {
        buffer filled = out->text;
        out->text = out->draining;
        out->draining = filled;
    }
    pthread_mutex_unlock(&out->lock);
    pthread_cond_signal(&out->changed);
    out->text.length = 0;
    check(out, error);
}

void spool_on_flush(spool *out, const ms_event *flush)
{
    spool_flush(out);
    pthread_mutex_lock(&out->lock);
    while (flush->flags & MS_EVENT_AWAITED && out->draining.length)
        pthread_cond_wait(&out->changed, &out->lock);
    pthread_mutex_unlock(&out->lock);
}

void spool_close(spool *out)
{
    if (out->has_thread) {
        pthread_mutex_lock(&out->lock);
        out->closing = true;
        pthread_cond_signal(&out->changed);
        pthread_mutex_unlock(&out->lock);
        pthread_join(out->thread, NULL);
        check(out, out->error);
    }
    if (out->self) {
        if (out->text.length && !out->failed)
            check(out, out->drain(out->context, out->text.data, out->text.length));
        /* A network file system may report a full disk only now. */
        if (close(out->file) != 0)
            check(out, strerror(errno));
    }
    free(out->text.data);
    free(out->draining.data);
    free(out->path);
}
