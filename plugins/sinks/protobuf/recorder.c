/* SPDX-License-Identifier: Apache-2.0 */
#include "recorder.h"

#include <memscope/shards.h>

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* What is on its way to the disk is not counted, so it is kept this much smaller than the cap. */
#define BATCHES_IN_CAP 128
#define BACKLOGS_IN_CAP 32
/* The live blocks may take this share of the cap. So much is also written before a successor. */
#define LIVE_SHARE(cap) ((cap) / 3)
/* When the two files together reach this, the successor replaces the recording. */
#define HIGH_WATER(cap) ((cap) - (cap) / 8)

/* The collectors of a run share both limits equally. */
static uint64_t own_part(const struct recorder *recorder, uint64_t cap)
{
    return MAX(cap / ms_collector_count(recorder->self), MIN_CAP);
}

static uint64_t size_cap(const struct recorder *recorder)
{
    return recorder->max_size ? own_part(recorder, recorder->max_size) : UINT64_MAX;
}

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

static void put_cap_message(struct recorder *recorder, ms_kind kind, const char *text)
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
    put_cap_message(
        recorder, MS_NOTICE,
        "the recording reached its size cap and dropped its oldest events: live blocks are "
        "exact, but counts and peaks cover the newest only");
    /* Without this, a replay would say that no request failed. */
    if (recorder->failed_requests)
        put_cap_message(recorder, MS_LOSS,
                        "failed requests were among the events that the cap dropped");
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
    if (recorder->restated_bytes > LIVE_SHARE(size_cap(recorder)) && !recorder->overflow_reported) {
        recorder->overflow_reported = true;
        ms_notice(recorder->self, NULL, "size_cap_passed",
                  "the live blocks and their stacks alone take %s, so the recording cannot stay "
                  "under max_size (%s)",
                  ms_bytes_text(recorder->restated_bytes).text,
                  ms_bytes_text(size_cap(recorder)).text);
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
    if (!use.full && use.recording <= LIVE_SHARE(cap))
        return;
    recorder->destination = TO_EMPTY_RECORDING;
    definitions_forget(&recorder->encoder->definitions);
    put_cap_message(recorder, MS_LOSS, "the disk had no room for the recording");
    submit(recorder);
    recorder->resuming_cap = MAX(2 * cap, 4 * use.recording);
}

/* The two files share the cap, and each batch goes into both. */
static bool needs_successor(const struct recorder *recorder, struct disk_use use, uint64_t cap)
{
    /* Restating more often than this would leave no time for anything else. */
    uint64_t min_file_bytes = recorder->restated_bytes * 5 / 4;
    if (!use.successor)
        return use.recording >= LIVE_SHARE(cap) && use.recording >= min_file_bytes;
    return use.successor >= min_file_bytes && use.recording + use.successor >= HIGH_WATER(cap);
}

static uint64_t disk_cap(const struct recorder *recorder, struct disk_use use)
{
    uint64_t share = use.available / 100 * (uint64_t)recorder->max_percent;
    return recorder->max_size ? own_part(recorder, share) : UINT64_MAX;
}

static uint64_t apply_cap(struct recorder *recorder, struct disk_use use)
{
    uint64_t cap = MIN(disk_cap(recorder, use), size_cap(recorder));
    encoder_limit(recorder->encoder, cap / BATCHES_IN_CAP);
    if (ms_is_live(recorder->self))
        recorder->writer.out.backlog_bytes = MIN(cap / BACKLOGS_IN_CAP, SPOOL_BACKLOG_BYTES);
    return cap;
}

/* Live blocks may take the recording past max_size, but never past its share of the disk. */
void recorder_keep_under_cap(struct recorder *recorder, const ms_event *last)
{
    struct disk_use use = writer_disk_use(&recorder->writer);
    uint64_t share = disk_cap(recorder, use), cap = apply_cap(recorder, use);
    if (!recorder->max_size && use.full)
        ms_fail(recorder->self, "cannot write %s: the disk is full", recorder->writer.out.path);
    if (!recorder->max_size || recorder->writer.out.failed)
        return;
    bool too_large = use.full || use.recording + use.successor > share;
    bool successor_fits =
        !use.full && use.successor && use.successor + recorder->restated_bytes <= HIGH_WATER(share);
    if (recorder->resuming_cap ? share >= recorder->resuming_cap : too_large && !successor_fits)
        start_over(recorder, share, last);
    else if (!recorder->resuming_cap && (too_large || needs_successor(recorder, use, cap)))
        begin_successor(recorder, use, cap, last);
}

void recorder_end_batch(struct recorder *recorder)
{
    recorder->now.events += recorder->encoder->event_count;
    recorder->now.time = MAX(recorder->now.time, recorder->encoder->time);
    submit(recorder);
}

void recorder_start(struct recorder *recorder)
{
    recorder->destination = TO_EMPTY_RECORDING;
    submit(recorder);
    spool_wait(&recorder->writer.out, SPOOL_TIMEOUT_MS);
    apply_cap(recorder, writer_disk_use(&recorder->writer));
}

static void report_dropped(struct recorder *recorder)
{
    char *reason = recorder->dropping_cap >= size_cap(recorder)
                       ? ms_format("its size cap")
                       : ms_format("%" PRId64 "%% of the free disk space", recorder->max_percent);
    struct position start = recorder->recording_start, end = recorder->now;
    ms_notice(
        recorder->self, NULL, "size_cap",
        "the recording was limited to %s (%s), so it keeps the live blocks and the last %.1f s, "
        "with %.0f%% of the events; this report covers the whole run",
        ms_bytes_text(MIN(recorder->dropping_cap, size_cap(recorder))).text, reason,
        (double)(end.time - start.time) / 1e9,
        100.0 * (double)(end.events - start.events) / (double)end.events);
    free(reason);
}

void recorder_report_cap(struct recorder *recorder)
{
    if (recorder->resuming_cap || writer_disk_use(&recorder->writer).full)
        ms_notice(recorder->self, NULL, "size_cap",
                  "the disk had too little room, so the recording %s; this report covers the "
                  "whole run",
                  recorder->resuming_cap ? "is empty" : "lacks its end");
    else if (recorder->dropping_cap)
        report_dropped(recorder);
}
