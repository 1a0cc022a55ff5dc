/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Events, and what they point to. The host owns all of it and plugins only read it. Everything
 * lasts until the plugin is closed, unless its comment says otherwise or the plugin allows folding.
 * Each `index` is small and dense, to be used with an ms_table. Later releases add fields at the
 * end only. MS_PLUGIN() tells the host the sizes that a plugin was built with, so fields that it
 * does not know read as zero.
 */
#ifndef MEMSCOPE_EVENT_H
#define MEMSCOPE_EVENT_H

#include <memscope/types.h>

/* An interned string: equal texts are one object. The text is valid UTF-8 and ends in NUL. */
typedef struct ms_name {
    const char *text;
    uint32_t length;
    uint32_t index; /* from 1 */
} ms_name;

/* An interned list of key and value pairs, newest first, with each key once. */
typedef struct ms_label {
    const ms_name *key;
    const ms_name *value;
    const struct ms_label *next;
    uint32_t index; /* from 1 */
} ms_label;

enum ms_frame_flag {
    MS_FRAME_PYTHON = 1 << 0,
    MS_FRAME_LIBRARY = 1 << 1, /* installed code, not the user's own */
};

typedef struct ms_frame {
    const ms_name *function; /* NULL if unknown */
    const ms_name *file;     /* NULL if unknown */
    const ms_name *module;   /* path of the executable or library; NULL for Python */
    uint64_t offset;         /* in the module; 0 where a file is known */
    uint32_t line;
    uint32_t flags;
    uint32_t index;     /* from 1 */
    uint32_t relevance; /* set by the host, for ms_stack_lead() */
} ms_frame;

/* An interned call stack, innermost frame first. Stacks share their callers. */
typedef struct ms_stack {
    const ms_frame *frame;
    const struct ms_stack *caller;
    uint32_t index; /* from 1, and above that of its caller */
    uint32_t depth;
} ms_stack;

/* What a pool is, apart from its process and device. */
typedef struct ms_allocator {
    const ms_name *name;
    const ms_name *family; /* a free from one allocator finds a block of any in its family */
    uint32_t level;        /* an ms_level */
    uint32_t index;        /* from 1 */
} ms_allocator;

/* One program image: a pid that calls exec becomes a second process. */
typedef struct ms_process {
    const ms_name *host;
    const ms_name *command;
    struct ms_pool *pools;
    struct ms_process *next;
    uint64_t begin_time;
    uint64_t end_time;       /* 0 while it runs */
    uint64_t resident_bytes; /* the latest sample, or 0 */
    uint32_t pid;
    uint32_t parent_pid;
    int32_t rank;    /* -1 if it has none */
    uint32_t step;   /* the step begun last; 0 before the first */
    uint32_t steps;  /* how many it has run, not counting an open implied one */
    uint32_t ending; /* an ms_ending */
    int32_t status;
    uint32_t index;
    bool forked; /* began with a copy of its parent's memory, so unmatched frees are normal */
    uint32_t killer_pid; /* the process of the job that sent it SIGKILL, or 0 */
    uint64_t failed_requests;
    uint64_t memory_limit_bytes; /* on the host; 0 if unknown */
    uint64_t memory_room_bytes;  /* what all processes under that limit may still take */
    bool limited_by_container;   /* else the limit is the machine's memory */
    bool oom_killed;             /* by the kernel's OOM killer */
    uint32_t serial;             /* rises from 0 and is never used again, unlike `index` */
    uint32_t position; /* in ms_processes() and in summary.json; it falls as others are folded */
    bool folded;       /* set before `forget`; see MS_PLUGIN_ALLOWS_FOLDING */
} ms_process;

typedef struct ms_thread {
    ms_process *process;
    const ms_name *name;      /* NULL if unknown */
    const ms_name *operation; /* the innermost open operator, or NULL */
    uint32_t tid;
    uint32_t index;
} ms_thread;

