/* SPDX-License-Identifier: Apache-2.0 */
/* What the program's environment needs to load the probes. */
#ifndef MS_CAPTURE_ENVIRONMENT_H
#define MS_CAPTURE_ENVIRONMENT_H

#include "config/pipeline.h"

/* The runtime, then each source's probe. */
ms_list ms_probe_paths(const struct ms_pipeline *pipeline);
void ms_probe_paths_free(ms_list paths);

/* Sets this process's environment. False after a message. */
bool ms_environment_prepare(const struct ms_pipeline *pipeline, const char *socket_name);
/* Whether new programs can load the probes only while this process lives. */
bool ms_environment_needs_supervisor(void);

/* The variable's value as a positive number of seconds, or else `fallback`. */
uint32_t ms_seconds_from_environment(const char *name, uint32_t fallback);
/* How long a plugin may run without a heartbeat. */
uint32_t ms_patience_seconds(void);

#endif
