/* SPDX-License-Identifier: Apache-2.0 */
/* The recording: every source event, in the format of proto/recording.proto, within a size cap. */
#include "recorder.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#define MAX_LASTING 256
#define LASTING_KINDS (MS_KIND(MS_NOTICE) | MS_KIND(MS_LOSS) | MS_KIND(MS_SYSTEM))

static __attribute__((noinline)) void on_full_batch(struct recorder *recorder, const ms_event *last)
{
    recorder_end_batch(recorder);
    recorder_keep_under_cap(recorder, last);
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct recorder *recorder = state;
    if (!(event->flags & MS_EVENT_DERIVED) && !encoder_put(recorder->encoder, event))
        on_full_batch(recorder, event);
}

/* An MS_SYSTEM event with a text gives a setting. */
static void keep_lasting(ms_instance *self, void *state, const ms_event *event)
{
    struct recorder *recorder = state;
    bool lasts = event->kind == MS_LOSS ? !recorder->has_loss
                                        : event->text && recorder->lasting.count < MAX_LASTING;
    if (lasts && !(event->flags & MS_EVENT_DERIVED)) {
        recorder->has_loss |= event->kind == MS_LOSS;
        ms_event *copy = MS_ARRAY_PUSH(recorder->lasting);
        *copy = (ms_event){event->kind,         event->flags,
                           event->device,       .process = event->process,
                           .size = event->size, .name = event->name};
        copy->text = event->text ? ms_intern(self, event->text)->text : NULL;
    }
    on_event(self, state, event);
}

static void forget_process(ms_instance *self, void *state, ms_process *process)
{
    (void)self;
    struct recorder *recorder = state;
    for (size_t at = 0; at < recorder->lasting.count; at++)
        if (recorder->lasting.items[at].process == process)
            recorder->lasting.items[at].process = NULL;
    if (process->folded && recorder->encoder)
        encoder_forget_forms(recorder->encoder);
}

/* This very event may start a new file, in which the process must not appear. */
static void on_process_end(ms_instance *self, void *state, const ms_event *event)
{
    forget_process(self, state, event->process);
    on_event(self, state, event);
}

/* Also with no events, as others may fill the disk while the job is idle. */
static void on_flush(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    struct recorder *recorder = state;
    recorder_end_batch(recorder);
    spool_wait(&recorder->writer.out,
               event->flags & MS_EVENT_AWAITED ? SPOOL_TIMEOUT_MS : SPOOL_STALL_MS);
    recorder_keep_under_cap(recorder, event);
}

/* The job may be killed next, and memscope with it. */
static void on_failed_request(ms_instance *self, void *state, const ms_event *event)
{
    struct recorder *recorder = state;
    recorder->failed_requests += !(event->flags & MS_EVENT_DERIVED);
    on_event(self, state, event);
    if (ms_is_live(self))
        on_flush(self, state, event);
}

static void open_recording(ms_instance *self, void *state)
{
    struct recorder *recorder = state;
    recorder->self = self;
    if (recorder->max_size && recorder->max_size < MIN_CAP) {
        ms_fail(self, "max_size must be 0, or at least %s", ms_bytes_text(MIN_CAP).text);
        return;
    }
    struct rlimit file_size;
    if (recorder->max_size && ms_is_live(self) && getrlimit(RLIMIT_FSIZE, &file_size) == 0)
        recorder->max_size = MIN(recorder->max_size, MAX(file_size.rlim_cur, MIN_CAP));
    if (!writer_open(&recorder->writer, self, (int)recorder->level))
        return;
    recorder->encoder = encoder_new();
    ms_table_bind(self, &recorder->encoder->definitions.processes.numbers, MS_PER_PROCESS,
                  sizeof(uint32_t));
    recorder_start(recorder);
    uint64_t special_kinds = LASTING_KINDS | MS_KIND(MS_PROCESS_END) | MS_KIND(MS_OOM);
    ms_subscribe(self, MS_ALL_KINDS & ~MS_HOST_KINDS & ~special_kinds, on_event);
    ms_subscribe(self, LASTING_KINDS, keep_lasting);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
    ms_subscribe(self, MS_KIND(MS_OOM), on_failed_request);
    ms_subscribe(self, MS_KIND(MS_FLUSH), on_flush);
}

/* The recording ends here, so that the summary and the page can say what it holds. */
static void finish_recording(ms_instance *self, void *state)
{
    struct recorder *recorder = state;
    ms_unsubscribe(self, MS_ALL_KINDS, NULL);
    put_flag(&recorder->encoder->batch.parts[PART_DEFINITIONS], BATCH_FIELD(last));
    recorder_end_batch(recorder);
    spool_wait(&recorder->writer.out, SPOOL_TIMEOUT_MS);
    recorder_report_cap(recorder);
}

static void close_recording(ms_instance *self, void *state)
{
    (void)self;
    struct recorder *recorder = state;
    writer_close(&recorder->writer);
    if (recorder->encoder)
        encoder_free(recorder->encoder);
    free(recorder->lasting.items);
}

static const ms_option options[] = {
    {"max_size", MS_OPTION_BYTES, offsetof(struct recorder, max_size), "4GiB",
     "the most disk space to use, by dropping the oldest events; 0 for no cap of any kind"},
    {"max_percent", MS_OPTION_INTEGER, offsetof(struct recorder, max_percent), "25",
     "the most to use of the disk's free space, as that changes", 1, 100},
    {"level", MS_OPTION_INTEGER, offsetof(struct recorder, level), "1",
     "zstd's level: higher is smaller and slower", 1, 19},
    {NULL},
};

MS_PLUGIN(.name = "protobuf", .help = "the lossless recording that replay and compare read",
          .role = MS_SINK, .flags = MS_PLUGIN_SEES_HIDDEN | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(struct recorder), .options = options, .open = open_recording,
          .finish = finish_recording, .close = close_recording, .forget = forget_process);
