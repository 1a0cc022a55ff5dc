/* SPDX-License-Identifier: Apache-2.0 */
/* The general way from a frame to its caller: all registers, expressions and signal frames. */
#ifndef MS_UNWIND_STEP_H
#define MS_UNWIND_STEP_H

#include "cfi.h"

struct ms_registers {
    uintptr_t values[MS_REG_COUNT];
    uint32_t known; /* a bit for each value */
    uintptr_t pc;
    bool interrupted; /* by a signal, so `pc` is the next instruction and not a return address */
};

struct ms_stepper {
    struct ms_registers frame, caller;
    struct ms_span readable;
    uintptr_t operands[16];
};

/* These move `frame` to its caller, or return false where the stack ends or cannot be read. */
bool ms_step(struct ms_stepper *stepper, const struct ms_cfi *cfi);
bool ms_step_signal(struct ms_stepper *stepper);

/* Whether `pc` is a return from a signal handler that only ms_step_signal() can cross. */
bool ms_is_signal_return(uintptr_t pc);

#endif
