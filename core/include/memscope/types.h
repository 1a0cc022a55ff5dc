/* SPDX-License-Identifier: Apache-2.0 */
/* The vocabulary that probes and plugins share. Numbers here are stored in recordings. */
#ifndef MEMSCOPE_TYPES_H
#define MEMSCOPE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define MS_API extern "C" __attribute__((visibility("default")))
#else
#define MS_API extern __attribute__((visibility("default")))
#endif

#define MS_PRINTF(format_at) __attribute__((format(printf, (format_at), (format_at) + 1)))
#define MS_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Each kind lists the fields of an event that it fills. The others are zero. */
typedef enum ms_kind {
    /* allocator, device, address, size, stack, labels. Where the pool reports them, also stream
     * and requested_size: what the program asked for, before the pool rounded it. */
    MS_ALLOC = 0,
    MS_FREE = 1,          /* allocator, address; the host adds device and size from the block */
    MS_MOVE = 2,          /* allocator, address, new_address: a block is mapped elsewhere */
    MS_ACCESS = 3,        /* device, address, size, name (operator), category, tensor */
    MS_OOM = 4,           /* allocator, device, size, stack, name (the call that failed) */
    MS_POOL_SIZE = 5,     /* allocator, device, size: the bytes that the pool now reserves */
    MS_DEVICE_MEMORY = 6, /* device, size (the total), free_bytes */
    /* size: the resident set of the process. Some have text (its parts, as `key=value` lines), and
     * some id (the memory limit), free_bytes (the room under it) and category (MS_CONTAINER). */
    MS_RESIDENT = 7,
    MS_SNAPSHOT = 8,       /* device, name, text (`key=value` lines) */
    MS_OP_BEGIN = 9,       /* device, name, category, text (path), address and size (workspace) */
    MS_OP_END = 10,        /* as its begin, and status; operators nest on a thread */
    MS_KERNEL_BEGIN = 11,  /* device, stream, name, category, text (path); host side */
    MS_KERNEL_END = 12,    /* as its begin */
    MS_LAUNCH = 13,        /* device, stream, task, name, id (0, or shared with its device tasks) */
    MS_DEVICE_TASK = 14,   /* device, stream, task, name, id, start, duration; arrives late */
    MS_MARK = 15,          /* text */
    MS_RANGE_BEGIN = 16,   /* text, id */
    MS_RANGE_END = 17,     /* id; may come from another thread */
    MS_STEP_BEGIN = 18,    /* id: the step, from 1 */
    MS_STEP_END = 19,      /* id */
    MS_SCOPE_BEGIN = 20,   /* category (level), name: describes what this thread now allocates */
    MS_SCOPE_END = 21,     /* closes the thread's innermost scope */
    MS_LABEL = 22,         /* address, labels: added to the block that holds the address */
    MS_CONTENT = 23,       /* device, address, size, name (operator), text, id, checksum */
    MS_SYSTEM = 24,        /* name: a milestone of a runtime, such as its initialisation */
    MS_CAPTURE_START = 25, /* the program called start */
    MS_CAPTURE_STOP = 26,  /* the program called stop */
    MS_PROCESS_BEGIN = 27, /* the first event of every process */
    MS_PROCESS_END = 28,   /* id (an ms_ending), status, size, stream (see ms_ending); its live
                              blocks can still be walked */
    MS_THREAD_NAME = 29,   /* text */
    MS_NOTICE = 30,        /* name (topic), text: something that was not seen; process optional */
    MS_LOSS = 31,          /* size (events, 0 if unknown), text: the capture is incomplete */
    MS_FINDING = 32,       /* finding; process optional */
    MS_FLUSH = 33,         /* write out what is buffered, twice a second if live; see holders.h */
    MS_RELABELED = 34,     /* block, labels: from an analyzer, perhaps for every block */
    MS_RANK = 35,          /* id: the process's rank, learned after it began */
    MS_SEGMENT = 36,       /* block, pool: the first block of that pool is about to lie in it */
    MS_FREE_COMPLETED = 37, /* allocator, device, address: ends the wait of MS_EVENT_PENDING */
    MS_CALL_BEGIN = 38,     /* name: of a Python function; calls nest on a thread */
    MS_CALL_END = 39,       /* status: 1 if the tracing ended before the innermost call did */
    MS_KIND_COUNT
} ms_kind;

enum ms_event_flag {
    /* Outside the chosen capture window, and kept only so that totals stay right. */
    MS_EVENT_HIDDEN = 1 << 0,
    /* Made by the host or an analyzer. A replay makes it again, so it is never recorded. */
    MS_EVENT_DERIVED = 1 << 1,
    MS_EVENT_READ = 1 << 2,  /* MS_ACCESS */
    MS_EVENT_WRITE = 1 << 3, /* MS_ACCESS; on MS_CONTENT, a declared output of the operator */
    /* MS_FREE from a source: releases all of [address, address + size), splitting blocks. */
    MS_EVENT_SPAN = 1 << 4,
    /* MS_STEP_BEGIN: follows from the last step's end, and may turn out to be the shutdown. */
    MS_EVENT_IMPLIED = 1 << 5,
    /* MS_ALLOC: an earlier block, sent again to a late plugin or in a recording's segment. */
    MS_EVENT_RESTATED = 1 << 6,
    MS_EVENT_AFTER = 1 << 7,  /* MS_CONTENT: taken after the operator, not before */
    MS_EVENT_KERNEL = 1 << 8, /* MS_ACCESS, MS_CONTENT: of a kernel, not of an operator */
    /* MS_FLUSH: the program is waiting in stop, so finish the writing before you return. */
    MS_EVENT_AWAITED = 1 << 9,
    /* MS_FREE: another stream still uses the bytes, so the pool cannot yet hand them out again. */
    MS_EVENT_PENDING = 1 << 10,
    /* MS_FREE: not by the program; a reset or an unmap took the memory. MS_ALLOC: it is back. */
    MS_EVENT_RECLAIMED = 1 << 11,
    /* MS_ALLOC, MS_POOL_SIZE: the pool is sampled. Where a block is only a sample, `size` is the
     * bytes that it stands for, `requested_size` is its own, and it has the label MS_ESTIMATED. */
    MS_EVENT_SAMPLED = 1 << 12,
    /* MS_ACCESS: asked for earlier, so its address may be another block's now. It has no block. */
    MS_EVENT_QUEUED = 1 << 13,
    /* MS_PROCESS_END: the ending is unknown, but it was no call of exit, so probably a signal. */
    MS_EVENT_NO_EXIT = 1 << 14,
};

