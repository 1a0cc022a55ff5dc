/* SPDX-License-Identifier: Apache-2.0 */
/* Passes batches to the writer, and drops the oldest events to keep the recording under its cap. */
#ifndef PROTOBUF_RECORDER_H
#define PROTOBUF_RECORDER_H

#include "encoder.h"
#include "writer.h"

#define MIN_CAP (UINT64_C(64) << 10)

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

/* Writes the header and measures the disk. The encoder and the writer must be open. */
void recorder_start(struct recorder *recorder);
void recorder_end_batch(struct recorder *recorder);
/* Call it between batches. `last` is the event being handled. */
void recorder_keep_under_cap(struct recorder *recorder, const ms_event *last);
/* Tells the user what the cap or a full disk has cost. Call it once the last batch is written. */
void recorder_report_cap(struct recorder *recorder);

#endif
