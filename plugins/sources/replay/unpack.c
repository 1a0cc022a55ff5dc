/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack.h"

#include "../../common/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#define MAX_BATCH_BYTES (32 << 20)
#define MAX_UNPACKED_BYTES (256 << 20)
#define HEADER_BYTES 32
#define READ_BYTES (64 << 10)
#define CHUNK_BYTES (4 << 20)
#define MIN_EVENTS_TO_READ_AHEAD 16384

const char unpacker_truncated[] = "the recording is truncated";
static const char invalid_message[] = "the recording is damaged: it is not a valid message";
static const char too_large[] = "the recording is damaged: a batch is larger than the limit";

/* protobuf-c makes many small objects for a batch, and they are all freed together. */
struct chunk {
    struct chunk *older;
    size_t used;
    size_t size;
    uint64_t data[];
};

struct unpacker {
    int fd;
    uint64_t file_size;
    uint64_t bytes_read;
    uint64_t offset;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer in;
    bool in_frame;
    const char *fault;
    char *fault_text;
    uint8_t *message;
    size_t message_capacity;
    struct chunk *chunks;
    struct chunk *chunks_in_use;
    size_t unpacked_bytes;
    /* While it runs, that thread owns all but `offset`, `file_size` and `chunks_in_use`. */
    pthread_t reader;
    bool reading_ahead;
    const Memscope__Batch *next;
    uint64_t next_offset;
    uint8_t read_buffer[READ_BYTES];
};

static void *chunk_alloc(void *context, size_t size)
{
    struct unpacker *unpacker = context;
    size = (size + 7) & ~(size_t)7;
    if ((unpacker->unpacked_bytes += size) > MAX_UNPACKED_BYTES)
        return NULL;
    struct chunk *chunk = unpacker->chunks;
    if (!chunk || chunk->size - chunk->used < size) {
        size_t room = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        chunk = ms_alloc(1, sizeof *chunk + room);
        *chunk = (struct chunk){unpacker->chunks, 0, room};
        unpacker->chunks = chunk;
    }
    chunk->used += size;
    return (char *)chunk->data + chunk->used - size;
}

static void ignore_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

/* Returns the first chunk, emptied for another batch. */
static struct chunk *release_chunks(struct chunk *chunk)
{
    while (chunk && chunk->older) {
        struct chunk *older = chunk->older;
        free(chunk);
        chunk = older;
    }
    if (chunk)
        chunk->used = 0;
    return chunk;
}

static bool fail(struct unpacker *unpacker, const char *fault)
{
    if (!unpacker->fault)
        unpacker->fault = fault;
    return false;
}

static bool fail_for(struct unpacker *unpacker, const char *what, const char *cause)
{
    if (!unpacker->fault)
        unpacker->fault = unpacker->fault_text = ms_format("the recording %s: %s", what, cause);
    return false;
}

static bool refill(struct unpacker *unpacker)
{
    if (unpacker->in.pos < unpacker->in.size)
        return true;
    ssize_t count = read(unpacker->fd, unpacker->read_buffer, READ_BYTES);
    if (count < 0)
        return fail_for(unpacker, "cannot be read", strerror(errno));
    unpacker->in = (ZSTD_inBuffer){unpacker->read_buffer, (size_t)count, 0};
    unpacker->bytes_read += (uint64_t)count;
    return count != 0;
}

/* Returns whether anything went in or came out. */
static bool decompress(struct unpacker *unpacker, ZSTD_outBuffer *out)
{
    if (unpacker->fault || (!refill(unpacker) && !unpacker->in_frame))
        return false;
    size_t before = unpacker->in.pos + out->pos;
    size_t result = ZSTD_decompressStream(unpacker->zstd, out, &unpacker->in);
    if (ZSTD_isError(result))
        return fail_for(unpacker, "is damaged", ZSTD_getErrorName(result));
    unpacker->in_frame = result != 0;
    return unpacker->in.pos + out->pos != before;
}

static bool take(struct unpacker *unpacker, void *bytes, size_t count)
{
    ZSTD_outBuffer out = {bytes, count, 0};
    while (out.pos < count && decompress(unpacker, &out))
        ;
    return out.pos == count;
}

/* At the end of the file before its first byte, it returns false with no fault. */
static bool take_varint(struct unpacker *unpacker, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte;
        if (!take(unpacker, &byte, 1))
            return shift || unpacker->in_frame ? fail(unpacker, unpacker_truncated) : false;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return fail(unpacker, invalid_message);
}

