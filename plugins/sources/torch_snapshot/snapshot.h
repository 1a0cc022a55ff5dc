/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A PyTorch memory snapshot: the allocator's state at the dump, and the last events before it.
 * load.c reads it, start.c works out the state before the first event, and play.c publishes it.
 */
#ifndef SNAPSHOT_SNAPSHOT_H
#define SNAPSHOT_SNAPSHOT_H

#include "../../common/ranges.h"

#include <memscope/plugin.h>

#define MAX_SIZE ((UINT64_C(1) << 48) - 1)
#define MAX_ADDRESS (UINT64_MAX - 4 * MAX_SIZE) /* so that no block runs past the end */
#define MAX_DEVICES 256

/* The allocator rounds to the first, and keeps blocks up to the second in small segments. */
#define MIN_BLOCK 512
#define MAX_SMALL (UINT64_C(1) << 20)

enum action {
    ACTION_NONE, /* unknown, or left out */
    ACTION_ALLOC,
    ACTION_FREE_REQUESTED,
    ACTION_FREE_COMPLETED,
    ACTION_SEGMENT_ALLOC,
    ACTION_SEGMENT_FREE,
    ACTION_SEGMENT_MAP,
    ACTION_SEGMENT_UNMAP,
    ACTION_OOM,
    ACTION_SNAPSHOT,
    ACTION_ANNOTATE,
    ACTION_WORKSPACE,
    ACTION_RANGE_BEGIN, /* these two are annotations */
    ACTION_RANGE_END,
    ACTION_ACTIVE_BLOCK, /* these two are blocks of a segment */
    ACTION_INACTIVE_BLOCK,
};

static inline bool adds_segment(enum action action)
{
    return action == ACTION_SEGMENT_ALLOC || action == ACTION_SEGMENT_MAP;
}

static inline bool removes_segment(enum action action)
{
    return action == ACTION_SEGMENT_FREE || action == ACTION_SEGMENT_UNMAP;
}

/* An event, block or annotation. A large file has millions, so it is kept to 32 bytes. */
struct entry {
    union {
        uint64_t address;
        uint64_t device_free;
        const ms_name *name;
    };
    uint64_t size : 48;
    uint64_t action : 16;
    union {
        uint64_t time; /* 0 if the file has none */
        uint64_t requested_size;
    };
    uint32_t stack;   /* in `stacks`; the first is the empty one */
    uint32_t context; /* in `contexts` */
};

enum phase { PHASE_OTHER, PHASE_BACKWARD, PHASE_OPTIMIZER };

struct stack {
    const ms_stack *frames;
    enum phase phase;
    bool makes_weight;
};

/* What many entries have in common. */
struct context {
    uint64_t stream;
    const ms_label *labels;
};

struct block {
    uint64_t address;
    uint64_t size; /* 0 if only the request is known */
    uint64_t requested_size;
    uint32_t stack;
    uint32_t context;
    size_t last_use; /* of its memory: the position in the trace, plus 1; or 0 */
    bool traced;     /* that event allocated this block */
};

typedef MS_ARRAY(struct block) block_list;

struct device {
    ms_device id;
    const uint32_t *trace; /* entries, as values */
    size_t trace_length;
    size_t played;
    enum action free_action; /* at which a block counts as freed; none if the trace has no frees */
    block_list last_blocks;  /* live at the dump, by address */
    block_list first_blocks; /* live before the trace, by address */
    block_list workspaces;
    uint64_t workspace_bytes;
    /* The data of these ranges is a struct entry. */
    struct ranges last_segments;
    struct ranges unmap_edges; /* a byte at each address where an unmap begins or ends */
    struct ranges segments;    /* as they stand before the next event */
    const ms_pool *pool;       /* once it has a block */
};

/* How the allocator turns a request into a block. */
struct rounding {
    bool none;               /* the file's events have the sizes of blocks */
    uint64_t padding;        /* added to each request */
    uint64_t max_split_size; /* a request this large takes a whole segment */
    uint64_t divisions[16];  /* of each power of two from 1 MiB */
};

struct steps {
    bool from_profiler;
    ms_device device; /* whose stacks show the steps */
    bool in_last_phase;
    enum phase last_phase; /* of a step, if steps are read off the stacks */
    bool has_work;         /* the program has allocated outside an optimizer since the last step */
    uint32_t optimizer_depth;
    uint32_t number;
    enum phase phase;
    size_t annotations_played;
    ms_table depths; /* of open ranges, by name */
};

struct snapshot {
    ms_instance *self;
    const char *path;
    ms_process facts;
    uint32_t device_type;     /* MS_DEVICE_NONE until something shows it */
    const ms_name *pool_name; /* NULL for that of the device type */
    size_t longest_trace;
    bool has_times;
    const ms_name *private_pool_key; /* of that label; NULL if the file has no private pool */
    char *settings;                  /* in the syntax of PYTORCH_CUDA_ALLOC_CONF, or NULL */
    struct rounding rounding;
    MS_ARRAY(struct entry) entries, annotations;
    MS_ARRAY(struct stack) stacks;
    MS_ARRAY(struct context) contexts;
    MS_ARRAY(struct device) devices;
    ms_table dumped_segments; /* of struct entry */
    uint32_t dumped_segment_count;
    uint32_t *trace_storage;

    ms_thread *thread; /* NULL until it plays */
    const ms_allocator *pool_allocator, *segment_allocator;
    uint64_t now;
    size_t pieces_left; /* cuts that segments may still get */
    bool has_unseen_frees;
    uint64_t early_bytes; /* of blocks from before the trace */
    struct steps steps;
};

/* Fills in a snapshot that has its `self` and `path`. Or calls ms_fail(). */
void snapshot_load(struct snapshot *snapshot, int fd);
struct entry *trace_entry(const struct snapshot *snapshot, const struct device *device, size_t at);

/* Sets the device's first blocks and segments. */
void device_rewind(const struct snapshot *snapshot, struct device *device);
/* The lowest block of the dump that overlaps the range, or NULL. */
struct block *last_block_over(const struct device *device, uint64_t address, uint64_t size);
struct range entry_range(const struct entry *entry);

static inline const struct entry *segment_entry(const struct range *segment)
{
    return segment->data;
}

/* The size of the block that a request gets at that address, as the segments and blocks stand. */
uint64_t block_size(const struct snapshot *snapshot, const struct device *device, uint64_t address,
                    uint64_t request);

/* As a reader's `play`. */
uint64_t snapshot_play(struct snapshot *snapshot, uint64_t until);

/* ---- steps.c ---- */

/* Publishes the annotations up to that time, and the steps that they end. */
void steps_follow_annotations(struct snapshot *snapshot, uint64_t until);
/* Comes before an allocation from that phase. The device is 0 at either end of the trace. */
void steps_enter_phase(struct snapshot *snapshot, enum phase phase, ms_device device);
void steps_begin(struct snapshot *snapshot);

/* Publishes at the current time, on the snapshot's one thread. */
static inline void snapshot_publish(const struct snapshot *snapshot, ms_event *event)
{
    event->time = snapshot->now;
    event->thread = snapshot->thread;
    ms_publish(snapshot->self, event);
}

#endif
