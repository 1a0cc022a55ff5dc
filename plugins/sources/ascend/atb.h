/* SPDX-License-Identifier: Apache-2.0 */
/* How a probe finds ATB's C++ functions. References are pointers, and `this` comes first. */
#ifndef MS_ASCEND_ATB_H
#define MS_ASCEND_ATB_H

#include "hook.h"

#define ATB_EXECUTE "_ZN3atb6Runner7ExecuteERNS_17RunnerVariantPackE"
#define ATB_INTERNAL_ERROR 3

#define IN_ATB "libatb.so"
#define ATB_REAL(like, symbol) VENDOR_FUNCTION(like, symbol, IN_ATB)

/* Starts the definition of a hook. */
#define ATB_EXPORT(result, name, symbol, parameters)                                               \
    MS_API result name parameters __asm__(symbol);                                                 \
    result name parameters

#endif
