/* SPDX-License-Identifier: Apache-2.0 */
#include "spool.h"

#include "../thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_BATCH_BYTES (960 << 10) /* with its last record, this is mostly one write */
#define CACHED_BYTES (8 << 20)
#define BYTES_AT_ONCE (1 << 20) /* so that a slow disk can be told from one that has stopped */
#define NS_PER_MS 1000000

int spool_write(spool *out, int file, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            write(file, (const char *)bytes + done, MIN(length - done, BYTES_AT_ONCE)));
        if (written < 0)
            return errno;
        done += (size_t)written;
        out->wrote = true;
    }
    return 0;
}

static const char *append_to_file(void *context, const char *records, size_t length)
{
    spool *out = context;
    int error = spool_write(out, out->file, records, length);
    /* Leave whole records only, so that what did fit can still be read. */
    if (error)
        return strerror(ftruncate(out->file, (off_t)out->file_size) == 0 ? error : errno);
    out->file_size += length;
    /* Gigabytes that nobody reads back would crowd the page cache, at the job's expense. */
    if (out->file_size % CACHED_BYTES < length)
        posix_fadvise(out->file, 0, (off_t)(out->file_size - out->file_size % CACHED_BYTES),
                      POSIX_FADV_DONTNEED);
    return NULL;
}

bool spool_open(spool *out, ms_instance *self, const char *name)
{
    /* A replay has no job to hold up, so it gains nothing from a backlog. */
    *out = (spool){.backlog_bytes = ms_is_live(self) ? SPOOL_BACKLOG_BYTES : 0,
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&out->changed, &monotonic);
    spool_set_store(out, append_to_file, out, FILE_BATCH_BYTES);
    out->file = ms_output_create(self, name, &out->path);
    if (out->file < 0)
        return false;
    out->self = self;
    return true;
}

void spool_set_store(spool *out, spool_store *store, void *context, size_t batch_bytes)
{
    out->store = store;
    out->context = context;
    out->flush_length = out->batch_bytes = batch_bytes;
}

/* ---- On the spool's thread ---- */

static const char *check_deleted(const spool *out)
{
    struct statx file; /* fstat() would make NFS write out its cache */
    if (statx(out->file, "", AT_EMPTY_PATH, STATX_NLINK, &file) != 0 || file.stx_nlink)
        return NULL;
    (void)!ftruncate(out->file, 0); /* whoever deleted it wants the space */
    return "it was deleted during the run";
}

static const char *store_records(spool *out)
{
    const char *error = out->error;
    if (!error)
        error = check_deleted(out);
    if (!error && out->storing.length)
        error = out->store(out->context, out->storing.data, out->storing.length);
    /* Gives back the memory of a backlog. */
    if (out->storing.length > 2 * MAX(out->batch_bytes, BYTES_AT_ONCE)) {
        free(out->storing.data);
        out->storing = (buffer){0};
    }
    if (!out->closing)
        return error;
    const char *last_error = out->store(out->context, NULL, 0);
    /* A network file system may report a full disk only now. */
    if (close(out->file) != 0 && !last_error)
        last_error = strerror(errno);
    return error ? error : last_error;
}

static void *run_thread(void *argument)
{
    spool *out = argument;
    pthread_mutex_lock(&out->lock);
    while (out->busy || !out->closing) {
        if (!out->busy) {
            pthread_cond_wait(&out->changed, &out->lock);
            continue;
        }
        pthread_mutex_unlock(&out->lock);
        const char *error = store_records(out);
        pthread_mutex_lock(&out->lock);
        out->error = error;
        out->busy = false;
        pthread_cond_signal(&out->changed);
    }
    pthread_mutex_unlock(&out->lock);
    return NULL;
}

/* ---- On the collector's thread ---- */

static void fail_on(spool *out, const char *error)
{
    if (error && !out->failed) {
        out->failed = true;
        ms_fail(out->self, "cannot write %s: %s", out->path, error);
    }
}

/* Whether the thread is idle. ms_progress() tells the supervisor that the sink has not hung. */
static bool wait_until_idle(spool *out, unsigned limit_ms)
{
    pthread_mutex_lock(&out->lock);
    while (out->busy && out->waited_ms < limit_ms) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        long ns = until.tv_nsec + (long)SPOOL_STALL_MS * NS_PER_MS, second = 1000L * NS_PER_MS;
        until = (struct timespec){until.tv_sec + ns / second, ns % second};
        if (pthread_cond_timedwait(&out->changed, &out->lock, &until) != ETIMEDOUT)
            continue;
        out->waited_ms = SPOOL_STALL_MS + (atomic_exchange(&out->wrote, 0) ? 0 : out->waited_ms);
        ms_progress(out->self, "waiting for the disk", 0, 0);
    }
    bool idle = !out->busy;
    pthread_mutex_unlock(&out->lock);
    if (idle)
        fail_on(out, out->error);
    else if (limit_ms >= SPOOL_TIMEOUT_MS)
        fail_on(out, "the disk took no data for two minutes");
    return idle;
}

/* The thread must be idle. Where none can be started, this does its work. */
static void hand_over(spool *out, bool closing)
{
    if (!out->has_thread)
        out->has_thread = start_background_thread(&out->thread, run_thread, out);
    pthread_mutex_lock(&out->lock);
    buffer filled = out->text;
    out->text = out->storing;
    out->storing = filled;
    out->closing = closing;
    out->busy = out->has_thread;
    pthread_mutex_unlock(&out->lock);
    pthread_cond_signal(&out->changed);
    out->text.length = 0;
    out->waited_ms = 0;
    if (!out->has_thread)
        out->error = store_records(out);
}

static void flush_within(spool *out, unsigned limit_ms)
{
    if (out->text.length && !out->failed && wait_until_idle(out, limit_ms) && !out->failed)
        hand_over(out, false);
    if (out->failed)
        out->text.length = 0;
    out->flush_length = out->text.length + out->batch_bytes;
}

void spool_flush(spool *out)
{
    flush_within(out, out->text.length < out->backlog_bytes ? SPOOL_STALL_MS : SPOOL_TIMEOUT_MS);
}

bool spool_wait(spool *out, unsigned limit_ms)
{
    flush_within(out, limit_ms);
    return !out->text.length && wait_until_idle(out, limit_ms);
}

void spool_on_flush(spool *out, const ms_event *flush)
{
    if (flush->flags & MS_EVENT_AWAITED)
        spool_wait(out, SPOOL_TIMEOUT_MS);
    else
        spool_flush(out);
}

void spool_close(spool *out)
{
    if (!out->self)
        return;
    /* The thread uses `out`, so it cannot be left behind. The supervisor ends this wait. */
    while (!wait_until_idle(out, SPOOL_TIMEOUT_MS))
        usleep(SPOOL_STALL_MS * 1000);
    if (out->failed)
        out->text.length = 0;
    hand_over(out, true);
    wait_until_idle(out, SPOOL_TIMEOUT_MS);
    if (out->has_thread)
        pthread_join(out->thread, NULL);
    free(out->text.data);
    free(out->storing.data);
    free(out->path);
}
