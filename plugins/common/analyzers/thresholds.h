/* SPDX-License-Identifier: Apache-2.0 */
/* Every number that decides whether memory leaks. doc/leaks.md gives the rules in words. */
#ifndef MS_COMMON_THRESHOLDS_H
#define MS_COMMON_THRESHOLDS_H

#include <stdint.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

/* A name that ends in _PART is a divisor: 4 means a quarter. */
/* clang-format off */
enum threshold {
    /* How much evidence there must be */
    MIN_STEP_GAINS        = 3,   /* at a fixed interval */
    MIN_GAINS             = 5,   /* at odd intervals, or without steps */
    MIN_RECORD_SIZES      = 9,   /* a buffer for the largest batch so far grows log(n) times */
    MIN_SEGMENT_STEPS     = 6,   /* a pool takes a while to find the segments that it needs */
    MIN_SEGMENT_SLICES    = 20,
    MANY_GAINS            = 24,

    /* Growth has stopped after a pause of all of these */
    STOP_LONGEST_GAPS     = 2,
    STOP_MEAN_GAPS        = 4,   /* where the intervals differ */
    STOP_STEPS_PART       = 16,  /* of the growth's duration */
    STOP_SLICES_PART      = 4,

    /* What the later half gains, against the earlier half */
    LEVELLED_PERCENT      = 40,
    STEADY_TAIL_PERCENT   = 80,
    NOTABLE_PEAK_PART     = 20,  /* of the pool's peak: with less, any sure slowing levels off */
    NOTABLE_LEVELLED_PERCENT = 25, /* with more; a loop that its own leak slows down gives 41% */

    /* Growth is steady if its rate surely falls by less than this, from start to end */
    MAX_DECLINE_PERCENT   = 70,  /* of its mean; a cache that is 63% full has fallen by 100% */
    TAIL_DECLINE_PERCENT  = 30,  /* in the later half alone */
    MARGIN_PERCENT        = 190, /* of the estimate's standard error */
    SLOWING_MARGIN_PERCENT = 260, /* the same, to say that it falls: that may be an all-clear */
    MIN_FREES_PART        = 2,   /* of its gained blocks: so many frees measure the work done */

    /* One-off gains before a late start */
    MAX_OUTLIERS          = 2,
    OUTLIER_GAPS          = 4,   /* they lie this many of the longest later gaps before it */

    /* One gain in each epoch */
    MIN_EPOCH_STEPS       = 3,
    EPOCH_ERROR_PART      = 8,   /* by which their lengths and their gains may differ */

    /* Growth without steps is sporadic unless it is spread evenly */
    LONG_GAP_PART         = 4,   /* of the growth's duration, with many gains */
    SMALL_GROWTH_BYTES    = 1 << 20,
    SMALL_GROWTH_PART     = 3,   /* of the run, which it must cover */
    TINY_GROWTH_BYTES     = 4096,
    TINY_GROWTH_PERCENT   = 75,
    SMALL_ARRAY_BYTES     = 16384,

    /* Live bytes */
    EMPTIED_PART          = 4,   /* of its blocks, or fewer, are left */
    GARBAGE_LIFETIMES     = 3,   /* how long a site that was emptied before must gain */
    LEAK_LIFETIMES        = 5,   /* and how long for it to be a leak for sure */
    NOISE_DIP_PART        = 4,   /* of the rise */
    TOP_PART              = 16,  /* a level this close to the highest comes before the fall */
    RAMP_PEAK_PART        = 2,   /* of the pool's peak, for growth that an earlier step freed */
    MAX_BUFFERS           = 4,   /* that one site may replace by turns */
    DOUBLINGS             = 3,
    DOUBLING_ERROR_PART   = 32,

    /* Which of a site's blocks belong to its leak */
    OLD_BLOCKS_FACTOR     = 2,   /* times what the rate explains */
    YOUNG_BLOCKS_FACTOR   = 4,
    SPARE_BLOCKS          = 4,
    SPARE_GAINS           = 2,
    LAST_BURST_PART       = 4,
    SIMILAR_SIZE_FACTOR   = 2,

    /* A run without steps */
    WARMUP_PART           = 10,
    MIN_SPAN_PART         = 8,
    CHURN_PART            = 4,   /* a pool has a loop if it frees this part of its blocks */
    MAX_START_SECONDS     = 600, /* of work; what fails later is past loading its model */
    SHORT_RUN_MS          = 200, /* of work; a shorter run is mostly start-up */
    FORWARD_PASS_MS       = 1000, /* a capture that is cut off sooner may hold only one */
    SHORT_RUN_GAINS       = 20,
    SHORT_RUN_LIFE_PART   = 8,
    FIRST_STEP_SCOPES     = 3,   /* forward, backward and optimizer */
    STARTUP_SECONDS       = 120, /* a failure so early may be that of start-up work */
    STARTUP_PEAK_PART     = 4,   /* and is, if the growth holds less of the peak */
    SHORT_OOM_GAINS       = 32,
    SHORT_OOM_PERCENT     = 75,

    /* A phase beside the steps */
    OVERDUE_FACTOR        = 4,   /* a step with so many times the last one's allocations is one */
    OVERDUE_ALLOCATIONS   = 64,
    LONG_PHASE_STEPS      = 2,   /* it is judged if it takes as long, or allocates as often as one */
    PHASE_PEAK_PART       = 4,   /* of the pool's peak, which its growth must hold to set it */
    SAME_PEAK_PERCENT     = 90,
    MIN_SETUP_BLOCKS      = 16,  /* that a site, or one module at it, keeps before the first step */
    MIN_SETUP_BYTES       = 64 << 20, /* for the all-clear to say that they were not judged */

    /* What makes one finding */
    MIN_ESTIMATE_BYTES    = 2 << 20, /* for a line; less is a handful of samples */
    MIN_SCATTERED_BYTES   = 8 << 20, /* for all lines that have less */
    GROUP_LIFE_PART       = 4,   /* of the run: a site whose blocks live longer is judged alone */
    MIN_FREE_VOTES        = 3,   /* sites whose frees alternate so often have one holder */
    LEAKING_PART          = 4,   /* of its bytes must leak for a finding to be a leak */
    HARMLESS_PEAK_PART    = 10,  /* of the pool's peak, for small growth that was freed */
    NAMED_PART            = 10,  /* of them, for a further pool or line to be named */
    SELDOM_STEPS          = 2,   /* a site that gains less often is no part of each step */
    MIN_GRAPH_SITES       = 3,
    TIMING_ERROR          = 2,   /* periods, by which their starts and their gains may differ */
    TIMING_ERROR_PART     = 8,   /* and this part of their gains more */
    NATIVE_PART           = 3,   /* of the bytes, for a native function to be named */
    MIN_PARENT_BYTES      = 1 << 20, /* a process with less is a shell, and its children are the job */
    HELPER_PART           = 2,   /* of the run, which a helper does not outlast */
    SMALL_PROCESS_BYTES   = 32 << 20, /* resident; so small a process has no heap to speak of */
};
/* clang-format on */

#endif
