/* SPDX-License-Identifier: Apache-2.0 */
/* Blocks sorted by address: a sorted array of sorted leaves. */
#ifndef MS_LEDGER_ORDER_H
#define MS_LEDGER_ORDER_H

#include <memscope/event.h>

struct ms_order {
    uint64_t *firsts; /* the lowest address in each leaf */
    struct ms_leaf **leaves;
    size_t count;
    size_t firsts_capacity;
    size_t leaves_capacity;
};

/* Addresses are distinct, and a removed one is present. */
void ms_order_insert(struct ms_order *order, uint64_t address, uint32_t index);
void ms_order_remove(struct ms_order *order, uint64_t address);

/* The index at the highest address that is not above `address`, or 0. */
uint32_t ms_order_floor(const struct ms_order *order, uint64_t address);

void ms_order_free(struct ms_order *order);

#endif
