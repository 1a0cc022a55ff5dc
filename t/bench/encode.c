/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Encodes the event columns of a real recording again, and prints the processor time in nanoseconds
 * for a million events.
 *
 *     encode memscope|protobuf-c TRACE.pb
 *
 * Both get the same numbers one at a time, as the sink does. For protobuf-c they go into arrays,
 * which it then packs. The two messages must be equal byte for byte.
 */
#include "sinks/protobuf/batch.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 20

/* The columns of allocations and frees, each with the function that the sink uses for it. */
#define EACH_COLUMN(X)                                                                             \
    X(event_form, PART_EVENT_FORM, put_short_varint, )                                             \
    X(time, PART_TIME, put_short_varint, )                                                         \
    X(address, PART_ADDRESS, put_varint, zigzag)                                                   \
    X(reuse, PART_REUSE, put_short_varint, )                                                       \
    X(age, PART_AGE, put_short_varint, )                                                           \
    X(size, PART_SIZE, put_varint, )                                                               \
    X(stack, PART_STACK, put_varint, )

/* Keeps the compiler from handling a whole column at once, which the sink cannot. */
#define ONE_AT_A_TIME() __asm__ volatile("" : : : "memory")

static uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static void with_memscope(const Memscope__Batch *given, struct bytes *message)
{
    static struct batch batch;
    batch_init(&batch);
#define PUT(column, part, put, convert)                                                            \
    for (size_t i = 0; i < given->n_##column; i++) {                                               \
        put(&batch.parts[part], convert(given->column[i]));                                        \
        ONE_AT_A_TIME();                                                                           \
    }
    EACH_COLUMN(PUT)
    bytes_reserve(message, batch_message_size(&batch));
    for (enum part part = 0; part < PART_COUNT; part++)
        batch_move_part(&batch, part, message);
}

static void with_library(const Memscope__Batch *given, struct bytes *message)
{
    static Memscope__Batch batch = MEMSCOPE__BATCH__INIT;
#define STORE(column, part, put, convert)                                                          \
    static __typeof__(*batch.column) column##_values[MAX_BATCH_EVENTS];                            \
    batch.column = column##_values;                                                                \
    batch.n_##column = 0;                                                                          \
    for (size_t i = 0; i < given->n_##column; i++) {                                               \
        batch.column[batch.n_##column++] = given->column[i];                                       \
        ONE_AT_A_TIME();                                                                           \
    }
    EACH_COLUMN(STORE)
    /* Room for the worst case spares the library its pass to find the size. */
    bytes_reserve(message, (size_t)FIXED_PARTS * MAX_BATCH_EVENTS * MAX_VARINT);
    message->at += memscope__batch__pack(&batch, message->at);
}

static Memscope__Recording *read_recording(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        err(1, "%s", path);
    struct bytes data = {0};
    while (!feof(file) && !ferror(file)) {
        bytes_reserve(&data, BUFSIZ);
        data.at += fread(data.at, 1, BUFSIZ, file);
    }
    fclose(file);
    Memscope__Recording *recording =
        memscope__recording__unpack(NULL, bytes_size(&data), data.start);
    if (!recording)
        errx(1, "%s is not a decompressed recording", path);
    free(data.start);
    return recording;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: encode memscope|protobuf-c TRACE.pb");
    const Memscope__Recording *recording = read_recording(argv[2]);
    struct bytes ours = {0}, theirs = {0};
    double events = 0;
    clock_t spent = 0;
    for (size_t at = 0; at < recording->n_batches; at++) {
        const Memscope__Batch *batch = recording->batches[at];
        ours.at = ours.start, theirs.at = theirs.start;
        with_memscope(batch, &ours);
        with_library(batch, &theirs);
        if (bytes_size(&ours) != bytes_size(&theirs) ||
            memcmp(ours.start, theirs.start, bytes_size(&theirs)) != 0)
            errx(1, "the two encoders disagree");
        clock_t start = clock();
        for (int round = 0; round < ROUNDS; round++) {
            ours.at = ours.start;
            (strcmp(argv[1], "memscope") == 0 ? with_memscope : with_library)(batch, &ours);
        }
        spent += clock() - start;
        events += (double)batch->n_time * ROUNDS;
    }
    printf("spent_ns=%.0f\n", (double)spent * 1e9 / CLOCKS_PER_SEC / events * 1e6);
    return 0;
}
