/* SPDX-License-Identifier: Apache-2.0 */
/* The recording: every source event, in the format of proto/recording.proto, within a size cap. */
#include "encoder.h"
#include "writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#define MAX_LASTING 256
#define LASTING_KINDS (MS_KIND(MS_NOTICE) | MS_KIND(MS_LOSS) | MS_KIND(MS_SYSTEM))
#define MIN_CAP (UINT64_C(64) << 10)
/* What is on its way to the disk is not counted, so it is kept this much smaller than the cap. */
#define BATCHES_IN_CAP 128
#define BACKLOGS_IN_CAP 32
/* The live blocks may take this share of the cap. So much is also written before a successor. */
#define THIRD(cap) ((cap) / 3)
#define NEARLY(cap) ((cap) - (cap) / 8)

/* How far the run had come. */
struct position {
    uint64_t events;
    uint64_t time;
};

struct recorder {
    uint64_t max_size;
    int64_t max_percent;
    int64_t level;

    ms_instance *self;
    struct encoder *encoder;
    struct writer writer;
    enum destination destination;
    MS_ARRAY(ms_event) lasting; /* events that still apply, and of which the host keeps no copy */
    bool has_loss;
    uint64_t failed_requests;

    struct position now; /* as of the last batch */
    struct position recording_start;
    struct position successor_start;
    uint64_t restated_bytes; /* of the latest restatement */
    uint64_t dropping_cap;   /* the cap when events were last dropped */
    uint64_t resuming_cap;   /* while the disk has no room: the cap at which to go on. Else 0. */
    bool overflow_reported;
};

static void submit(struct recorder *recorder)
{
    if (recorder->resuming_cap)
        batch_clear(&recorder->encoder->batch);
    writer_submit(&recorder->writer, &recorder->encoder->batch, recorder->destination);
    encoder_begin_batch(recorder->encoder);
    bool to_successor =
        recorder->destination == TO_NEW_SUCCESSOR || recorder->destination == TO_SUCCESSOR;
    recorder->destination = to_successor ? TO_SUCCESSOR : TO_ALL;
}

static void put_restated(void *context, const ms_event *event)
{
    struct recorder *recorder = context;
    if (!encoder_put(recorder->encoder, event))
        submit(recorder);
}

static void put_remark(struct recorder *recorder, ms_kind kind, const char *text)
{
    put_restated(recorder, &(ms_event){.kind = kind,
                                       .time = recorder->now.time,
                                       .name = ms_intern(recorder->self, "size_cap"),
                                       .text = text});
}

/* Starts a file with the state of the run after `last`. Returns once it is written. */
static struct disk_use start_file(struct recorder *recorder, enum destination destination,
                                  const ms_event *last)
{
    recorder->destination = destination;
    recorder->now.time = last->time;
    definitions_forget(&recorder->encoder->definitions);
    ms_restate(recorder->self, last, put_restated, recorder);
    for (size_t at = 0; at < recorder->lasting.count; at++) {
        ms_event event = recorder->lasting.items[at];
        event.time = last->time;
        if (event.process || event.kind != MS_SYSTEM)
            put_restated(recorder, &event);
    }
    put_remark(recorder, MS_NOTICE,
               "the recording reached its size cap and dropped its oldest events: live blocks are "
               "exact, but counts and peaks cover the newest only");
    /* Without this, a replay would say that no request failed. */
    if (recorder->failed_requests)
        put_remark(recorder, MS_LOSS, "failed requests were among the events that the cap dropped");
    submit(recorder);
    recorder->destination = TO_ALL;
    encoder_restart(recorder->encoder);
    spool_wait(&recorder->writer.out, SPOOL_TIMEOUT_MS);
    return writer_disk_use(&recorder->writer);
}

static void begin_successor(struct recorder *recorder, struct disk_use use, uint64_t cap,
                            const ms_event *last)
{
    if (use.successor) {
        recorder->recording_start = recorder->successor_start;
        recorder->dropping_cap = cap;
    }
    recorder->successor_start = recorder->now;
    recorder->restated_bytes = start_file(recorder, TO_NEW_SUCCESSOR, last).successor;
    if (recorder->restated_bytes > THIRD(recorder->max_size) && !recorder->overflow_reported) {
        recorder->overflow_reported = true;
        ms_notice(recorder->self, NULL, "size_cap_passed",
                  "the live blocks and their stacks alone take %s, so the recording cannot stay "
                  "under max_size (%s)",
                  ms_bytes_text(recorder->restated_bytes).text,
                  ms_bytes_text(recorder->max_size).text);
    }
}

/* Gives all of the space back at once, and keeps the live blocks if there is room for them. */
static void start_over(struct recorder *recorder, uint64_t cap, const ms_event *last)
{
    recorder->recording_start = recorder->now;
    recorder->dropping_cap = cap;
    recorder->resuming_cap = 0;
    struct disk_use use = start_file(recorder, TO_EMPTY_RECORDING, last);
    recorder->restated_bytes = use.recording;
    if (!use.full && use.recording <= THIRD(cap))
        return;
    recorder->destination = TO_EMPTY_RECORDING;
    definitions_forget(&recorder->encoder->definitions);
    put_remark(recorder, MS_LOSS, "the disk had no room for the recording");
    submit(recorder);
    recorder->resuming_cap = MAX(2 * cap, 4 * use.recording);
}

