/* SPDX-License-Identifier: Apache-2.0 */
/* Blocks of a size that libc never asks for, so that tests can count them exactly. */
#ifndef MS_T_MARKED_H
#define MS_T_MARKED_H

#include <stdlib.h>

#define MARKED_SIZE 777

static inline void *marked(void)
{
    void *volatile block = malloc(MARKED_SIZE);
    return block;
}

static inline void keep(int count)
{
    while (count--)
        marked(); /* NOLINT(clang-analyzer-unix.Malloc): the leak is the point */
}

static inline void churn(int count)
{
    while (count--)
        free(marked());
}

#endif
