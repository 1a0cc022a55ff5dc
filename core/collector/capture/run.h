/* SPDX-License-Identifier: Apache-2.0 */
/* The two ways to run a pipeline. Both print their own errors and return memscope's status. */
#ifndef MS_CAPTURE_RUN_H
#define MS_CAPTURE_RUN_H

#include "host/host.h"

int ms_run_program(struct ms_pipeline *pipeline, char *const argv[]);

/* Gives the inputs to the readers, and what is left to the other sources, in this process. */
int ms_run_replay(struct ms_pipeline *pipeline, ms_list inputs);
/* The same, up to the moment unless that is NULL. */
int ms_run_replay_until(struct ms_pipeline *pipeline, ms_list inputs, struct ms_moment *moment);
/* Their first part, for a caller that does the rest. NULL after a refusal. */
struct ms_host *ms_replay_open(struct ms_pipeline *pipeline, ms_list inputs);

/* Removes the sources that only watch a program, and adds the readers on the search path. */
ms_refusal ms_use_readers(struct ms_pipeline *pipeline);

#endif
