/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds blocks that a dump lacks. msMemScope writes a block's rows when it is freed, and the other
 * blocks at exit. So a dump that is cut between two rows looks whole, and has lost the weights and
 * any leak. But each row of a pool also states the pool's used bytes, which then exceed its blocks.
 */
#ifndef MSMEMSCOPE_BALANCE_H
#define MSMEMSCOPE_BALANCE_H

#include "dump.h"

/* Of one pool. Starts zeroed. */
struct balance {
    uint64_t listed_bytes;  /* by the rows so far */
    uint64_t earlier_bytes; /* of blocks from before the capture window */
    const struct row *last_row;
    uint32_t window;
    uint64_t rows_in_window;
};

/* As a window's number: the capture began with the process. */
#define WHOLE_RUN 0

/* Adds an allocation or a free. Returns how many bytes the dump lacks at that row. */
uint64_t balance_add(struct balance *balance, const struct row *row, uint32_t window);

#endif
