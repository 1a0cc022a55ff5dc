/* SPDX-License-Identifier: Apache-2.0 */
#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* For a shorter part, an entropy table of its own takes more bytes than it saves. */
#define OWN_BLOCK_BYTES 256

/* A record of the spool: this, and then the parts of a Batch message. */
struct record {
    enum destination destination;
    uint32_t size;
    uint32_t part_sizes[PART_COUNT];
};

static bool can_write(const struct writer *writer)
{
    return !writer->error && !writer->use.full;
}

static void note_error(struct writer *writer, int error)
{
    if (error == EDQUOT)
        writer->quota = writer->use.recording + writer->use.successor + 1;
    if (error == ENOSPC || error == EDQUOT)
        writer->use.full = true;
    else if (!writer->error)
        writer->error = error;
}

static void check(struct writer *writer, int result)
{
    if (result < 0)
        note_error(writer, errno);
}

static void write_frame(struct writer *writer, int file, uint64_t *total)
{
    size_t size = bytes_size(&writer->frame);
    if (can_write(writer))
        note_error(writer, spool_write(&writer->out, file, writer->frame.start, size));
    *total += can_write(writer) ? size : 0;
}

static void begin_frame(struct writer *writer, size_t size)
{
    writer->frame.at = writer->frame.start;
    ZSTD_CCtx_setPledgedSrcSize(writer->zstd, size);
}

static void compress(struct writer *writer, const void *data, size_t size, ZSTD_EndDirective end)
{
    ZSTD_inBuffer in = {data, size, 0};
    for (size_t left = 1; !writer->error && (in.pos < in.size || (end && left));) {
        bytes_reserve(&writer->frame, ZSTD_CStreamOutSize());
        ZSTD_outBuffer out = {writer->frame.at, ZSTD_CStreamOutSize(), 0};
        left = ZSTD_compressStream2(writer->zstd, &out, &in, end);
        writer->frame.at += out.pos;
        if (ZSTD_isError(left))
            note_error(writer, ENOMEM);
    }
}

