/* SPDX-License-Identifier: Apache-2.0 */
/* `memscope plugins`, which writes to standard output. */
#ifndef MS_CLI_PLUGINS_H
#define MS_CLI_PLUGINS_H

#include "config/pipeline.h"

/* A plugin that does not load is named on standard error, and the list goes on. */
void ms_list_plugins(struct ms_pipeline *pipeline);

ms_refusal ms_explain_plugin(struct ms_pipeline *pipeline, const char *name);

#endif