/* A device of a host, as all traced processes use it together. */
typedef struct ms_device_totals {
    const ms_name *host;
    struct ms_device_totals *next;
    uint64_t total_bytes; /* its size; 0 until a source reports it */
    uint64_t used_bytes;  /* the sum of ms_device_footprint() over the running processes */
    uint64_t peak_bytes;
    uint64_t peak_time;
    uint64_t untraced_bytes; /* in use at the last report of its size, beyond `used_bytes` */
    ms_device device;
    uint32_t processes; /* that hold memory on it */
    uint32_t processes_at_peak;
    const struct ms_curve *use; /* `used_bytes` over time; see curve.h */
} ms_device_totals;

/* The blocks of one allocator on one device in one process. Figures include the current event. */
typedef struct ms_pool {
    const ms_allocator *allocator;
    ms_process *process;
    struct ms_site *sites;
    struct ms_pool *next;
    uint64_t allocations;
    uint64_t frees;
    uint64_t unmatched_frees;
    uint64_t live_blocks;
    uint64_t live_bytes;
    uint64_t peak_bytes;
    uint64_t peak_time;
    uint64_t peak_serial;    /* rises with each new peak */
    uint64_t reserved_bytes; /* 0 unless the pool reports it */
    uint64_t peak_reserved_bytes;
    uint32_t peak_step;
    ms_device device;
    uint32_t index;
    const ms_device_totals *device_totals;
    uint64_t segment_bytes;  /* of the live system blocks that it carves its blocks from */
    uint64_t segment_blocks; /* of a system pool: how many of its blocks are such segments */
    bool has_segments;       /* its segments are traced, so `segment_bytes` is its true reserve */
    bool sampled;            /* its bytes are estimates, and its counts are those of the samples */
} ms_pool;

/* What a pool takes from its device: its blocks and its cache. */
static inline uint64_t ms_pool_footprint(const ms_pool *pool)
{
    uint64_t reserved = pool->has_segments ? pool->segment_bytes : pool->reserved_bytes;
    return reserved > pool->live_bytes ? reserved : pool->live_bytes;
}

/*
 * What a part held at the peak of its whole, at no cost for a new peak. The whole numbers its peaks
 * with a serial. A part that has not changed since the last peak still holds what it held then.
 */
typedef struct ms_peak_share {
    uint64_t serial;
    uint64_t amount;
} ms_peak_share;

static inline uint64_t ms_peak_share_get(const ms_peak_share *share, uint64_t serial, uint64_t live)
{
    return share->serial == serial ? share->amount : live;
}

/* Call before each change of `live`. */
static inline void ms_peak_share_save(ms_peak_share *share, uint64_t serial, uint64_t live)
{
    share->amount = ms_peak_share_get(share, serial, live);
    share->serial = serial;
}

/*
 * Where blocks of a pool come from: the Python frames of their stack, else the native stack.
 * Blocks with no stack are grouped by operator, else by scope, else by size.
 */
typedef struct ms_site {
    ms_pool *pool;
    uint64_t live_blocks;
    uint64_t live_bytes;
    uint64_t allocations;
    uint64_t peak_serial; /* these two are its ms_peak_share */
    uint64_t bytes_at_peak;
    uint32_t index;
    bool hidden;            /* holds the blocks allocated outside the capture window */
    const ms_stack *stack;  /* or NULL */
    const ms_name *context; /* with no stack: the operator or scope, or NULL */
    uint64_t size;          /* with neither: the size; 0 for all past a pool's first 4096 sizes */
    struct ms_site *next;
} ms_site;

/* The site's share of its pool's peak so far. */
static inline uint64_t ms_site_peak_bytes(const ms_site *site)
{
    ms_peak_share share = {site->peak_serial, site->bytes_at_peak};
    return ms_peak_share_get(&share, site->pool->peak_serial, site->live_bytes);
}

/*
 * A live allocation. It lasts through its MS_FREE, or its MS_PROCESS_END, and whatever is
 * published in answer to that. Its index is then used again, so set up your state at MS_ALLOC.
 */
typedef struct ms_block {
    uint64_t address;
    uint64_t size;
    uint64_t id; /* unique in the run, rising from 1 */
    uint64_t time;
    ms_site *site;
    const ms_stack *stack; /* all frames, or NULL */
    const ms_label *labels;
    uint32_t step;
    uint32_t index;
} ms_block;

