/* SPDX-License-Identifier: Apache-2.0 */
/* The `capture` keys of a description, which are also flags and keys of Python's config(). */
#ifndef MS_CONFIG_CAPTURE_H
#define MS_CONFIG_CAPTURE_H

#include "config/node.h"
#include "wire/settings.h"

/* Bit N of `events` and of `levels` is the Nth name. Both end in NULL. */
extern const char *const ms_event_names[];
extern const char *const ms_level_names[];

extern const char *const ms_capture_keys[];

struct ms_settings ms_settings_default(void);

/* A refusal leaves the settings as they were. */
ms_refusal ms_settings_parse(struct ms_settings *settings, const struct ms_node *key,
                             const struct ms_node *value);

/* The same from plain text: ms_settings_apply(&settings, "call_stack", "c:10,python"). */
ms_refusal ms_settings_apply(struct ms_settings *settings, const char *key, const char *value);

#endif
