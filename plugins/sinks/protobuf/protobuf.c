/* SPDX-License-Identifier: Apache-2.0 */
/* The recording: every source event, in the format of proto/recording.proto. */
#include "encoder.h"
#include "restate.h"
#include "writer.h"

#include <stdlib.h>

#define MIN_CAP (UINT64_C(64) << 10)
/* Batches are kept this much smaller than the cap, since a few are on their way at any time. */
#define BATCHES_IN_CAP 128

struct recorder {
    uint64_t max_size;
    int64_t level;

    ms_instance *self;
    char *path;
    struct encoder *encoder;
    struct writer *writer;
    enum destination destination;
    struct history history;
    bool overflow_told;
};

static void submit(struct recorder *recorder)
{
    writer_submit(recorder->writer, &recorder->encoder->batch, recorder->destination);
    encoder_begin_batch(recorder->encoder);
    if (recorder->destination == TO_NEW_SUCCESSOR)
        recorder->destination = TO_SUCCESSOR;
}

static void put_restated(void *context, const ms_event *event)
{
    struct recorder *recorder = context;
    if (!encoder_put(recorder->encoder, event))
        submit(recorder);
}

static struct written begin_successor(struct recorder *recorder, const ms_event *last)
{
    recorder->destination = TO_NEW_SUCCESSOR;
    definitions_forget(&recorder->encoder->definitions);
    restate(recorder->self, &recorder->history, last, put_restated, recorder);
    submit(recorder);
    recorder->destination = TO_ALL;
    encoder_restart(recorder->encoder);
    return writer_progress(recorder->writer, true);
}

/* The two files share the cap, and each batch goes into both. */
static bool needs_successor(uint64_t cap, struct written written)
{
    if (!written.successor)
        return written.recording >= cap / 3;
    /* Restating more often than this would leave the time for nothing else. */
    bool repaid = written.successor - written.restated >= written.restated / 4;
    return repaid && written.recording + written.successor >= cap - cap / 8;
}

static void keep_under_cap(struct recorder *recorder, struct written written, const ms_event *last)
{
    if (!needs_successor(recorder->max_size, written))
        return;
    written = begin_successor(recorder, last);
    if (written.restated > recorder->max_size / 3 && !recorder->overflow_told) {
        recorder->overflow_told = true;
        ms_notice(recorder->self, NULL, "size_cap_passed",
                  "the live blocks and their stacks alone take %s, so the recording cannot stay "
                  "under max_size (%s)",
                  ms_bytes_text(written.restated).text, ms_bytes_text(recorder->max_size).text);
    }
}

static void check(struct recorder *recorder, int error)
{
    if (error)
        ms_fail(recorder->self, "cannot write %s: %s", recorder->path, strerror(error));
}

static __attribute__((noinline)) void end_batch(struct recorder *recorder, const ms_event *last)
{
    submit(recorder);
    struct written written = writer_progress(recorder->writer, false);
    check(recorder, written.error);
    if (recorder->max_size && !written.error)
        keep_under_cap(recorder, written, last);
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct recorder *recorder = state;
    if (!(event->flags & MS_EVENT_DERIVED) && !encoder_put(recorder->encoder, event))
        end_batch(recorder, event);
}

static void on_event_under_cap(ms_instance *self, void *state, const ms_event *event)
{
    if (event->kind > MS_FREE && !(event->flags & MS_EVENT_DERIVED))
        history_note(&((struct recorder *)state)->history, event);
    on_event(self, state, event);
}

static void on_flush(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct recorder *recorder = state;
    if (encoder_has_events(recorder->encoder))
        end_batch(recorder, event);
    if (event->flags & MS_EVENT_AWAITED)
        writer_progress(recorder->writer, true);
}

static void open_recording(ms_instance *self, void *state)
{
    struct recorder *recorder = state;
    recorder->self = self;
    uint64_t cap = recorder->max_size;
    if (cap && cap < MIN_CAP) {
        ms_fail(self, "max_size must be 0, or at least %s", ms_bytes_text(MIN_CAP).text);
        return;
    }
    int fd = ms_output_create(self, "trace.pb.zst", &recorder->path);
    if (fd < 0)
        return;
    recorder->encoder = encoder_new(cap ? cap / BATCHES_IN_CAP : UINT64_MAX);
    recorder->writer = writer_open(fd, recorder->path, (int)recorder->level);
    ms_subscribe(self, MS_ALL_KINDS & ~MS_HOST_KINDS, cap ? on_event_under_cap : on_event);
    ms_subscribe(self, MS_KIND(MS_FLUSH), on_flush);
    check(recorder, writer_progress(recorder->writer, false).error);
}

static void close_recording(ms_instance *self, void *state)
{
    (void)self;
    struct recorder *recorder = state;
    if (recorder->writer) {
        struct batch *batch = &recorder->encoder->batch;
        put_flag(&batch->parts[PART_DEFINITIONS], BATCH_FIELD(last));
        check(recorder, writer_close(recorder->writer, batch));
        encoder_free(recorder->encoder);
    }
    history_free(&recorder->history);
    free(recorder->path);
}

static const ms_option options[] = {
    {"max_size", MS_OPTION_BYTES, offsetof(struct recorder, max_size), "0",
     "the most disk space to use, by dropping the oldest events but no live block; 0 for no cap"},
    {"level", MS_OPTION_INTEGER, offsetof(struct recorder, level), "1",
     "zstd's level: higher is smaller and slower", 1, 19},
    {NULL},
};

MS_PLUGIN(.name = "protobuf", .help = "the lossless recording that replay and compare read",
          .role = MS_SINK, .flags = MS_PLUGIN_SEES_HIDDEN, .state_size = sizeof(struct recorder),
          .options = options, .open = open_recording, .close = close_recording);
