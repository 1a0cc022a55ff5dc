/* SPDX-License-Identifier: Apache-2.0 */
#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#define QUEUE_LENGTH 3
/* A shorter part does not repay an entropy table of its own. */
#define OWN_BLOCK_BYTES 256

struct order {
    struct batch batch;
    enum destination destination;
};

struct writer {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct order queue[QUEUE_LENGTH];
    uint64_t submitted;
    uint64_t done;
    struct written published;
    bool closing;

    bool started;
    pthread_t thread;

    /* The thread's own, once it runs. */
    const char *path;
    char *successor_path;
    int recording;
    int successor; /* -1 if there is none */
    struct written written;
    ZSTD_CCtx *zstd;
    struct buffer prefix;
    struct buffer frame;
};

static void note_error(struct writer *writer, int error)
{
    if (!writer->written.error)
        writer->written.error = error;
}

static void write_frame(struct writer *writer, int fd, uint64_t *total)
{
    for (const uint8_t *at = writer->frame.start;
         at < writer->frame.at && !writer->written.error;) {
        ssize_t count = write(fd, at, (size_t)(writer->frame.at - at));
        if (count >= 0)
            at += count;
        else if (errno != EINTR)
            note_error(writer, errno);
    }
    *total += buffer_size(&writer->frame);
}

static void begin_frame(struct writer *writer, size_t size)
{
    writer->frame.at = writer->frame.start;
    ZSTD_CCtx_setPledgedSrcSize(writer->zstd, size);
}

static void compress(struct writer *writer, const struct buffer *data, ZSTD_EndDirective directive)
{
    ZSTD_inBuffer in = {data->start, buffer_size(data), 0};
    for (size_t left = 1; !writer->written.error && (in.pos < in.size || (directive && left));) {
        buffer_reserve(&writer->frame, ZSTD_CStreamOutSize());
        ZSTD_outBuffer out = {writer->frame.at, ZSTD_CStreamOutSize(), 0};
        left = ZSTD_compressStream2(writer->zstd, &out, &in, directive);
        writer->frame.at += out.pos;
        if (ZSTD_isError(left))
            note_error(writer, ENOMEM);
    }
}

static struct buffer *empty_prefix(struct writer *writer)
{
    writer->prefix.at = writer->prefix.start;
    return &writer->prefix;
}

