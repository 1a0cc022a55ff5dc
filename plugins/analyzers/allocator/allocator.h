/* SPDX-License-Identifier: Apache-2.0 */
/* The allocator analyzer's state: a log for each pool that it follows. */
#ifndef MS_ALLOCATOR_H
#define MS_ALLOCATOR_H

#include "history.h"

#define MAX_N (INT64_C(1) << 30) /* the largest batch or length that `fit` looks at */

/* For `fit`: where an ENTRY_ALLOC came from. */
struct origin {
    uint32_t code;        /* a hash of its stack and operator, equal in all runs */
    uint32_t edited_code; /* the same without line numbers, which an edit of the program moves */
    const ms_name *line;  /* as ms_site_text() names it */
};

struct pool_log {
    struct history history;
    const ms_pool *pool; /* NULL once its process is forgotten */
    ms_device device;
    const ms_name *setting; /* as the program's allocator reported it, or NULL */
    bool has_requested;     /* some request came with its size before rounding */
    bool has_unrounded;     /* some block's size is no multiple of the allocator's grain */
    bool started_late;
    bool request_unknown; /* the last failure was of one page, so the request's size is unknown */
    uint64_t requests;
    uint64_t peak_reserved;
    uint64_t outside;      /* the most that the device held outside the pool; or at a failure */
    uint64_t own_outside;  /* the most that this process held outside the pool */
    uint64_t device_bytes; /* 0 if unknown */
    uint64_t pool_limit;   /* the pool's own cap at its last failure, or 0 */
    uint64_t failures;
    bool had_pressure;    /* the pool ran out of room, even if a retry overcame that */
    uint64_t room_denied; /* with this much, the last failure would not have happened */
    struct study *study;  /* the latest, or NULL */

    /* The rest serves collect.c and pressure.c. */
    bool unsettled; /* the next request has more to do than add its entry */
    uint64_t last_reserved;
    uint64_t last_stream;
    const ms_label *last_labels;
    uint16_t last_arena;
    uint8_t last_arena_flags;
    ms_map arenas;  /* a hash of stream and private pool -> the arena's number + 1 */
    ms_map pending; /* the address of a block that another stream still uses -> its slot + 1 */
    MS_ARRAY(uint32_t) spare_slots;
    size_t since_request;          /* entries since the last request, up to `limit` */
    const ms_stack *release_stack; /* of the latest release */
    bool retrying;                 /* the driver has refused once, so the pool empties its cache */
    MS_ARRAY(struct origin) origins; /* for `fit`, one for each ENTRY_ALLOC */
    uint64_t peak_used;              /* these four outlast the pool */
    uint32_t input;
    uint32_t pid;
    int32_t rank;
};

struct process_state {
    const ms_name *setting;
    uint64_t last_restated_block;
    uint32_t input; /* the position of its run among the operands */
    MS_ARRAY(struct pool_log *) logs;
};

struct allocator {
    ms_list settings;
    uint64_t capacity;
    bool print;
    int64_t history;
    ms_list sizes;
    int64_t predict;

    ms_table logs;      /* for each pool, a struct pool_log *, or the allocator itself to skip it */
    ms_table processes; /* struct process_state */
    ms_table slots;     /* for each block of a followed pool and each segment, its slot */
    ms_table lines;     /* for `fit`, a struct origin for each site, without the operator */
    MS_ARRAY(struct pool_log *) runs; /* for `fit`, the logs of ended processes */
    const ms_name *private_pool_key;
    bool has_pools;
};

/* Whether the user has put a question. Else an answer is given only where it matters. */
static inline bool is_asked(const struct allocator *allocator)
{
    return allocator->print || allocator->capacity || allocator->settings.count;
}

static inline bool has_true_sizes(const struct pool_log *log)
{
    return log->has_requested || log->has_unrounded;
}

static inline enum vendor vendor_of(const struct pool_log *log)
{
    return MS_DEVICE_TYPE(log->device) == MS_DEVICE_NPU ? VENDOR_NPU : VENDOR_CUDA;
}

/* ---- collect.c ---- */

void collect_open(ms_instance *self, struct allocator *allocator);
/* Hands each log of the process to `take`, which then owns it. */
void collect_forget(struct allocator *allocator, const ms_process *process,
                    void (*take)(struct allocator *allocator, struct pool_log *log));
void log_free(struct pool_log *log);

static inline struct process_state *process_state(struct allocator *allocator,
                                                  const ms_process *process)
{
    return MS_TABLE_AT(&allocator->processes, process->index, struct process_state);
}

/* ---- answer.c ---- */

void answer_pool(ms_instance *self, const struct allocator *allocator, struct pool_log *log);

/* ---- words.c ---- */

ms_short_text retries_text(uint64_t count); /* "2 retries" */

/* ---- table.c ---- */

/* Prints the text with control characters replaced, and frees it. */
void print_line(char *text);
/* Turns each line end into a space, and returns the text. */
char *join_lines(char *text);

/* ---- fit/runs.c ---- */

/* Calls ms_fail() if the options make no sense. */
void fit_check_options(ms_instance *self, const struct allocator *allocator);
void fit_report(ms_instance *self, const struct allocator *allocator);

#endif
