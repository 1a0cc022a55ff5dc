/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MS_T_MARKED_H
#define MS_T_MARKED_H

#include <stdlib.h>

#define FRAME __attribute__((noinline))
/* After a call, this keeps the compiler from making a jump of it. */
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

/* An allocation whose stack sink.c lists under `number`. */
#define MARK(number)                                                                               \
    do {                                                                                           \
        void *marked = malloc(777000 + (number));                                                  \
        KEEP(marked);                                                                              \
        free(marked);                                                                              \
        KEEP(0);                                                                                   \
    } while (0)

#endif
