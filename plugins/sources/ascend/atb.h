/* SPDX-License-Identifier: Apache-2.0 */
/* How a probe finds ATB's C++ functions. References are pointers, and `this` comes first. */
#ifndef MS_ASCEND_ATB_H
#define MS_ASCEND_ATB_H

#include "hook.h"

#define ATB_EXECUTE "_ZN3atb6Runner7ExecuteERNS_17RunnerVariantPackE"
#define ATB_INTERNAL_ERROR 3

static const char *const in_atb[] = {"libatb.so", NULL};

/* ATB's definition of a mangled name, or NULL. `type` is a function with the same signature. */
#define ATB_REAL(type, symbol)                                                                     \
    __extension__({                                                                                \
        static void *kept_;                                                                        \
        (typeof(type) *)ascend_resolve(&kept_, symbol, in_atb);                                    \
    })

/* Starts the definition of a hook. */
#define ATB_EXPORT(result, name, symbol, parameters)                                               \
    MS_API result name parameters __asm__(symbol);                                                 \
    result name parameters

#endif
