/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the frames, stacks, events and blocks of a snapshot into small records as they are read. */
#ifndef SNAPSHOT_CONVERT_H
#define SNAPSHOT_CONVERT_H

#include "snapshot.h"
#include "unpickle.h"

enum { VALUE_FRAME = VALUE_CONVERTED, VALUE_STACK, VALUE_ENTRY };

/* clang-format off */
#define SNAPSHOT_KEYS(X)                                                                           \
    X(action) X(addr) X(size) X(stream) X(frames) X(time_us) X(device_free) X(compile_context)     \
    X(user_metadata) X(pool_id) X(filename) X(name) X(line) X(stage) X(address) X(state)           \
    X(requested_size) X(history) X(real_size) X(device) X(total_size) X(blocks) X(is_expandable)   \
    X(segment_pool_id)
/* clang-format on */

/* The keys of a dictionary that mean something here. One that it lacks is VALUE_NONE. */
union fields {
#define AS_FIELD(key) value key;
    struct {
        value unknown;
        SNAPSHOT_KEYS(AS_FIELD)
    };
    value by_number[32];
};

struct loader {
    struct snapshot *snapshot;
    struct values values;
    ms_table meanings;    /* of a name, as a key or an action */
    ms_table frames;      /* by index */
    ms_table frame_flags; /* by the name of the file, plus 1 */
    ms_map stacks;        /* by a hash of their frames; the position in `stacks`, plus 1 */
    ms_map contexts;      /* likewise */
    bool has_npu_frames;
    bool has_cuda_frames;
};

void loader_open(struct loader *loader, struct snapshot *snapshot);
void loader_close(struct loader *loader);
converter loader_convert;

union fields fields_of(struct loader *loader, value dict);
uint32_t stack_index(value frames);
uint32_t context_index(struct loader *loader, const union fields *fields);
/* The field as a number of at most `most`. Anything else is a fault, which names `key`. */
uint64_t number_field(struct loader *loader, value field, const char *key, uint64_t most);

/* ---- frames.c ---- */

value convert_frame(struct loader *loader, const union fields *fields);
/* VALUE_UNSET unless all items are frames. */
value convert_stack(struct loader *loader, const value *items, size_t count);

#endif
