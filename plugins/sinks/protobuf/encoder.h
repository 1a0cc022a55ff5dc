/* SPDX-License-Identifier: Apache-2.0 */
/* Turns events into the columns of a batch. */
#ifndef PROTOBUF_ENCODER_H
#define PROTOBUF_ENCODER_H

#include "define.h"

#define FORM_BITS 13
#define FREED_BITS 12

struct form {
    const void *who; /* the thread, or else the process */
    const ms_allocator *allocator;
    uint64_t what;       /* kind, flags, columns and device */
    uint32_t generation; /* the slot is empty unless this is the encoder's */
    uint32_t number;
    uint64_t address;
    uint64_t value;
    uint64_t id;
};

struct freed {
    uint64_t address;
    uint64_t serial;
};

struct encoder {
    struct batch batch;
    struct definitions definitions;
    uint32_t most_events; /* of a batch */
    uint32_t most_bytes;  /* of its texts, tensors and definitions */
    uint32_t event_count;
    uint32_t capacity;   /* the count at which this batch is full */
    uint32_t generation; /* of forms */
    uint32_t form_count;
    uint32_t text_field;
    uint64_t time;
    /* Blocks are numbered as they come, so the id of one in this run of ids gives its age. */
    uint64_t first_id;
    uint64_t next_id;
    uint64_t frees;
    uint64_t frees_before; /* this batch */
    struct freed freed[1 << FREED_BITS];
    struct form forms[1 << FORM_BITS];
};

struct encoder *encoder_new(void);
/* Batches will take no more than about `batch_bytes`, once compressed. */
void encoder_limit(struct encoder *encoder, uint64_t batch_bytes);
/* The batch must have room. Returns whether it has more. */
bool encoder_put(struct encoder *encoder, const ms_event *event);
/* Forms are found by the address of a thread or process, so call this when one is freed. */
void encoder_forget_forms(struct encoder *encoder);
/* Call this when the batch has been emptied. */
void encoder_begin_batch(struct encoder *encoder);
/* Makes a batch that has no events yet independent of those before it. */
void encoder_restart(struct encoder *encoder);
void encoder_free(struct encoder *encoder);

#endif