/* Topics of notices that the report and the analyzers act on. */
#define MS_NOTICE_RUNNING "running"       /* the job went on after the input's last event */
#define MS_NOTICE_LATE_START "late_start" /* the job ran before the input's first event */
#define MS_NOTICE_NO_TIMES "no_times"     /* the reader makes up the times; send it first */

#define MS_ESTIMATED "estimated"
#define MS_MAPPED_FILE "mapped_file" /* labels a tensor that is a file, as in shared memory */
#define MS_CONTAINER "CONTAINER"     /* a memory limit is that of a cgroup, not of the machine */

/* An MS_POOL_SIZE may also have address, value (a length) and stream: the system blocks in that
 * range have become the pool's segments, whether or not a block will lie in them. */

/* Names of MS_SYSTEM events that analyzers act on. */
#define MS_PYTHON_SHUTDOWN "PYTHON_SHUTDOWN" /* later frees are the interpreter's own */
#define MS_SENDS_SIGKILL "SENDS_SIGKILL"     /* id: the target process, or the group it leads */
#define MS_KILLED_BY_JOB "KILLED_BY_JOB"     /* id: the sender, which is in another shard */
#define MS_OOM_KILLED "OOM_KILLED"           /* by the kernel; id and category as in MS_RESIDENT */
#define MS_ACCESSES_ON "ACCESSES_ON"         /* in mid-run; up to here, accesses went unseen */
#define MS_ACCESSES_OFF "ACCESSES_OFF"       /* from here on they go unseen, even in a window */
#define MS_FIRST_KERNEL "FIRST_KERNEL"       /* from here on, not only copies access memory */
#define MS_DEVICE_RESET "DEVICE_RESET"       /* device: its blocks are about to be reclaimed */
#define MS_ALLOC_CONF "ALLOC_CONF"           /* text: settings, as in PYTORCH_NPU_ALLOC_CONF */
/* The error that ended the program names a request. size: its bytes; value: the pool's limit. */
#define MS_FATAL_REQUEST "FATAL_REQUEST"

/* Keys of the labels of an MS_OOM. Numbers are decimal. */
#define MS_FINAL "final"                   /* the pool has given up, and will not retry */
#define MS_LIMIT_BYTES "limit_bytes"       /* the pool's own limit, such as a memory fraction */
#define MS_DRIVER_BYTES "driver_bytes"     /* the request with its padding */
#define MS_UNMAPPED_BYTES "unmapped_bytes" /* live blocks that were made for this same request */
/* The key of a block's label: the id of the graph's or MemPool's pool that it lies in. */
#define MS_PRIVATE_POOL "private_pool"

/* An MS_PROCESS_END comes when the end is noticed. Its size, unless 0, is the earliest time by
 * which the process is known to have ended. Its stream, unless 0, is the process of the job that
 * sent it SIGTERM, SIGINT, SIGHUP or SIGQUIT shortly before. */
typedef enum ms_ending {
    MS_ENDING_UNKNOWN = 0,
    MS_ENDING_EXIT = 1,    /* status is the exit status */
    MS_ENDING_SIGNAL = 2,  /* status is the signal */
    MS_ENDING_EXEC = 3,    /* another process entry carries on under the same pid */
    MS_ENDING_RUNNING = 4, /* the capture ended first */
} ms_ending;

typedef uint32_t ms_device;

enum ms_device_type { MS_DEVICE_NONE = 0, MS_DEVICE_CPU, MS_DEVICE_NPU, MS_DEVICE_CUDA };

#define MS_DEVICE(type, number) ((ms_device)(type) << 16 | ((ms_device)(number)&0xffff))
#define MS_DEVICE_TYPE(device) ((device) >> 16)
#define MS_DEVICE_NUMBER(device) ((device)&0xffff)
#define MS_CPU MS_DEVICE(MS_DEVICE_CPU, 0)

/* Pools nest. Only the bytes of one level on one device may be added up. */
enum ms_level {
    MS_LEVEL_SYSTEM = 0,  /* takes memory that no other pool accounts for */
    MS_LEVEL_POOL = 1,    /* carves its blocks from system blocks, its segments */
    MS_LEVEL_NESTED = 2,  /* carves its blocks from the blocks of any lower level */
    MS_LEVEL_FOREIGN = 3, /* memory that someone else is charged for: imported or registered */
};

#define MS_MAX_RANK 48   /* dimensions of a tensor */
#define MS_MAX_TEXT 8192 /* bytes of a name or text from a probe; the rest is cut */

#endif
