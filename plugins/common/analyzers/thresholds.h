/* SPDX-License-Identifier: Apache-2.0 */
/* Every number that decides whether memory leaks. doc/leaks.md gives the rules in words. */
#ifndef MS_COMMON_THRESHOLDS_H
#define MS_COMMON_THRESHOLDS_H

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

    /* Growth is steady if its rate surely falls by less than this, from start to end */
    MAX_DECLINE_PERCENT   = 70,  /* of its mean; a cache that is 63% full has fallen by 100% */
    TAIL_DECLINE_PERCENT  = 30,  /* in the later half alone */
    MARGIN_PERCENT        = 175, /* of the estimate's standard error */
    OTHER_WORK_FACTOR     = 4,   /* other blocks measure the work done if they are this many times more */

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
    SHORT_RUN_MS          = 200, /* of work; a shorter run is mostly start-up */
    SHORT_RUN_GAINS       = 20,
    SHORT_RUN_LIFE_PART   = 8,
    FIRST_STEP_SCOPES     = 3,   /* forward, backward and optimizer */
    SHORT_OOM_GAINS       = 32,
    SHORT_OOM_PERCENT     = 75,
};
/* clang-format on */

#endif