static void compress_header(struct writer *writer)
{
    struct buffer *header = empty_prefix(writer);
    put_text(header, FIELD_MAGIC, RECORDING_MAGIC, strlen(RECORDING_MAGIC));
    put_number(header, FIELD_FORMAT << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    put_number(header, RECORDING_FORMAT);
    begin_frame(writer, buffer_size(header));
    compress(writer, header, ZSTD_e_end);
}

/* Each column ends a zstd block, so that it is coded by its own statistics. */
static void compress_batch(struct writer *writer, const struct batch *batch)
{
    size_t size = 0;
    for (enum part part = 0; part < PART_COUNT; part++) {
        batch_put_prefix(batch, part, empty_prefix(writer));
        size += buffer_size(&writer->prefix) + buffer_size(&batch->parts[part]);
    }
    put_length(empty_prefix(writer), FIELD_BATCH, size);
    begin_frame(writer, buffer_size(&writer->prefix) + size);
    compress(writer, &writer->prefix, ZSTD_e_continue);
    for (enum part part = 0; part < PART_COUNT; part++) {
        const struct buffer *data = &batch->parts[part];
        batch_put_prefix(batch, part, empty_prefix(writer));
        compress(writer, &writer->prefix, ZSTD_e_continue);
        compress(writer, data,
                 part == PART_COUNT - 1                 ? ZSTD_e_end
                 : buffer_size(data) >= OWN_BLOCK_BYTES ? ZSTD_e_flush
                                                        : ZSTD_e_continue);
    }
}

static void close_file(struct writer *writer, int fd)
{
    if (close(fd))
        note_error(writer, errno);
}

static void begin_successor(struct writer *writer)
{
    struct written *written = &writer->written;
    if (writer->successor >= 0) {
        if (rename(writer->successor_path, writer->path)) {
            note_error(writer, errno);
            return;
        }
        close_file(writer, writer->recording);
        writer->recording = writer->successor;
        written->recording = written->successor;
    }
    written->successor = written->restated = 0;
    writer->successor = open(writer->successor_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (writer->successor < 0)
        note_error(writer, errno);
    compress_header(writer);
    write_frame(writer, writer->successor, &written->successor);
}

static void carry_out(struct writer *writer, struct batch *batch, enum destination destination)
{
    struct written *written = &writer->written;
    if (destination == TO_NEW_SUCCESSOR && !written->error)
        begin_successor(writer);
    compress_batch(writer, batch);
    if (destination == TO_ALL)
        write_frame(writer, writer->recording, &written->recording);
    if (writer->successor >= 0)
        write_frame(writer, writer->successor, &written->successor);
    if (destination != TO_ALL)
        written->restated = written->successor;
    batch_clear(batch);
}

static void *work(void *argument)
{
    struct writer *writer = argument;
    pthread_mutex_lock(&writer->lock);
    while (writer->done < writer->submitted || !writer->closing) {
        if (writer->done == writer->submitted) {
            pthread_cond_wait(&writer->changed, &writer->lock);
            continue;
        }
        struct order *order = &writer->queue[writer->done % QUEUE_LENGTH];
        pthread_mutex_unlock(&writer->lock);
        carry_out(writer, &order->batch, order->destination);
        pthread_mutex_lock(&writer->lock);
        writer->done++;
        writer->published = writer->written;
        pthread_cond_broadcast(&writer->changed);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

/* A short run never needs the thread. Signals are left to the host. */
static void start_thread(struct writer *writer)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    writer->started = !pthread_create(&writer->thread, NULL, work, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct writer *writer_open(int fd, const char *path, int level)
{
    struct writer *writer = ms_alloc(1, sizeof *writer);
    *writer = (struct writer){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .path = path,
        .successor_path = ms_format("%s.next", path),
        .recording = fd,
        .successor = -1,
        .zstd = ZSTD_createCCtx(),
    };
    if (!writer->zstd)
        abort();
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
    compress_header(writer);
    write_frame(writer, fd, &writer->written.recording);
    writer->published = writer->written;
    return writer;
}

static void wait_until(struct writer *writer, uint64_t most_pending)
{
    while (writer->submitted - writer->done > most_pending)
        pthread_cond_wait(&writer->changed, &writer->lock);
}

void writer_submit(struct writer *writer, struct batch *batch, enum destination destination)
{
    if (!writer->started)
        start_thread(writer);
    if (!writer->started) {
        carry_out(writer, batch, destination);
        writer->published = writer->written;
        return;
    }
    pthread_mutex_lock(&writer->lock);
    wait_until(writer, QUEUE_LENGTH - 1);
    struct order *order = &writer->queue[writer->submitted++ % QUEUE_LENGTH];
    struct batch spare = order->batch;
    *order = (struct order){*batch, destination};
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    *batch = spare;
    batch_init(batch);
}

struct written writer_progress(struct writer *writer, bool wait)
{
    pthread_mutex_lock(&writer->lock);
    wait_until(writer, wait ? 0 : QUEUE_LENGTH);
    struct written written = writer->published;
    pthread_mutex_unlock(&writer->lock);
    return written;
}

int writer_close(struct writer *writer, struct batch *batch)
{
    if (writer->started) {
        pthread_mutex_lock(&writer->lock);
        writer->closing = true;
        pthread_cond_broadcast(&writer->changed);
        pthread_mutex_unlock(&writer->lock);
        pthread_join(writer->thread, NULL);
    }
    if (writer->successor >= 0) {
        close(writer->successor);
        unlink(writer->successor_path);
        writer->successor = -1;
    }
    carry_out(writer, batch, TO_ALL);
    close_file(writer, writer->recording);

    int error = writer->written.error;
    for (size_t i = 0; i < QUEUE_LENGTH; i++)
        batch_free(&writer->queue[i].batch);
    ZSTD_freeCCtx(writer->zstd);
    free(writer->prefix.start);
    free(writer->frame.start);
    free(writer->successor_path);
    free(writer);
    return error;
}
