/* SPDX-License-Identifier: Apache-2.0 */
/* Walks the calling thread's native stack, which needs no frame pointers. */
#ifndef MS_UNWIND_WALK_H
#define MS_UNWIND_WALK_H

#include "step.h"
#include "wire/stack_format.h"

struct ms_native_frame {
    uintptr_t pc; /* pc - 1 is always inside the instruction */
    uintptr_t sp;
};

/* Starts zeroed, except for `on_module`. One thread uses it at a time. */
struct ms_walk {
    /* Called before a frame of the module is used. Returns a hash that identifies the module. */
    uint64_t (*on_module)(struct ms_walk *walk, const struct ms_module *module);

    uint32_t count;
    bool interrupted; /* the thread is in a signal handler */
    uint64_t hash;

    uintptr_t thread;
    struct ms_span stack; /* known to be readable, in that thread */

    /* Innermost first, without memscope's own. One more holds where the last frame ends. */
    struct ms_native_frame frames[MS_MAX_FRAMES + 1];
    struct ms_stepper stepper;
    struct ms_cfi cfi;
    uintptr_t last_cfa[2048]; /* indexed by the low bits of a frame's stack pointer */
};

/* `depth` is from 1 to MS_MAX_FRAMES. */
void ms_walk(struct ms_walk *walk, uint32_t depth);

/* A word that a walk depends on: its value, and its distance in words from the log's start. */
#define MS_READ_VALUE(read) ((read) >> 16)
#define MS_READ_OFFSET(read) ((uintptr_t)(uint16_t)(read))
#define MS_MAX_READS (4 * MS_MAX_FRAMES)

struct ms_walk_log {
    struct ms_cursor start; /* in a caller */
    uint64_t *reads;        /* room for MS_MAX_READS, in the order of the walk */
    uint32_t count;
    bool incomplete;
    bool uses_start_fp;
    uintptr_t fp_slot; /* where the frame pointer was last read */
};

/* As ms_walk(). True if the frames follow from the start and the logged words alone. */
bool ms_walk_logged(struct ms_walk *walk, uint32_t depth, struct ms_walk_log *log);

/* As ms_walk(), without the cache of rules. Its hash also tells apart modules at one address. */
void ms_walk_uncached(struct ms_walk *walk, uint32_t depth);

#endif