/* The two files share the cap, and each batch goes into both. */
static bool needs_successor(const struct recorder *recorder, struct disk_use use, uint64_t cap)
{
    if (!use.successor)
        return use.recording >= THIRD(cap) && use.recording >= recorder->restated_bytes * 5 / 4;
    /* Restating more often than this would leave no time for anything else. */
    return use.successor >= recorder->restated_bytes * 5 / 4 &&
           use.recording + use.successor >= NEARLY(cap);
}

static uint64_t disk_cap(const struct recorder *recorder, struct disk_use use)
{
    uint64_t share = use.available / 100 * (uint64_t)recorder->max_percent;
    return recorder->max_size ? MAX(share, MIN_CAP) : UINT64_MAX;
}

static uint64_t apply_cap(struct recorder *recorder, struct disk_use use)
{
    uint64_t cap = MIN(disk_cap(recorder, use), recorder->max_size ?: UINT64_MAX);
    encoder_limit(recorder->encoder, cap / BATCHES_IN_CAP);
    if (ms_is_live(recorder->self))
        recorder->writer.out.backlog_bytes = MIN(cap / BACKLOGS_IN_CAP, SPOOL_BACKLOG_BYTES);
    return cap;
}

/* Live blocks may take the recording past max_size, but never past its share of the disk. */
static void keep_under_cap(struct recorder *recorder, const ms_event *last)
{
    struct disk_use use = writer_disk_use(&recorder->writer);
    uint64_t share = disk_cap(recorder, use), cap = apply_cap(recorder, use);
    if (!recorder->max_size && use.full)
        ms_fail(recorder->self, "cannot write %s: the disk is full", recorder->writer.out.path);
    if (!recorder->max_size || recorder->writer.out.failed)
        return;
    bool too_large = use.full || use.recording + use.successor > share;
    bool successor_fits =
        !use.full && use.successor && use.successor + recorder->restated_bytes <= NEARLY(share);
    if (recorder->resuming_cap ? share >= recorder->resuming_cap : too_large && !successor_fits)
        start_over(recorder, share, last);
    else if (!recorder->resuming_cap && (too_large || needs_successor(recorder, use, cap)))
        begin_successor(recorder, use, cap, last);
}

static void end_batch(struct recorder *recorder)
{
    recorder->now.events += recorder->encoder->event_count;
    recorder->now.time = MAX(recorder->now.time, recorder->encoder->time);
    submit(recorder);
}

static __attribute__((noinline)) void on_full_batch(struct recorder *recorder, const ms_event *last)
{
    end_batch(recorder);
    keep_under_cap(recorder, last);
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
    end_batch(recorder);
    spool_wait(&recorder->writer.out,
               event->flags & MS_EVENT_AWAITED ? SPOOL_TIMEOUT_MS : SPOOL_STALL_MS);
    keep_under_cap(recorder, event);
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
    recorder->destination = TO_EMPTY_RECORDING;
    submit(recorder);
    spool_wait(&recorder->writer.out, SPOOL_TIMEOUT_MS);
    apply_cap(recorder, writer_disk_use(&recorder->writer));
    uint64_t special_kinds = LASTING_KINDS | MS_KIND(MS_PROCESS_END) | MS_KIND(MS_OOM);
    ms_subscribe(self, MS_ALL_KINDS & ~MS_HOST_KINDS & ~special_kinds, on_event);
    ms_subscribe(self, LASTING_KINDS, keep_lasting);
    ms_subscribe(self, MS_KIND(MS_PROCESS_END), on_process_end);
    ms_subscribe(self, MS_KIND(MS_OOM), on_failed_request);
    ms_subscribe(self, MS_KIND(MS_FLUSH), on_flush);
}

static void report_dropped(struct recorder *recorder)
{
    char *reason = recorder->dropping_cap >= recorder->max_size
                       ? ms_format("its size cap")
                       : ms_format("%" PRId64 "%% of the free disk space", recorder->max_percent);
    struct position start = recorder->recording_start, end = recorder->now;
    ms_notice(
        recorder->self, NULL, "size_cap",
        "the recording was limited to %s (%s), so it keeps the live blocks and the last %.1f s, "
        "with %.0f%% of the events; this report covers the whole run",
        ms_bytes_text(MIN(recorder->dropping_cap, recorder->max_size)).text, reason,
        (double)(end.time - start.time) / 1e9,
        100.0 * (double)(end.events - start.events) / (double)end.events);
    free(reason);
}

/* The recording ends here, so that the summary and the page can say what it holds. */
static void finish_recording(ms_instance *self, void *state)
{
    struct recorder *recorder = state;
    ms_unsubscribe(self, MS_ALL_KINDS, NULL);
    put_flag(&recorder->encoder->batch.parts[PART_DEFINITIONS], BATCH_FIELD(last));
    end_batch(recorder);
    spool_wait(&recorder->writer.out, SPOOL_TIMEOUT_MS);
    if (recorder->resuming_cap || writer_disk_use(&recorder->writer).full)
        ms_notice(self, NULL, "size_cap",
                  "the disk had too little room, so the recording %s; this report covers the "
                  "whole run",
                  recorder->resuming_cap ? "is empty" : "lacks its end");
    else if (recorder->dropping_cap)
        report_dropped(recorder);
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
