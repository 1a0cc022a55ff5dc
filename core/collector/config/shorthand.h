/* SPDX-License-Identifier: Apache-2.0 */
/* msMemScope's `analysis`, `format` and `watch` values, which stand for stages and options. */
#ifndef MS_CONFIG_SHORTHAND_H
#define MS_CONFIG_SHORTHAND_H

#include "config/pipeline.h"

/*
 * Each adds the stages that its value names and the pipeline lacks, and sets their options. With
 * `replace`, the stages that the value rules out leave the list. After a refusal some may have
 * been added. To learn what is new, compare the stages with those from before.
 *
 *     struct ms_node value = ms_node_of_flag("analysis", "leaks,oom:20");
 */
ms_refusal ms_pipeline_analysis(struct ms_pipeline *pipeline, const struct ms_node *value,
                                bool replace);
ms_refusal ms_pipeline_format(struct ms_pipeline *pipeline, const struct ms_node *value,
                              bool replace);

/* Whether one of msMemScope's own values stands for the plugin. */
bool ms_has_shorthand(const ms_plugin *plugin);

/* `[START[:OUTPUT]],END[,full-content]` */
ms_refusal ms_pipeline_watch(struct ms_pipeline *pipeline, const struct ms_node *value);

/* The capture events that an `analysis` value cannot do without, as MS_EVENTS_ bits. */
uint32_t ms_analysis_events(const char *value);

#endif
