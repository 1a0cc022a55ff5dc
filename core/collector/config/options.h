/* SPDX-License-Identifier: Apache-2.0 */
/* Parses what the user wrote for a plugin's option into a field of its state. */
#ifndef MS_CONFIG_OPTIONS_H
#define MS_CONFIG_OPTIONS_H

#include "config/node.h"

#include <memscope/plugin.h>

/* The option that the host gives every analyzer and sink. Its state is an int64_t. */
extern const ms_option ms_priority_option;

/* The size of an option's field, or 0 for a type that this release does not know. */
size_t ms_option_size(const ms_option *option);

/* Text and lists live in `arena`. A refusal leaves the state as it was. */
ms_refusal ms_option_parse(struct ms_arena *arena, const ms_option *option,
                           const struct ms_node *value, void *state);

/* What the option takes, such as "an integer from 1 to 10". The caller frees it. */
char *ms_option_expects(const ms_option *option);

bool ms_parse_integer(const char *text, int64_t min, int64_t max, int64_t *value);
/* 4096, 64KiB or 1.5GB. A bare letter, as in 8G, is a power of 1024. */
bool ms_parse_bytes(const char *text, uint64_t *bytes);

#endif
