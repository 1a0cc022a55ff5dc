/* SPDX-License-Identifier: Apache-2.0 */
/* `memscope compare`: what changed between two runs. */
#ifndef MS_COMPARE_COMPARE_H
#define MS_COMPARE_COMPARE_H

#include "config/pipeline.h"

/*
 * Each operand is a recording, dump or folder, and may end in @rank=N or the like. `settings` gives
 * the output folder and the search path. Prints its own errors, and returns memscope's status.
 */
int ms_compare(const struct ms_pipeline *settings, const char *base, const char *other);

#endif