typedef struct ms_tensor {
    const ms_name *dtype;  /* or NULL */
    const ms_name *format; /* or NULL */
    const int64_t *shape;
    uint32_t rank;
} ms_tensor;

typedef enum ms_severity { MS_INFO, MS_ADVICE, MS_PROBLEM } ms_severity;

typedef enum ms_detail_type {
    MS_DETAIL_INTEGER,
    MS_DETAIL_REAL,
    MS_DETAIL_TEXT,
    MS_DETAIL_JSON, /* text that holds a JSON array or object */
} ms_detail_type;

/* Fill in the one value that `type` names. JSON goes in `text`. This struct never grows. */
typedef struct ms_detail {
    const char *key;
    ms_detail_type type;
    int64_t integer;
    double real;
    const char *text;
} ms_detail;

/* doc/plugins.md gives the shape of each type's JSON. */
typedef enum ms_chart_type {
    MS_CHART_FIGURE,   /* an integer: bytes, shown large */
    MS_CHART_SERIES,   /* bytes over time or steps; the digest draws it too */
    MS_CHART_TREE,     /* bytes by name, nested or flat */
    MS_CHART_SEGMENTS, /* segments and their holes, to one scale with the finding's bytes */
} ms_chart_type;

/* Asks for a detail of the finding to be drawn. It is ignored if that detail is missing. */
typedef struct ms_chart {
    const char *key;
    ms_chart_type type;
    const char *title;
    const char *field; /* of a tree: the key of each node's bytes; "bytes" if NULL */
} ms_chart;

typedef struct ms_finding {
    const char *analyzer; /* set by the host */
    const char *kind;     /* one of the plugin's `findings` */
    ms_severity severity;
    const char *message;       /* a sentence; the digest adds the stack's line if it lacks that */
    const ms_process *process; /* taken from the pool if NULL */
    const ms_pool *pool;       /* or NULL */
    ms_device device;          /* taken from the pool if 0 */
    uint64_t blocks;
    uint64_t bytes;
    const ms_stack *stack; /* or NULL */
    const ms_detail *details;
    size_t detail_count;
    uint64_t time; /* when it happened; the time of reporting if 0 */
    /* What it is about, beyond its stack, or NULL. Findings of several processes are one group if
     * their kind, pool, stack and subject agree; with neither of the last two, their messages. */
    const char *subject;
    const char *remedy;         /* a sentence that says what to change, or NULL */
    uint64_t peak_saving_bytes; /* what that change takes off the pool's peak, or 0 */
    const ms_chart *charts;     /* for ms_report(); they reach sinks through ms_summary() */
    size_t chart_count;
    bool urgent; /* the job will fail unless the user acts, so it is announced while the job runs */
} ms_finding;

/* ms_kind lists the fields of each kind. The event, text and tensor last for the callback. */
typedef struct ms_event {
    uint16_t kind;
    uint16_t flags;
    ms_device device;
    uint64_t time; /* nanoseconds since the epoch; never runs backwards */
    ms_process *process;
    ms_thread *thread; /* or NULL */
    const ms_allocator *allocator;
    ms_pool *pool; /* set by the host wherever there is an allocator or a block */
    /* Set by the host: the block allocated or freed, else the innermost that holds the address.
     * NULL if there is none, as for a free that matches no block. */
    ms_block *block;
    union {
        uint64_t address;
        uint64_t task;
    };
    union {
        uint64_t size;
        uint64_t duration;
    };
    union {
        uint64_t value;
        uint64_t new_address;
        uint64_t requested_size;
        uint64_t free_bytes;
        uint64_t start; /* on the clock of `time` */
        uint64_t checksum;
        int64_t status;
    };
    uint64_t id;
    const ms_stack *stack;
    const ms_label *labels;
    const ms_name *name;
    const ms_name *category; /* the library that an operator belongs to, in capitals */
    const char *text;        /* valid UTF-8, or NULL */
    union {
        const ms_tensor *tensor;
        const ms_finding *finding; /* lasts until the plugin is closed */
    };
    uint64_t stream;
} ms_event;

#endif