static void write_header(struct writer *writer, int file, uint64_t *total)
{
    flock(file, LOCK_EX | LOCK_NB); /* tells a reader that the file is not cut, but still grows */
    struct bytes header = {0};
    put_string(&header, FIELD_MAGIC, RECORDING_MAGIC, strlen(RECORDING_MAGIC));
    put_number(&header, FIELD_FORMAT << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    put_number(&header, RECORDING_FORMAT);
    begin_frame(writer, bytes_size(&header));
    compress(writer, header.start, bytes_size(&header), ZSTD_e_end);
    write_frame(writer, file, total);
    free(header.start);
}

/* Each column ends a zstd block, so that it is coded by its own statistics. */
static void compress_batch(struct writer *writer, const struct record *record, const char *parts)
{
    begin_frame(writer, record->size);
    for (enum part part = 0; part < PART_COUNT; parts += record->part_sizes[part++])
        compress(writer, parts, record->part_sizes[part],
                 part == PART_COUNT - 1                        ? ZSTD_e_end
                 : record->part_sizes[part] >= OWN_BLOCK_BYTES ? ZSTD_e_flush
                                                               : ZSTD_e_continue);
}

static void remove_successor(struct writer *writer)
{
    if (writer->successor >= 0) {
        close(writer->successor);
        unlink(writer->successor_path);
    }
    writer->successor = -1;
    writer->use.successor = 0;
}

static void begin_successor(struct writer *writer)
{
    if (writer->successor >= 0) {
        check(writer, rename(writer->successor_path, writer->out.path));
        if (!can_write(writer))
            return;
        check(writer, dup3(writer->successor, writer->out.file, O_CLOEXEC));
        writer->use.recording = writer->use.successor;
        remove_successor(writer);
    }
    writer->successor = open(writer->successor_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    check(writer, writer->successor);
    write_header(writer, writer->successor, &writer->use.successor);
}

static void empty_recording(struct writer *writer)
{
    remove_successor(writer);
    writer->use = (struct disk_use){0};
    /* A new file is left alone: ext4 writes out a file at its close if it was ever truncated. */
    if (lseek(writer->out.file, 0, SEEK_CUR) > 0)
        check(writer, ftruncate(writer->out.file, 0));
    lseek(writer->out.file, 0, SEEK_SET);
    write_header(writer, writer->out.file, &writer->use.recording);
}

static void store_batch(struct writer *writer, const struct record *record, const char *parts)
{
    if (record->destination == TO_EMPTY_RECORDING)
        empty_recording(writer);
    if (record->destination == TO_NEW_SUCCESSOR && can_write(writer))
        begin_successor(writer);
    if (!record->size || !can_write(writer))
        return;
    compress_batch(writer, record, parts);
    if (record->destination == TO_ALL || record->destination == TO_EMPTY_RECORDING)
        write_frame(writer, writer->out.file, &writer->use.recording);
    if (writer->successor >= 0)
        write_frame(writer, writer->successor, &writer->use.successor);
}

static uint64_t available_bytes(const struct writer *writer)
{
    struct statvfs disk;
    /* Some FUSE file systems give no size. */
    uint64_t bytes =
        fstatvfs(writer->out.file, &disk) == 0 && disk.f_blocks
            ? disk.f_bavail * disk.f_frsize + writer->use.recording + writer->use.successor
            : UINT64_MAX;
    return writer->quota && writer->quota < bytes ? writer->quota : bytes;
}

static const char *store_batches(void *context, const char *records, size_t length)
{
    struct writer *writer = context;
    struct record record;
    for (size_t at = 0; at < length; at += sizeof record + record.size) {
        memcpy(&record, records + at, sizeof record);
        store_batch(writer, &record, records + at + sizeof record);
    }
    if (!records)
        remove_successor(writer);
    writer->use.available = available_bytes(writer);
    pthread_mutex_lock(&writer->out.lock);
    writer->published = writer->use;
    pthread_mutex_unlock(&writer->out.lock);
    return writer->error ? strerror(writer->error) : NULL;
}

bool writer_open(struct writer *writer, ms_instance *self, int level)
{
    if (!spool_open(&writer->out, self, "trace.pb.zst"))
        return false;
    spool_set_store(&writer->out, store_batches, writer, 0);
    writer->successor_path = ms_format("%s.next", writer->out.path);
    writer->successor = -1;
    writer->zstd = ZSTD_createCCtx();
    if (!writer->zstd)
        abort();
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
    return true;
}

void writer_submit(struct writer *writer, struct batch *batch, enum destination destination)
{
    struct record record = {destination};
    buffer *text = &writer->out.text;
    size_t size = batch_message_size(batch);
    char *start = buffer_room(text, spool_begin(&writer->out), sizeof record + size);
    /* The room is there, so `message` is never moved. */
    struct bytes message = {.start = (uint8_t *)start + sizeof record, .capacity = SIZE_MAX};
    message.at = message.start;
    if (size)
        put_length(&message, FIELD_BATCH, size);
    for (enum part part = 0; part < PART_COUNT; part++) {
        batch_move_part(batch, part, &message);
        record.part_sizes[part] = (uint32_t)bytes_size(&message) - record.size;
        record.size += record.part_sizes[part];
    }
    memcpy(start, &record, sizeof record);
    spool_end(&writer->out, (char *)message.at);
}

struct disk_use writer_disk_use(struct writer *writer)
{
    pthread_mutex_lock(&writer->out.lock);
    struct disk_use use = writer->published;
    pthread_mutex_unlock(&writer->out.lock);
    return use;
}

void writer_close(struct writer *writer)
{
    spool_close(&writer->out);
    ZSTD_freeCCtx(writer->zstd);
    free(writer->frame.start);
    free(writer->successor_path);
}
