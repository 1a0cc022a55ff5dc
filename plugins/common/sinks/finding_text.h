/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of a finding that every sink spells as summary.json does. */
#ifndef MS_PLUGINS_FINDING_TEXT_H
#define MS_PLUGINS_FINDING_TEXT_H

#include "buffer.h"

const char *severity_text(ms_severity severity);
/* A JSON object. */
char *buffer_details(buffer *out, char *at, const ms_finding *finding);
/* One frame a line, innermost first. */
char *buffer_stack_lines(buffer *out, char *at, const ms_stack *stack);

#endif
