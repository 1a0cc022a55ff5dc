/* SPDX-License-Identifier: Apache-2.0 */
#include "balance.h"

/* One row is not enough, as a workspace's rows may carry this pool's name and their own total. */
#define ROWS_TO_FIND_EARLIER_BYTES 64

uint64_t balance_add(struct balance *balance, const struct row *row, uint32_t window)
{
    /* A free that lies in an older block is written with that block, and so several times. */
    if (balance->last_row && !row_compare(balance->last_row, row))
        return 0;
    balance->last_row = row;
    balance->listed_bytes += row->kind == MS_ALLOC ? row->size : -row->size;
    if (row->total == UNKNOWN_SIZE || !row->used)
        return 0;
    if (window != balance->window)
        *balance = (struct balance){balance->listed_bytes, .last_row = row, .window = window};
    bool is_early = window != WHOLE_RUN && balance->rows_in_window++ < ROWS_TO_FIND_EARLIER_BYTES;
    uint64_t missing = row->used - balance->listed_bytes - balance->earlier_bytes;
    if ((int64_t)missing <= 0)
        return 0;
    if (is_early)
        balance->earlier_bytes += missing;
    /* With --events=free, a whole dump has no allocations. */
    return is_early || row->kind != MS_ALLOC ? 0 : missing;
}