/* A field of Recording. `value` is its number, or the length of what is now in `message`. */
static bool take_field(struct unpacker *unpacker, uint64_t *tag, uint64_t *value)
{
    if (!take_varint(unpacker, tag))
        return false;
    uint64_t type = *tag & 7;
    if (type == PROTOBUF_C_WIRE_TYPE_64BIT || type == PROTOBUF_C_WIRE_TYPE_32BIT)
        *value = type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
    else if (*tag < 8 ||
             (type != PROTOBUF_C_WIRE_TYPE_VARINT && type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED))
        return fail(unpacker, invalid_message);
    else if (!take_varint(unpacker, value))
        return fail(unpacker, unpacker_truncated);
    if (type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return true;
    if (*value > MAX_BATCH_BYTES)
        return fail(unpacker, too_large);
    unpacker->message = ms_grow(unpacker->message, &unpacker->message_capacity, *value + 1, 1);
    if (!take(unpacker, unpacker->message, *value))
        return fail(unpacker, unpacker_truncated);
    /* Runs on to the frame's checksum, if that comes next, so that no damaged batch is played. */
    ZSTD_outBuffer no_room = {unpacker->message, 0, 0};
    while (unpacker->in_frame && decompress(unpacker, &no_room))
        ;
    return !unpacker->fault;
}

#define BYTES_TAG(field) ((field) << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)

char *unpacker_check(struct unpacker *unpacker)
{
    uint64_t tag, value;
    bool named = take_field(unpacker, &tag, &value) && tag == BYTES_TAG(FIELD_MAGIC) &&
                 value == strlen(RECORDING_MAGIC) &&
                 !memcmp(unpacker->message, RECORDING_MAGIC, value);
    bool versioned = named && take_field(unpacker, &tag, &value) && tag == FIELD_FORMAT << 3;
    bool ends_in_header =
        !unpacker->bytes_read || (unpacker->fault == unpacker_truncated && unpacker->in_frame &&
                                  unpacker->bytes_read < HEADER_BYTES);
    if (!versioned && ends_in_header)
        return NULL;
    if (!versioned || !value)
        return ms_format("is compressed with zstd, but does not start as a recording does: it is "
                         "of another kind, or damaged in its first bytes");
    if (value > RECORDING_FORMAT)
        return ms_format("is a recording of format %" PRIu64
                         ", but this memscope reads up to format %d: use a newer release",
                         value, RECORDING_FORMAT);
    return NULL;
}

static void *read_batch(void *context)
{
    struct unpacker *unpacker = context;
    unpacker->chunks = release_chunks(unpacker->chunks);
    unpacker->unpacked_bytes = 0;
    unpacker->next_offset = unpacker->bytes_read - (unpacker->in.size - unpacker->in.pos);
    const Memscope__Batch *batch = NULL;
    for (uint64_t tag, length; !batch && take_field(unpacker, &tag, &length);) {
        ProtobufCAllocator allocator = {chunk_alloc, ignore_free, unpacker};
        if (tag == BYTES_TAG(FIELD_MAGIC))
            fail(unpacker, "a second recording starts here: give each as a file of its own");
        else if (tag == BYTES_TAG(FIELD_BATCH) &&
                 !(batch = memscope__batch__unpack(&allocator, length, unpacker->message)))
            fail(unpacker,
                 unpacker->unpacked_bytes > MAX_UNPACKED_BYTES ? too_large : invalid_message);
    }
    unpacker->next = batch;
    return NULL;
}

const Memscope__Batch *unpacker_next(struct unpacker *unpacker, const char **fault)
{
    if (unpacker->reading_ahead)
        pthread_join(unpacker->reader, NULL);
    else
        read_batch(unpacker);
    const Memscope__Batch *batch = unpacker->next;
    unpacker->offset = unpacker->next_offset;
    *fault = unpacker->fault;

    unpacker->reading_ahead = false;
    if (batch && batch->n_time >= MIN_EVENTS_TO_READ_AHEAD) {
        struct chunk *played = unpacker->chunks_in_use;
        unpacker->chunks_in_use = unpacker->chunks;
        unpacker->chunks = played;
        unpacker->reading_ahead = start_background_thread(&unpacker->reader, read_batch, unpacker);
    }
    return batch;
}

uint64_t unpacker_offset(const struct unpacker *unpacker)
{
    return unpacker->offset;
}

uint64_t unpacker_file_size(const struct unpacker *unpacker)
{
    return unpacker->file_size;
}

struct unpacker *unpacker_open(int fd)
{
    struct unpacker *unpacker = ms_alloc(1, sizeof *unpacker);
    struct stat status;
    unpacker->fd = fd;
    unpacker->file_size = fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    unpacker->zstd = ZSTD_createDCtx();
    if (!unpacker->zstd)
        abort();
    return unpacker;
}

void unpacker_close(struct unpacker *unpacker)
{
    if (unpacker->reading_ahead)
        pthread_join(unpacker->reader, NULL);
    ZSTD_freeDCtx(unpacker->zstd);
    free(release_chunks(unpacker->chunks));
    free(release_chunks(unpacker->chunks_in_use));
    free(unpacker->message);
    free(unpacker->fault_text);
    free(unpacker);
}
