/* SPDX-License-Identifier: Apache-2.0 */
/* Reads from a module's .eh_frame how the caller's registers are recovered at an address. */
#ifndef MS_UNWIND_CFI_H
#define MS_UNWIND_CFI_H

#include "module.h"

#define MS_CFI_REMEMBERED 8

/* CFA, the canonical frame address, is the stack pointer of the caller. */
enum ms_recovery_kind {
    MS_UNCHANGED,
    MS_UNDEFINED,
    MS_AT_OFFSET,     /* saved at CFA + offset */
    MS_IS_OFFSET,     /* CFA + offset itself */
    MS_IS_REGISTER,   /* a register + offset */
    MS_AT_EXPRESSION, /* saved at the result */
    MS_IS_EXPRESSION,
};

struct ms_recovery {
    uint8_t kind;
    uint8_t reg;
    uint32_t size; /* of the expression */
    union {
        uint64_t offset;
        const uint8_t *expression;
    };
};

struct ms_cfi_row {
    struct ms_recovery cfa;
    struct ms_recovery registers[MS_REG_COUNT];
};

/* The result and its working memory. It is too large for a thread with a small stack. */
struct ms_cfi {
    struct ms_cfi_row row;
    bool signal_frame;
    struct ms_cfi_row initial;
    struct ms_cfi_row remembered[MS_CFI_REMEMBERED];
};

bool ms_cfi_read(const struct ms_module *module, uintptr_t address, struct ms_cfi *cfi);

/* The code of a function: its body, and the cold part that GCC may have split off. */
void ms_cfi_function(const struct ms_module *module, uintptr_t address, struct ms_span parts[2]);

#endif
